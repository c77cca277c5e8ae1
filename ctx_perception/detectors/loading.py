"""Picks the back end that a detector's name calls for."""

from collections.abc import Sequence
from pathlib import Path

from ctx_perception.core.errors import ModelError
from ctx_perception.detectors.base import Detector
from ctx_perception.detectors.int8 import Calibration
from ctx_perception.detectors.settings import DEFAULT_DETECTOR, DetectorSettings
from ctx_perception.formats.class_names import read_class_names
from ctx_perception.runtime.packages import require

_TORCHVISION = ("fasterrcnn", "maskrcnn", "keypointrcnn", "retinanet", "fcos", "ssd")


def back_end(name: str) -> str:
    """Return `yolo`, `huggingface` or `torchvision`."""
    path = Path(name).expanduser()
    if path.suffix.lower() == ".onnx":
        return "yolo"
    if path.suffix.lower() in (".pt", ".pth", ".engine") or path.is_file():
        raise ModelError(
            f"{name} cannot be loaded by itself. Export a YOLO model with `yolo export "
            "format=onnx`; for torchvision, name the detector and give this file as weights."
        )
    if path.is_dir() or (name.count("/") == 1 and name[0].isalnum()):
        return "huggingface"
    if name.startswith(_TORCHVISION):
        return "torchvision"
    raise ModelError(
        f"There is no detector {name}. Give a Hugging Face model such as {DEFAULT_DETECTOR} or its "
        "folder, a torchvision detector such as fasterrcnn_resnet50_fpn, or a YOLO .onnx file."
    )


def load_detector(
    settings: DetectorSettings | None = None, calibration: Calibration | None = None
) -> Detector:
    """Load a detector, downloading and exporting it the first time. Raises CtxError.

    Args:
        calibration: Quantise anew on these images, for `precision: int8`. The result is kept.
    """
    settings = settings or DetectorSettings()
    kind = back_end(settings.detector)
    require(settings.detector, "cv2")
    if settings.weights and kind != "torchvision":
        raise ModelError(
            "weights is for torchvision's detectors only. For the others, give the model's own "
            "file or folder as the detector."
        )
    names = read_class_names(Path(settings.label_file).expanduser()) if settings.label_file else ()
    detector: Detector
    if kind == "yolo":
        from ctx_perception.detectors.yolo import YoloDetector

        detector = YoloDetector(settings, calibration)
    elif kind == "huggingface":
        from ctx_perception.detectors import huggingface

        detector = huggingface.load(settings, calibration)
    else:
        require(settings.detector, "torch", "torchvision")
        from ctx_perception.detectors.torchvision_models import TorchvisionDetector

        detector = TorchvisionDetector(settings, names)
    if names:
        detector.classes = _renamed(detector, names)
    return detector


def _renamed(detector: Detector, names: Sequence[str]) -> tuple[str, ...]:
    """Return a name for each class. A label file's gaps count only if the detector has them."""
    if not names[0] and len(names) > len(detector.classes):  # the background
        names = names[1:]
    if len(names) == len(detector.classes):
        return tuple(name or f"class {index}" for index, name in enumerate(names))
    if len(named := tuple(filter(None, names))) != len(detector.classes):
        raise ModelError(
            f"{detector.settings.label_file} lists {len(named)} names but "
            f"{detector.settings.detector} has {len(detector.classes)} classes. Name each class "
            "once, in the detector's order, and delete any line for the background; choose which "
            "to publish with the class filter."
        )
    return named
