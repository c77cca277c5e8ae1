"""Finding, in a second file, the frame that goes with each frame of the first."""

from collections import deque
from collections.abc import Iterable
from itertools import islice

from ctx_perception.core.detections import Detections
from ctx_perception.core.frames import Frame
from ctx_perception.formats.image_list import ImageList

LOOK_AHEAD_FRAMES = 1000


class ResultAligner:
    """A result file has no rows for a frame that lost all its boxes."""

    def __init__(self, frames: Iterable[Frame], listing: ImageList | None) -> None:
        self._by_key = {frame.key: frame.detections for frame in frames}
        self._listing = listing
        self.found = 0

    def take(self, frame: Frame) -> Detections | None:
        listed = self._listing.find(frame.key) if self._listing else None
        key = listed.id if listed else frame.key
        self.found += key in self._by_key or not self._by_key
        return self._by_key.get(key) or Detections.empty()


def _place(frame: Frame) -> tuple[str, int]:
    """The camera and the stamp, as they stay when `refine` turns a result file into a bag."""
    return frame.camera.removesuffix(" optical"), frame.stamp_ns or 1


class BagAligner:
    """Reads a bag alongside another, in bounded memory. Either may lack frames of the other."""

    def __init__(self, frames: Iterable[Frame]) -> None:
        self._frames = ((*_place(f), f.detections) for f in frames)
        self._ahead: deque[tuple[str, int, Detections]] = deque()
        self.found = 0

    def take(self, frame: Frame) -> Detections | None:
        """Return the boxes with this frame's camera and stamp, or None if it was skipped."""
        ahead, wanted = self._ahead, _place(frame)
        while True:
            ahead.extend(islice(self._frames, LOOK_AHEAD_FRAMES - len(ahead)))
            for position, (camera, stamp_ns, detections) in enumerate(ahead):
                if (camera, stamp_ns) == wanted:
                    passed = [ahead.popleft() for _ in range(position + 1)]
                    # Only the frames of one camera are sure to be in the same order in both.
                    ahead.extendleft(item for item in reversed(passed) if item[0] != camera)
                    self.found += 1
                    return detections
            if len(ahead) < LOOK_AHEAD_FRAMES or ahead[len(ahead) // 2][1] >= wanted[1]:
                return None
            for _ in range(len(ahead) // 2):
                ahead.popleft()
