"""Where each track should appear in a frame, and whether it should be seen at all."""

import numpy as np

from ctx_perception.core import geometry
from ctx_perception.tracking.points import Projection, extent
from ctx_perception.tracking.tracks import Tracks

GONE_FRACTION = 0.4  # of its points that depth must see past, for an object not to be there
MIN_POINTS = 4  # that make an expected box
SHRINK = 0.02  # of a side: the extremes of many views overstate an object


def project(tracks: Tracks, projection: Projection) -> None:
    """Note what a keyframe shows of these tracks' points."""
    shown = projection.body & projection.visible
    count, whole = shown.sum(axis=1), np.maximum(projection.body.sum(axis=1), 1)
    low, high = extent(projection.pixels, shown)
    inset, enough = SHRINK * (high - low), count >= MIN_POINTS
    distance = (projection.z * shown).sum(axis=1) / np.maximum(count, 1) * tracks.placed
    # From farther than it was ever seen, a miss says little.
    fair = np.minimum(tracks.range_m / np.maximum(distance, 1e-3) + ~tracks.placed, 1) ** 4
    tracks.projected[:] = tracks.anchored
    tracks.projected_xyxy[:] = np.hstack((low + inset, high - inset)) * enough[:, None]
    tracks.projected_m[:] = distance * enough
    tracks.shown[:] = count / whole * fair
    tracks.gone[:] = (projection.gone & shown).sum(axis=1) / whole
    tracks.there[:] = (projection.there & shown).sum(axis=1) / whole


def expect(tracks: Tracks, size_wh: tuple[int, int] | None) -> None:
    """Take each track's own box where it `holds`, and else its projected one."""
    boxes, visibility = tracks.box_xyxy * tracks.holds[:, None], tracks.holds
    if size_wh:
        boxes = geometry.clipped(boxes, size_wh)
        visibility = geometry.areas(boxes) / (geometry.areas(tracks.box_xyxy) + 1e-6)
    tracks.expected_xyxy[:], tracks.visibility[:] = boxes, visibility
    np.multiply(tracks.distance_m, tracks.holds, out=tracks.expected_m)
    if np.count_nonzero(projected := tracks.projected):
        by_points = projected & (tracks.visibility == 0)
        np.copyto(tracks.expected_xyxy, tracks.projected_xyxy, where=by_points[:, None])
        np.copyto(tracks.visibility, tracks.shown, where=projected)
        still = projected & (tracks.projected_m > 0) & (tracks.moving_s <= 0)
        np.copyto(tracks.expected_m, tracks.projected_m, where=still)
