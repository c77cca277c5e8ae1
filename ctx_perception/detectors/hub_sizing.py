"""The size at which a Hugging Face detector takes an image."""

from collections.abc import Sequence
from typing import Any

import msgspec

from ctx_perception.runtime.resizing import fitted

Size = tuple[int, int]  # width, height

LONGEST_SIDE = 640  # for a model whose processor fixes no size
MIN_SIDE = 32


class Sizing(msgspec.Struct, frozen=True):
    """How a model's images were sized in training.

    Attributes:
        stretch_wh: Every image is stretched to this.
        within_wh: Every image keeps its shape and is scaled to fit this.
        padded_wh: It is then padded to this, on the right and below.
        stride: The sides must be multiples of it, or the network's feature maps do not line up.
    """

    stretch_wh: Size | None = None
    within_wh: Size | None = None
    padded_wh: Size | None = None
    stride: int = 1

    @classmethod
    def of(cls, processor: Any, config: Any) -> "Sizing":
        def pair(size: Any, prefix: str = "") -> Size | None:
            width, height = (size and size.get(prefix + side) for side in ("width", "height"))
            return (width, height) if width and height else None

        pads = getattr(processor, "do_pad", False)
        padded_wh = pair(getattr(processor, "pad_size", None)) if pads else None
        return cls(
            stretch_wh=pair(processor.size),
            within_wh=pair(processor.size, "max_") or padded_wh,
            padded_wh=padded_wh,
            stride=max(getattr(config, "feat_strides", None) or [1]),
        )

    def sizes(self, image_shape: Sequence[int], input_size: int) -> tuple[Size, Size]:
        """Return the size to scale an image to, and the size of the network's input.

        Args:
            input_size: The input's longest side, or 0 for the model's own.
        """
        bounds = self.stretch_wh or self.within_wh or (LONGEST_SIDE, LONGEST_SIDE)
        scale = input_size / max(self.padded_wh or bounds) if input_size else 1
        shape_wh = self.stretch_wh or (image_shape[1], image_shape[0])
        width, height = fitted(shape_wh, (round(bounds[0] * scale), round(bounds[1] * scale)))
        if not self.padded_wh:
            size_wh = self._aligned(width), self._aligned(height)
            return size_wh, size_wh
        full_width, full_height = (self._aligned(side * scale) for side in self.padded_wh)
        return (min(width, full_width), min(height, full_height)), (full_width, full_height)

    def _aligned(self, side: float) -> int:
        return max(round(side / self.stride) * self.stride, self.stride, MIN_SIDE)


class ExportInfo(msgspec.Struct, frozen=True):
    """An export's `about.json`."""

    classes: tuple[str, ...]
    sizing: Sizing
