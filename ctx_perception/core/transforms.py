"""A tree of coordinate frames over time, as /tf and /tf_static describe it. It needs no ROS."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from math import acos, hypot, isfinite, sin
from typing import NamedTuple

import numpy as np

from ctx_perception.core.errors import InputError
from ctx_perception.core.view import inverse

HISTORY_NS = 10 * 10**9  # as tf2 keeps
_MAX_SAMPLES = 20_000
_MAX_FRAMES = 1024
_RESTART_NS = 10**9  # a stamp this far behind its link's newest means that time went back
_MAX_GAP_NS = 2 * 10**9  # a pose between samples that are further apart would be a guess
_LISTED = 30

Values = tuple[float, ...]  # x, y, z, and a unit quaternion x, y, z, w


class Transform(NamedTuple):
    """The pose of `child` in `parent`."""

    parent: str
    child: str
    stamp_ns: int
    values: Values


class NotConnectedError(InputError):
    """No chain of transforms joins two frames, at any time."""


@dataclass
class _Link:
    parent: str
    child: str
    static: bool
    stamps: list[int] = field(default_factory=list)
    samples: list[Values] = field(default_factory=list)

    def add(self, stamp_ns: int, values: Values) -> None:
        stamps, samples = self.stamps, self.samples
        if self.static or (stamps and stamp_ns < stamps[-1] - _RESTART_NS):
            del stamps[:], samples[:]
        index = bisect_left(stamps, stamp_ns)
        end = index + (stamps[index : index + 1] == [stamp_ns])
        stamps[index:end], samples[index:end] = [stamp_ns], [values]
        if stamps[0] < stamp_ns - 1.1 * HISTORY_NS or len(stamps) > _MAX_SAMPLES:
            old = max(bisect_left(stamps, stamp_ns - HISTORY_NS), len(stamps) - _MAX_SAMPLES // 2)
            del stamps[:old], samples[:old]

    def at(self, stamp_ns: int) -> Values:
        stamps = self.stamps
        index = bisect_right(stamps, stamp_ns)
        if self.static or stamps[index - 1] == stamp_ns:
            return self.samples[index - 1]
        name = f"The transform from {self.parent!r} to {self.child!r}"
        if index == len(stamps):
            raise InputError(
                f"{name} is {(stamp_ns - stamps[-1]) / 1e9:.2f} s behind the frames. It is late "
                "or has stopped, or its publisher has another clock."
            )
        if not index:
            raise InputError(
                f"{name} starts {(stamps[0] - stamp_ns) / 1e9:.2f} s after the frame. Check that "
                "the detections carry their image's stamp, on the same clock."
            )
        gap_ns = stamps[index] - stamps[index - 1]
        before, after = self.samples[index - 1 : index + 1]
        if gap_ns > _MAX_GAP_NS and before != after:
            raise InputError(f"{name} has a gap of {gap_ns / 1e9:.1f} s. Publish it more often.")
        return _between(before, after, (stamp_ns - stamps[index - 1]) / gap_ns)


class TransformBuffer:
    """Interpolates as tf2 does, and never extrapolates."""

    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}  # by child

    def add(self, transform: Transform, static: bool = False) -> None:
        """One that is no rigid motion, such as a lost localiser's NaN, is ignored."""
        parent, child, stamp_ns, values = transform
        if not (isfinite(sum(values)) and abs(hypot(*values[3:]) - 1) < 0.01):
            return
        parent, child = parent.lstrip("/"), child.lstrip("/")
        link = self._links.get(child)
        if not link or link.parent != parent or link.static != static:
            if not (parent and child) or parent == child:
                return
            if not link and len(self._links) >= _MAX_FRAMES:
                stalest = min(self._links.values(), key=lambda old: (old.static, old.stamps[-1]))
                del self._links[stalest.child]
            link = self._links[child] = _Link(parent, child, static)
        link.add(stamp_ns, values)

    def lookup(self, target: str, source: str, stamp_ns: int) -> np.ndarray:
        """Return (4, 4), which takes points from `source` to `target`. Raises InputError."""
        up, down = self._chain(target, source)
        pose = _compose(up, stamp_ns)
        return inverse(_compose(down, stamp_ns)) @ pose if down else pose

    def lacking(self, target: str, source: str, stamp_ns: int) -> list[list[int]]:
        """Return the last two stamps of each link between them that has yet to reach a stamp."""
        try:
            up, down = self._chain(target, source)
        except NotConnectedError:
            return []
        links = (link for link in up + down if not link.static)
        return [link.stamps[-2:] for link in links if link.stamps[-1] < stamp_ns]

    def describe(self) -> str:
        """Say which frames exist, roots first."""
        if not self._links:
            return "Nothing has come on /tf or /tf_static."
        roots = {link.parent for link in self._links.values()} - self._links.keys()
        names = sorted(roots) + sorted(self._links)
        return f"The frames are: {', '.join(names[:_LISTED])}{', ..' * (len(names) > _LISTED)}."

    def _chain(self, target: str, source: str) -> tuple[list[_Link], list[_Link]]:
        """Return the links from the source, and from the target, up to their common ancestor."""
        from_source, from_target = self._ancestors(source), self._ancestors(target)
        for index, name in enumerate(from_source):
            if name in from_target:
                up, down = from_source[:index], from_target[: from_target.index(name)]
                return [self._links[child] for child in up], [self._links[child] for child in down]
        raise NotConnectedError(f"No transform leads from {target!r} to {source!r}.")

    def _ancestors(self, frame_id: str) -> list[str]:
        names = [frame_id.lstrip("/")]
        while (link := self._links.get(names[-1])) and link.parent not in names:
            names.append(link.parent)
        return names


def to_matrix(values: Values) -> np.ndarray:
    tx, ty, tz, x, y, z, w = values
    s = 2 / (x * x + y * y + z * z + w * w)
    return np.array(
        [
            [1 - s * (y * y + z * z), s * (x * y - z * w), s * (x * z + y * w), tx],
            [s * (x * y + z * w), 1 - s * (x * x + z * z), s * (y * z - x * w), ty],
            [s * (x * z - y * w), s * (y * z + x * w), 1 - s * (x * x + y * y), tz],
            [0, 0, 0, 1],
        ]
    )


def from_matrix(pose: np.ndarray) -> Values:
    """The inverse of `to_matrix`, for the nearest rotation (Bar-Itzhack's method)."""
    turn = pose[:3, :3]
    table = np.empty((4, 4))
    table[:3, :3] = turn + turn.T - np.trace(turn) * np.eye(3)
    table[3, :3] = table[:3, 3] = (turn - turn.T)[[2, 0, 1], [1, 2, 0]]
    table[3, 3] = np.trace(turn)
    return (*pose[:3, 3].tolist(), *np.linalg.eigh(table)[1][:, -1].tolist())


def _compose(links: list[_Link], stamp_ns: int) -> np.ndarray:
    pose = np.eye(4)
    for link in links:
        pose = to_matrix(link.at(stamp_ns)) @ pose
    return pose


def _between(start: Values, end: Values, fraction: float) -> Values:
    """Move along a line, and turn at a steady rate the shorter way round."""
    cosine = sum(a * b for a, b in zip(start[3:], end[3:], strict=True))
    angle = acos(min(abs(cosine), 1.0))
    weights = 1 - fraction, fraction
    first, second = (sin(w * angle) / sin(angle) if angle > 1e-6 else w for w in weights)
    second = -second if cosine < 0 else second
    return (
        *(a + fraction * (b - a) for a, b in zip(start[:3], end[:3], strict=True)),
        *(first * a + second * b for a, b in zip(start[3:], end[3:], strict=True)),
    )
