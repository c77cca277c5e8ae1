"""What a second detector made of one of a camera's frames."""

from dataclasses import dataclass

from ctx_perception.core.detections import Detections


@dataclass(frozen=True)
class Opinion:
    """Attributes:
    stamp_ns: That of the image that it looked at. None for the frame that brings it.
    size_wh: The size of the image that its boxes lie in, if not that of the first detector's.
    """

    detections: Detections
    stamp_ns: int | None = None
    size_wh: tuple[int, int] | None = None
