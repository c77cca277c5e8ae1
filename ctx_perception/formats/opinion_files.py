"""A second detector's result file, as opinions that arrive late."""

from collections import defaultdict, deque
from dataclasses import replace

from ctx_perception.core.errors import InputError
from ctx_perception.core.frames import Frame
from ctx_perception.core.opinion import Opinion
from ctx_perception.formats.coco_results import ResultFile

_ROUNDING_NS = 1000  # of a stamp that is a frame's number over its rate


class OpinionFile:
    """Gives each frame of `first`, in stream order, the opinions that have arrived by its time.

    The second detector looked at the frames that it has rows for. A still waits for its own.
    """

    def __init__(self, second: ResultFile, first: ResultFile, delay_s: float) -> None:
        self._by_key = {
            item.frame.key: Opinion(item.frame.detections, None, item.frame.size_wh)
            for item in second
            if item.rows
        }
        if self._by_key and self._by_key.keys().isdisjoint(first.image_ids):
            raise InputError(
                f"{second.path} and {first.path} share no image. A second opinion is another "
                "detector's boxes on the same images."
            )
        self._delay_ns = round(delay_s * 1e9) - _ROUNDING_NS
        self._waiting: dict[str, deque[tuple[int, Opinion]]] = defaultdict(deque)

    def add(self, frame: Frame) -> Frame:
        own = self._by_key.get(frame.key)
        if frame.stamp_ns is None:
            return replace(frame, opinions=(own,)) if own else frame
        waiting, arrived = self._waiting[frame.camera], []
        if own:
            waiting.append((frame.stamp_ns + self._delay_ns, replace(own, stamp_ns=frame.stamp_ns)))
        while waiting and waiting[0][0] <= frame.stamp_ns:
            arrived.append(waiting.popleft()[1])
        return replace(frame, opinions=tuple(arrived))
