"""Image features for the context model: a vision transformer, run without torch."""

import numpy as np

from ctx_perception.models.catalog import DEFAULT_BACKBONE
from ctx_perception.runtime.cache import exported, is_exported
from ctx_perception.runtime.devices import usable_cores
from ctx_perception.runtime.engines import Engine, open_engine
from ctx_perception.runtime.packages import require

SIZES_WH = {"landscape": (448, 336), "portrait": (336, 448)}
_VARIANT = "backbone"


class Backbone:
    """Turns an image into patch features. The first use of a name exports it to the cache.

    Args:
        name: A DINOv2-style model on the Hugging Face hub, or its folder.
        threads: 0 takes half the cores, at most four, and leaves the rest to the detector.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        precision: `fp32`, or `auto` for 16 bits where the hardware has them.
    """

    def __init__(
        self,
        name: str = DEFAULT_BACKBONE,
        threads: int = 0,
        device: str = "auto",
        precision: str = "auto",
    ) -> None:
        require("Image context", "cv2")
        self.name = name
        self._folder = exported("ctx_perception.models.backbone_export", name, _VARIANT)
        self._options = device, precision, threads or min(4, max(1, usable_cores() // 2))
        self._engines: dict[str, Engine] = {}
        self.device = self._engine("landscape").device

    def features(self, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return float32 (rows, columns, C) features that tile the image, and (C,) for it all."""
        import cv2

        from ctx_perception.runtime.resizing import resize

        height, width = rgb.shape[:2]
        orientation = "portrait" if height > width else "landscape"
        resized = resize(rgb, SIZES_WH[orientation], cv2.INTER_AREA)
        grid, scene = self._engine(orientation).run(resized[None])
        return grid, scene

    def warm_up(self) -> None:
        """Pay for the first run now, so that the first frame does not."""
        self.features(np.zeros((*SIZES_WH["landscape"][::-1], 3), np.uint8))

    def _engine(self, orientation: str) -> Engine:
        if orientation not in self._engines:  # a camera only ever needs one of the two
            path = self._folder / f"{orientation}.onnx"
            self._engines[orientation] = open_engine(path, *self._options)
        return self._engines[orientation]


def is_prepared(name: str) -> bool:
    """Whether the backbone would start without a network. Raises ModelError if it is damaged."""
    return is_exported(name, _VARIANT)
