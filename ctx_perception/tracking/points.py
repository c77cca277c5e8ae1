"""An object as points in the world: where they appear, and how each sighting carves them.

A box holds background as well as its object. Seen from elsewhere, the background falls outside the
box and is carved away.
"""

from dataclasses import dataclass

import numpy as np

from ctx_perception.core.view import View
from ctx_perception.tracking.tracks import POINTS, Clouds

BODY_FRACTION = 0.75  # a point that falls in the box less often than this is background
MEMORY = 0.9  # what a point's counts are worth after one more sighting
BOX_MARGIN = 0.05  # of a side
TOLERANCE_M, TOLERANCE = 0.05, 0.03  # between a point and a reading: fixed, and by distance
VOXELS_ACROSS = 6
FAR_M = 1000.0  # a direction is kept as a point this far away
_PRIMES = np.array([[73856093], [19349663], [83492791]], np.int32)


@dataclass(frozen=True)
class Projection:
    """T clouds as one view shows them.

    Attributes:
        pixels: (T, 2, P).
        z: (T, P) metres along the optical axis.
        body: (T, P) bool: the point belongs to the object.
        visible: (T, P) bool: it is in the image, and nothing nearer hides it.
        gone: (T, P) bool: the depth image sees past it.
        there: (T, P) bool: the depth image has a surface at it.
    """

    pixels: np.ndarray
    z: np.ndarray
    body: np.ndarray
    visible: np.ndarray
    gone: np.ndarray
    there: np.ndarray

    @classmethod
    def of(cls, clouds: Clouds, placed: np.ndarray, view: View) -> "Projection":
        assert view.pose is not None
        pixels, z = view.project(clouds.points, view.pose)
        visible = view.contains(pixels) & (clouds.seen > 0)
        gone = there = np.zeros_like(visible)
        if view.depth is not None:
            depth = view.depth_at(pixels)
            read = visible & (depth > 0) & placed[:, None]
            behind = (depth - z) / (TOLERANCE_M + TOLERANCE * np.abs(z))
            visible = visible & ~(read & (behind < -1))
            gone = read & (behind > 1)
            there = read & visible & ~gone
        return cls(pixels, z, body_points(clouds), visible, gone, there)


def body_points(clouds: Clouds) -> np.ndarray:
    return clouds.inside > BODY_FRACTION * clouds.seen


def extent(points: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lowest and highest corner (T, D) of the `chosen` (T, P) of points (T, D, P).

    Where none is chosen, the two are far apart and the wrong way round.
    """
    penalty = ~chosen[:, None] * np.float32(1e9)
    return (points + penalty).min(axis=2), (points - penalty).max(axis=2)


def in_boxes(pixels: np.ndarray, boxes_xyxy: np.ndarray) -> np.ndarray:
    margin = BOX_MARGIN * (boxes_xyxy[:, 2:] - boxes_xyxy[:, :2])
    low, high = boxes_xyxy[:, :2] - margin, boxes_xyxy[:, 2:] + margin
    within = (pixels >= low[..., None]) & (pixels <= high[..., None])
    return within[:, 0] & within[:, 1]


def carve(clouds: Clouds, visible: np.ndarray, inside: np.ndarray, weight: np.ndarray) -> None:
    """Count a sighting of `weight` (T,) for each point that was visible (T, P)."""
    counted = visible * weight[:, None]
    kept = 1 - (1 - MEMORY) * counted
    clouds.seen[:] = clouds.seen * kept + counted
    clouds.inside[:] = clouds.inside * kept + counted * inside


def add_points(
    clouds: Clouds, points: np.ndarray, usable: np.ndarray, size_m: np.ndarray, weight: np.ndarray
) -> None:
    """Offer each cloud new points (T, 3, Q), of which those that are `usable` (T, Q) count.

    A voxel's hash picks its slot, and the highest hash keeps it. So a cloud is an even sample of
    all that was seen of its object, however long the camera dwelt on one part.
    """
    voxel_m = np.exp2(np.round(np.log2(size_m / VOXELS_ACROSS + 1e-4)))
    cells = np.floor(points / voxel_m[:, None, None]).astype(np.int64).astype(np.int32) * _PRIMES
    keys = (cells[:, 0] ^ cells[:, 1] ^ cells[:, 2]) * np.int32(-1640531535)
    keys ^= keys >> 15
    rows, samples = usable.nonzero()
    keys = keys[rows, samples]
    slots = keys % POINTS
    old = clouds.key[rows, slots]
    free = ~body_points(clouds)[rows, slots]
    taken = (keys > old) | (free & (keys != old))
    rows, samples, slots = rows[taken], samples[taken], slots[taken]
    clouds.points[rows, :, slots] = points[rows, :, samples]
    clouds.key[rows, slots] = keys[taken]
    clouds.seen[rows, slots] = clouds.inside[rows, slots] = weight[rows]
