"""What a YOLO `.onnx` file takes and gives: its input, output layout and class names."""

import ast
import math
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

import numpy as np

from ctx_perception.core.errors import ModelError
from ctx_perception.core.labels import COCO_NAMES
from ctx_perception.runtime.failures import last_line
from ctx_perception.runtime.sessions import open_session

DEFAULT_SIDE = 640
STRIDES = (8, 16, 32, 64)


class Layout(Enum):
    ULTRALYTICS = "Ultralytics"  # (1, 4 + C, anchors)
    END_TO_END = "Ultralytics end-to-end"  # (1, boxes, 6): corners, score, class
    YOLOV5 = "YOLOv5"  # (1, 3 * anchors, 5 + C), with objectness
    YOLOX = "YOLOX"  # (1, anchors, 5 + C), with objectness; takes BGR from 0 to 255
    # RT-DETR takes a stretched image, and gives centre and size as fractions of it.
    RT_DETR = "RT-DETR"  # (1, queries, 4 + C)
    RT_DETR_TOP_K = "RT-DETR top-k"  # (1, k, 6): box, score, class; a query may have several rows


@dataclass(frozen=True)
class YoloExport:
    """A file's input and metadata.

    Attributes:
        size_wh: The input's size, or its largest if the sides are free.
        side_step: Free sides may be any multiple of this. 0 if they are fixed.
    """

    path: Path
    size_wh: tuple[int, int]
    side_step: int
    dtype: type
    metadata: dict[str, str]


def read_export(path: Path, input_size: int) -> YoloExport:
    """Raise ModelError unless the file is a detector that takes `input_size`; 0 means its own."""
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
        return YoloExport(path, (shape[3], shape[2]), 0, dtype, metadata)
    trained = _literal(metadata.get("imgsz"), list) or [DEFAULT_SIDE]
    stride = _literal(metadata.get("stride"), int) or 32
    side = round_up(input_size or max(trained), stride)
    return YoloExport(path, (side, side), stride, dtype, metadata)


def round_up(side: int, step: int) -> int:
    return math.ceil(side / step) * step


def anchor_cells(size_wh: tuple[int, int]) -> np.ndarray:
    """Return (anchors, 3): each anchor's column, row and stride, finest level first."""
    levels = []
    for stride in STRIDES:
        rows, columns = np.indices((size_wh[1] // stride, size_wh[0] // stride)).reshape(2, -1)
        levels.append(np.stack([columns, rows, np.full_like(rows, stride)], axis=1))
    return np.vstack(levels).astype(np.float32)


def output_layout(export: YoloExport, blank: np.ndarray) -> Layout:
    """Tell the layouts apart by the output for a black image, mostly by its number of anchors."""
    shape, size_wh, metadata = blank.shape, export.size_wh, export.metadata
    strides = anchor_cells(size_wh)[:, 2]
    three, four = int((strides < 64).sum()), len(strides)
    fine = (size_wh[0] // 4) * (size_wh[1] // 4)
    if len(shape) == 3:
        if _is_rt_detr(metadata, blank):
            has_class_column = shape[2] == 6 and not (blank[..., 5] % 1).any()
            return Layout.RT_DETR_TOP_K if has_class_column else Layout.RT_DETR
        if shape[2] in (three, four, three + fine) and shape[1] > 4:
            return Layout.ULTRALYTICS
        if shape[1] in (three, four) and shape[2] > 5:
            return Layout.YOLOX
        if shape[1] in (3 * three, 3 * four) and shape[2] > 5:
            return Layout.YOLOV5
        if shape[2] == 6 and "names" in metadata:
            return Layout.END_TO_END
    raise ModelError(
        f"{export.path} has an output of shape {shape}, which is neither Ultralytics' layout nor "
        "YOLOX's. Export it with `yolo export format=onnx`, or with YOLOX's export_onnx.py."
    )


def _is_rt_detr(metadata: dict[str, str], blank: np.ndarray) -> bool:
    if "head" in metadata:
        return metadata["head"] == "RTDETRDecoder"
    # Older Ultralytics exports do not name their head. All its other heads give pixels.
    return "names" in metadata and blank.shape[2] > 4 and 0 < blank[..., :4].max() <= 1


def class_names(export: YoloExport, layout: Layout, shape: tuple[int, ...]) -> tuple[str, ...]:
    """Return the file's own names; else COCO's for 80 classes; else the indices as text."""
    path, names = export.path, _literal(export.metadata.get("names"), dict) or {}
    count = {
        Layout.ULTRALYTICS: shape[1] - 4,
        Layout.END_TO_END: len(names),
        Layout.YOLOV5: shape[2] - 5,
        Layout.YOLOX: shape[2] - 5,
        Layout.RT_DETR: shape[2] - 4,
        Layout.RT_DETR_TOP_K: len(names),
    }[layout]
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
