"""The models that come with the package, and the pretrained networks that they were fitted to."""

from pathlib import Path

from ctx_perception.core.errors import ModelError

BUNDLED = Path(__file__).with_name("bundled")
GENERIC = "generic"
DEFAULT_DETECTOR = "facebook/detr-resnet-50"
DEFAULT_BACKBONE = "facebook/dinov2-small"
_BY_DETECTOR = {DEFAULT_DETECTOR: "detr_resnet50"}


def bundled_names() -> list[str]:
    return sorted(path.stem for path in BUNDLED.glob("*.onnx"))


def model_for(detector: str) -> str:
    """Return the bundled model that was fitted to a detector, or else the generic one."""
    return _BY_DETECTOR.get(detector, GENERIC)


def model_path(model: str) -> Path:
    """Return the file of a bundled name or a path."""
    if model in bundled_names():
        return BUNDLED / f"{model}.onnx"
    if not (path := Path(model).expanduser()).is_file():
        raise ModelError(
            f"There is no model {model!r}. Give the path of a file that `ctx-perception train` "
            f"wrote, or one of: {', '.join(bundled_names())}."
        )
    return path
