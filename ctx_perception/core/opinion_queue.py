"""A second detector's messages, held until a frame of their camera can take them."""

from collections import deque
from collections.abc import Collection
from typing import NamedTuple

from ctx_perception.core.opinion import Opinion

OPINION = "second opinion"
_MAX_OPINIONS = 256
_MAX_AHEAD_NS = 2 * 10**9  # by which the first detector may be the slower one


class _Held(NamedTuple):
    opinion: Opinion
    stamp_ns: int
    frame_id: str
    arrived_ns: int


class OpinionQueue:
    def __init__(self) -> None:
        self._held: deque[_Held] = deque(maxlen=_MAX_OPINIONS)

    def add(self, opinion: Opinion, frame_id: str, arrived_ns: int) -> None:
        self._held.append(_Held(opinion, opinion.stamp_ns or 0, frame_id, arrived_ns))

    def clear(self) -> None:
        self._held.clear()

    def take(
        self, names: tuple[str, ...], stamp_ns: int, arrived_ns: int, streams: Collection[str]
    ) -> tuple[tuple[Opinion, ...], dict[str, str]]:
        """Return the opinions that came before a frame, and the fault of any that is left out.

        Args:
            names: The frame ids that the frame's camera goes by.
            streams: Those of all the first detector's messages.
        """
        taken, faults = [], {}
        for _ in range(len(self._held)):
            held = self._held.popleft()
            is_ours = held.frame_id in names or (len(streams) == 1 and not held.frame_id)
            ahead_ns = held.stamp_ns - stamp_ns
            if held.arrived_ns > arrived_ns or (not is_ours and held.frame_id in streams):
                self._held.append(held)
            elif not is_ours:
                faults[OPINION] = (
                    f"Second opinions are left out: they are of the camera {held.frame_id!r}, and "
                    f"the detections of {names[0]!r}. Both detectors must read one camera."
                )
            elif not held.stamp_ns or ahead_ns > _MAX_AHEAD_NS:
                faults[OPINION] = (
                    f"Second opinions are left out: they have "
                    f"{'stamps in the future' if held.stamp_ns else 'no stamps'}. The second "
                    "detector must copy the header of its image."
                )
            elif ahead_ns > 0:
                self._held.append(held)
            else:
                taken.append(held.opinion)
                faults[OPINION] = ""
        return tuple(taken), faults
