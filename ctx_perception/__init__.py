"""Scene context for any 2D object detector."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ctx_perception.core.detections import Detections
    from ctx_perception.core.errors import CtxError
    from ctx_perception.formats.converters import (
        from_supervision,
        from_torchvision,
        from_ultralytics,
        to_supervision,
        to_torchvision,
        to_ultralytics,
    )
    from ctx_perception.refiner.refiner import Refiner
    from ctx_perception.refiner.settings import RefinerSettings

__version__ = "0.2.0"
__all__ = [
    "CtxError",
    "Detections",
    "Refiner",
    "RefinerSettings",
    "from_supervision",
    "from_torchvision",
    "from_ultralytics",
    "to_supervision",
    "to_torchvision",
    "to_ultralytics",
]

# Imported on first use, so that `ctx-perception --help` does not wait for NumPy.
_HOMES = {
    "CtxError": "core.errors",
    "Detections": "core.detections",
    "Refiner": "refiner.refiner",
    "RefinerSettings": "refiner.settings",
} | {name: "formats.converters" for name in __all__ if name.startswith(("from_", "to_"))}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
