"""YOLO models exported to ONNX, by Ultralytics (v5, v8 and later, end to end) or by YOLOX."""

import ast
from enum import Enum
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ctx_perception.core.errors import ModelError
from ctx_perception.core.labels import COCO_NAMES
from ctx_perception.detectors.base import HYPOTHESES, Detector, RawDetections, corners, threads_for
from ctx_perception.detectors.settings import DetectorSettings
from ctx_perception.runtime.engines import open_engine
from ctx_perception.runtime.failures import last_line
from ctx_perception.runtime.resizing import fitted, resize
from ctx_perception.runtime.sessions import open_session

PADDING = 114
DEFAULT_SIDE = 640
MAX_NMS_CANDIDATES = 5000
STRIDES = (8, 16, 32, 64)


class Layout(Enum):
    ULTRALYTICS = "Ultralytics"  # (1, 4 + C, anchors)
    END_TO_END = "Ultralytics end-to-end"  # (1, boxes, 6): corners, score, class
    YOLOV5 = "YOLOv5"  # (1, 3 * anchors, 5 + C), with objectness
    YOLOX = "YOLOX"  # (1, anchors, 5 + C), with objectness; takes BGR from 0 to 255


class YoloDetector(Detector):
    """Letterboxes every image to one size, so the engine is built once."""

    def __init__(self, settings: DetectorSettings) -> None:
        path = Path(settings.detector).expanduser()
        self._size_wh, self._dtype, metadata = _inspect(path, settings.input_size)
        self._engine = open_engine(path, settings.device, settings.precision, threads_for(settings))
        blank = self._engine.run(np.zeros((1, 3, *self._size_wh[::-1]), self._dtype))[0]
        self._layout = _layout(path, blank.shape, self._size_wh, metadata)
        # YOLOX leaves its boxes as offsets within a cell, unless exported with decoding.
        in_cells = self._layout is Layout.YOLOX and blank[0, :, 0].max() < self._size_wh[0] / 2
        self._cells = _cells(self._size_wh)[: blank.shape[1]] if in_cells else None
        super().__init__(
            settings,
            _class_names(path, metadata, self._layout, blank.shape),
            self._engine.device,
            f"{self._engine.description}, {self._layout.value} layout",
        )

    def _infer(self, rgb: np.ndarray) -> RawDetections:
        size_wh = rgb.shape[1], rgb.shape[0]
        inner_wh = fitted(size_wh, self._size_wh)
        yolox = self._layout is Layout.YOLOX
        # Each family is trained with its own letterbox: YOLOX's in a corner, Ultralytics' centred.
        left, top = (0, 0) if yolox else (np.subtract(self._size_wh, inner_wh) // 2).tolist()
        planes = np.full((3, *self._size_wh[::-1]), PADDING, np.uint8)
        channels = cv2.split(resize(rgb, inner_wh))
        for plane, channel in zip(planes, channels[::-1] if yolox else channels, strict=True):
            plane[top : top + inner_wh[1], left : left + inner_wh[0]] = channel
        batch = np.multiply(planes[None], 1 if yolox else 1 / 255, dtype=self._dtype)
        found = self._decode(self._engine.run(batch)[0][0].astype(np.float32, copy=False))
        scale = np.tile(np.divide(size_wh, inner_wh), 2)
        return found._replace(boxes_xyxy=(found.boxes_xyxy - (left, top, left, top)) * scale)

    def _decode(self, output: np.ndarray) -> RawDetections:
        if self._layout is Layout.END_TO_END:
            rows = output[output[:, 4] > 0]  # the rest is padding
            return RawDetections(rows[:, :4].astype(np.float64), rows[:, 4:5], rows[:, 5:6])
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
        overlap = 0.65 if self._layout is Layout.YOLOX else 0.7  # what each family evaluates with
        kept = suppress(boxes, scores.argmax(axis=1), overlap)[: self.settings.max_boxes]
        indices = np.argsort(-scores[kept], axis=1, kind="stable")[:, :HYPOTHESES]
        return RawDetections(boxes[kept], np.take_along_axis(scores[kept], indices, 1), indices)


def suppress(boxes_xyxy: np.ndarray, classes: np.ndarray, overlap: float) -> np.ndarray:
    """Return the rows that survive per-class non-maximum suppression, given boxes best first."""
    if not len(boxes_xyxy):
        return np.zeros(0, np.intp)
    apart = classes[:, None] * (np.ptp(boxes_xyxy) + 1)  # so that two classes never overlap
    boxes_xywh = np.hstack([boxes_xyxy[:, :2] + apart, boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]])
    ranks = np.arange(len(classes), 0, -1, dtype=np.float32)
    return np.ravel(cv2.dnn.NMSBoxes(boxes_xywh.tolist(), ranks.tolist(), 0, overlap))


def _inspect(path: Path, input_size: int) -> tuple[tuple[int, int], type, dict[str, str]]:
    """Return the input's size and type, and the file's metadata."""
    if not path.is_file():
        raise ModelError(f"There is no file {path}. Give the path of a YOLO model's .onnx export.")
    try:
        session = open_session(path, optimise=False)
    except Exception as error:
        raise ModelError(
            f"{path} is not a usable ONNX file; export or copy it again. {last_line(error)}"
        ) from error
    inputs, metadata = session.get_inputs(), session.get_modelmeta().custom_metadata_map
    shape = [size if isinstance(size, int) and size > 0 else None for size in inputs[0].shape]
    dtype = {"tensor(float)": np.float32, "tensor(float16)": np.float16}.get(inputs[0].type)
    if len(inputs) > 1 or len(shape) != 4 or shape[:2] not in ([1, 3], [None, 3]) or not dtype:
        raise ModelError(
            f"{path} takes {', '.join(f'{item.type} {item.shape}' for item in inputs)}, but a YOLO "
            "detector takes one float image of shape (1, 3, H, W). Export it with batch 1."
        )
    if (task := metadata.get("task", "detect")) != "detect":
        raise ModelError(f"{path} is a {task} model. Export one whose task is detect.")
    if shape[2] and shape[3]:
        if input_size not in (0, max(shape[2], shape[3])):
            raise ModelError(
                f"{path} was exported for {shape[3]}x{shape[2]} only. "
                f"Leave input_size at 0, or export it again at {input_size}."
            )
        return (shape[3], shape[2]), dtype, metadata
    trained = _literal(metadata.get("imgsz"), list) or [DEFAULT_SIDE]
    stride = _literal(metadata.get("stride"), int) or 32
    side = -(-(input_size or max(trained)) // stride) * stride
    return (side, side), dtype, metadata


def _cells(size_wh: tuple[int, int]) -> np.ndarray:
    """Return (anchors, 3): each anchor's column, row and stride, finest level first."""
    levels = []
    for stride in STRIDES:
        rows, columns = np.indices((size_wh[1] // stride, size_wh[0] // stride)).reshape(2, -1)
        levels.append(np.stack([columns, rows, np.full_like(rows, stride)], axis=1))
    return np.vstack(levels).astype(np.float32)


def _layout(
    path: Path, shape: tuple[int, ...], size_wh: tuple[int, int], metadata: dict[str, str]
) -> Layout:
    """Tell the layouts apart by where the number of anchors stands in the output's shape."""
    strides = _cells(size_wh)[:, 2]
    three, four = int((strides < 64).sum()), len(strides)
    fine = (size_wh[0] // 4) * (size_wh[1] // 4)
    if len(shape) == 3:
        if shape[2] in (three, four, three + fine) and shape[1] > 4:
            return Layout.ULTRALYTICS
        if shape[1] in (three, four) and shape[2] > 5:
            return Layout.YOLOX
        if shape[1] in (3 * three, 3 * four) and shape[2] > 5:
            return Layout.YOLOV5
        if shape[2] == 6 and "names" in metadata:
            return Layout.END_TO_END
    raise ModelError(
        f"{path} has an output of shape {shape}, which is neither Ultralytics' layout nor YOLOX's. "
        "Export it with `yolo export format=onnx`, or with YOLOX's export_onnx.py."
    )


def _class_names(
    path: Path, metadata: dict[str, str], layout: Layout, shape: tuple[int, ...]
) -> tuple[str, ...]:
    """Return the file's own names; else COCO's for 80 classes; else the indices as text."""
    names = _literal(metadata.get("names"), dict) or {}
    counts = {Layout.ULTRALYTICS: shape[1] - 4, Layout.END_TO_END: len(names)}
    count = counts.get(layout, shape[2] - 5)
    if not count or (names and set(names) != set(range(count))):
        raise ModelError(f"{path} names {len(names)} classes but has {count}. Export it again.")
    if not names and count == len(COCO_NAMES):
        return COCO_NAMES
    return tuple(str(names.get(index, index)) for index in range(count))


def _literal(text: str | None, kind: type) -> Any:
    """Read one of Ultralytics' metadata values, which are Python literals. None if it is not."""
    try:
        value = ast.literal_eval(text or "")
    except (ValueError, SyntaxError):
        return None
    return value if isinstance(value, kind) else None
