"""ONNX detectors exported by Ultralytics (YOLOv5 and later, and RT-DETR) or by YOLOX."""

from pathlib import Path

import cv2
import numpy as np

from ctx_perception.detectors.base import HYPOTHESES, Detector, RawDetections, corners, threads_for
from ctx_perception.detectors.int8 import Calibration, open_int8
from ctx_perception.detectors.settings import DetectorSettings
from ctx_perception.detectors.yolo_export import (
    Layout,
    anchor_cells,
    class_names,
    output_layout,
    read_export,
    round_up,
)
from ctx_perception.runtime.engines import open_engine
from ctx_perception.runtime.resizing import fitted, resize

Pair = tuple[int, int]

PADDING = 114
MAX_NMS_CANDIDATES = 5000
NMS_IOU, YOLOX_NMS_IOU = 0.7, 0.65  # what each family evaluates with
_CAMERA_SHAPES = ((4, 3), (16, 10), (16, 9))
_RT_DETR = (Layout.RT_DETR, Layout.RT_DETR_TOP_K)


class YoloDetector(Detector):
    """Fits each image to the network's input in the way that its family was trained."""

    def __init__(self, settings: DetectorSettings, calibration: Calibration | None = None) -> None:
        path = Path(settings.detector).expanduser()
        export = read_export(path, settings.input_size)
        self._size_wh, self._dtype = export.size_wh, export.dtype
        self._engine = open_engine(path, settings.device, settings.precision, threads_for(settings))
        blank = self._engine.run(np.zeros((1, 3, *self._size_wh[::-1]), self._dtype))[0]
        self._layout = output_layout(export, blank)
        # YOLOX leaves its boxes as offsets within a cell, unless exported with decoding.
        in_cells = self._layout is Layout.YOLOX and blank[0, :, 0].max() < self._size_wh[0] / 2
        self._cells = anchor_cells(self._size_wh)[: blank.shape[1]] if in_cells else None
        one_size = in_cells or self._engine.rebuilds_for_each_size
        self._side_step = 0 if one_size else export.side_step
        if settings.precision == "int8" and self._engine.device == "cpu":
            self._engine = open_int8(path, threads_for(settings), self._batch, calibration)
        inputs_wh = (self._letterbox(shape)[1] for shape in _CAMERA_SHAPES)
        self._engine.expect((1, 3, height, width) for width, height in inputs_wh)
        super().__init__(
            settings,
            class_names(export, self._layout, blank.shape),
            self._engine.device,
            f"{self._engine.description}, {self._layout.value} layout",
        )

    def _infer(self, rgb: np.ndarray) -> RawDetections:
        output = self._engine.run(self._batch(rgb))[0][0]
        found = self._decode(output.astype(np.float32, copy=False))
        image_wh = rgb.shape[1], rgb.shape[0]
        inner_wh, _, corner = self._letterbox(image_wh)
        scale = np.tile(np.divide(image_wh, inner_wh), 2)
        return found._replace(boxes_xyxy=(found.boxes_xyxy - np.tile(corner, 2)) * scale)

    def _batch(self, rgb: np.ndarray) -> np.ndarray:
        inner_wh, input_wh, (left, top) = self._letterbox((rgb.shape[1], rgb.shape[0]))
        yolox = self._layout is Layout.YOLOX
        pixels = np.full((*input_wh[::-1], 3), PADDING, np.uint8)
        scaled = resize(rgb, inner_wh)
        inner = pixels[top : top + inner_wh[1], left : left + inner_wh[0]]
        inner[:] = cv2.cvtColor(scaled, cv2.COLOR_RGB2BGR) if yolox else scaled
        planes = (
            pixels.transpose(2, 0, 1) if self._engine.channels_last else np.stack(cv2.split(pixels))
        )
        return np.multiply(planes[None], 1 if yolox else 1 / 255, dtype=self._dtype)

    def _letterbox(self, image_wh: Pair) -> tuple[Pair, Pair, Pair]:
        """Return the size to scale an image to, the size to pad that to, and its corner there."""
        if self._layout in _RT_DETR:
            return self._size_wh, self._size_wh, (0, 0)
        width, height = inner_wh = fitted(image_wh, self._size_wh)
        input_wh, step = self._size_wh, self._side_step
        if step:
            input_wh = round_up(width, step), round_up(height, step)
        centred = (input_wh[0] - width) // 2, (input_wh[1] - height) // 2
        return inner_wh, input_wh, (0, 0) if self._layout is Layout.YOLOX else centred

    def _decode(self, output: np.ndarray) -> RawDetections:
        """Return boxes in the input's pixels."""
        if self._layout is Layout.END_TO_END:
            rows = output[output[:, 4] > 0]  # the rest is padding
            return RawDetections(rows[:, :4].astype(np.float64), rows[:, 4:5], rows[:, 5:6])
        if self._layout in _RT_DETR:
            return self._decode_queries(output)
        return self._decode_anchors(output)

    def _decode_queries(self, output: np.ndarray) -> RawDetections:
        boxes, scores = output[:, :4], output[:, 4:]
        if self._layout is Layout.RT_DETR_TOP_K:  # a query's rows become one box's hypotheses
            boxes, query = np.unique(boxes, axis=0, return_inverse=True)
            scores = np.zeros((len(boxes), len(self.classes)))
            np.maximum.at(scores, (query.ravel(), output[:, 5].astype(np.intp)), output[:, 4])
        return _with_hypotheses(corners(boxes) * np.tile(self._size_wh, 2), scores)

    def _decode_anchors(self, output: np.ndarray) -> RawDetections:
        if self._layout is Layout.ULTRALYTICS:
            output, scores = output.T, output[4:].T
        else:
            scores = output[:, 5:] * output[:, 4:5]
        best = scores.max(axis=1)
        rows = np.flatnonzero(~(best < self.settings.min_score))  # NaN stays, to be reported
        rows = rows[np.argsort(-best[rows], kind="stable")[:MAX_NMS_CANDIDATES]]
        boxes = output[rows, :4]
        if self._cells is not None:
            cells, strides = self._cells[rows, :2], self._cells[rows, 2:]
            boxes = np.hstack([boxes[:, :2] + cells, np.exp(boxes[:, 2:].clip(max=20))]) * strides
        boxes, scores = corners(boxes), scores[rows]
        overlap = YOLOX_NMS_IOU if self._layout is Layout.YOLOX else NMS_IOU
        kept = suppress(boxes, scores.argmax(axis=1), overlap)[: self.settings.max_boxes]
        return _with_hypotheses(boxes[kept], scores[kept])


def _with_hypotheses(boxes_xyxy: np.ndarray, class_scores: np.ndarray) -> RawDetections:
    indices = np.argsort(-class_scores, axis=1, kind="stable")[:, :HYPOTHESES]
    return RawDetections(boxes_xyxy, np.take_along_axis(class_scores, indices, 1), indices)


def suppress(boxes_xyxy: np.ndarray, classes: np.ndarray, overlap: float) -> np.ndarray:
    """Return the rows that survive per-class non-maximum suppression, given boxes best first."""
    if not len(boxes_xyxy):
        return np.zeros(0, np.intp)
    apart = classes[:, None] * (np.ptp(boxes_xyxy) + 1)  # so that two classes never overlap
    boxes_xywh = np.hstack([boxes_xyxy[:, :2] + apart, boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]])
    ranks = np.arange(len(classes), 0, -1, dtype=np.float32)
    return np.ravel(cv2.dnn.NMSBoxes(boxes_xywh.tolist(), ranks.tolist(), 0, overlap))
