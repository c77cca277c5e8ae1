"""Where each track should appear in a frame, and whether it should be seen at all."""

from dataclasses import dataclass, replace

import numpy as np

from ctx_perception.core import geometry
from ctx_perception.core.view import View
from ctx_perception.tracking.points import FAR_M, Projection, extent
from ctx_perception.tracking.surfaces import sample_pixels
from ctx_perception.tracking.tracks import Tracks

GONE_FRACTION = 0.4  # of its points that depth must see past, for an object not to be there
MIN_POINTS = 4  # that make an expected box
SHRINK = 0.02  # of a side: the extremes of many views overstate an object
_SIDES = np.array([[0, 1, 0.5, 0.5], [0.5, 0.5, 0, 1]], np.float32)  # left, right, top, bottom


@dataclass(frozen=True)
class Expectation:
    """Of T tracks. A box that is not expected has no area.

    Attributes:
        moved_xyxy: (T, 4) the last box, moved on.
        projected_xyxy: (T, 4) around the points that are visible. None without a pose.
        distance_m: (T,) 0 where it is unknown.
        visibility: (T,) how much of it the detector has a fair view of, from 0 to 1.
        gone, there: (T,) the fractions of it that the depth image sees past, and finds.
    """

    moved_xyxy: np.ndarray
    projected_xyxy: np.ndarray | None
    distance_m: np.ndarray
    visibility: np.ndarray
    gone: np.ndarray
    there: np.ndarray

    def __getitem__(self, rows: slice) -> "Expectation":
        return replace(self, **{name: x[rows] for name, x in vars(self).items() if x is not None})

    @property
    def boxes_xyxy(self) -> np.ndarray:
        """(T, 4): the moved box while it holds, and the projected one after."""
        if self.projected_xyxy is None:
            return self.moved_xyxy
        holds = geometry.areas(self.moved_xyxy)[:, None] > 0
        return np.where(holds, self.moved_xyxy, self.projected_xyxy)


def move_with_camera(
    boxes_xyxy: np.ndarray, distance_m: np.ndarray, view: View, step: np.ndarray
) -> np.ndarray:
    """Return where still objects' boxes go when the camera takes a (4, 4) step in its own frame.

    Each is moved as the ellipse within it: by its corners, a box would grow whenever it rolls.
    """
    depth = np.where(distance_m > 0, distance_m, FAR_M).astype(np.float32)[:, None]
    pixels, _ = view.project(view.unproject(sample_pixels(boxes_xyxy, _SIDES), depth), step)
    centre = pixels.mean(axis=2)
    half = np.hypot(pixels[..., 1] - pixels[..., 0], pixels[..., 3] - pixels[..., 2]) / 2
    moved = np.hstack((centre - half, centre + half))
    return moved * (np.abs(moved).max(axis=1, keepdims=True) < 5 * view.size.max())


def expect(
    tracks: Tracks,
    recent: np.ndarray,
    size_wh: tuple[int, int] | None,
    projection: Projection | None,
) -> Expectation:
    """`recent` (T,) marks the tracks whose `box_xyxy` is in this camera's image and still holds."""
    moved = tracks.box_xyxy * recent[:, None]
    visibility, nothing = recent.astype(np.float32), np.zeros(len(tracks), np.float32)
    if size_wh:
        limits = np.array(size_wh * 2, np.float32)
        moved = np.minimum(np.maximum(moved, 0), limits)
        visibility = geometry.areas(moved) / (geometry.areas(tracks.box_xyxy) + 1e-6)
    if projection is None:
        return Expectation(moved, None, tracks.distance_m * recent, visibility, nothing, nothing)

    shown = projection.body & projection.visible
    count, whole = shown.sum(axis=1), np.maximum(projection.body.sum(axis=1), 1)
    low, high = extent(projection.pixels, shown)
    inset = SHRINK * (high - low)
    projected = np.hstack((low + inset, high - inset)) * (count >= MIN_POINTS)[:, None]
    distance = (projection.z * shown).sum(axis=1) / np.maximum(count, 1) * tracks.placed
    # From farther than it was ever seen, a miss says little.
    fair = np.minimum(tracks.range_m / np.maximum(distance, 1e-3) + ~tracks.placed, 1) ** 4
    return Expectation(
        moved,
        projected,
        np.where(
            (count >= MIN_POINTS) & (tracks.moving_s <= 0), distance, tracks.distance_m * recent
        ),
        np.where(tracks.anchored, count / whole * fair, visibility).astype(np.float32),
        (projection.gone & shown).sum(axis=1) / whole,
        (projection.there & shown).sum(axis=1) / whole,
    )
