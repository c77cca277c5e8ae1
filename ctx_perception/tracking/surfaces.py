"""Which of the depth inside a box is its object's.

A wall behind a chair, and a table in front of it, both go on outside the box. So the object is at
the depth that is common inside the box, above all near its middle, and rare just around it.
"""

from dataclasses import dataclass

import numpy as np

from ctx_perception.core import geometry
from ctx_perception.core.view import MAX_DEPTH_M, MIN_DEPTH_M, View

SAMPLES = 55
RING_MARGIN = 0.15  # of the box's side
RING_WEIGHT = 2.5
BELOW_WEIGHT = 0.3  # of the ring below the box: what an object stands on is at its own depth
MIN_SUPPORT = 0.05  # of the box, weighted toward its middle
BIN = 0.04  # of the depth histogram, as a fraction of the depth
THICKNESS = 0.5  # how far an object reaches before and behind its usual depth, over its diagonal
BACKGROUND = 1.0  # a farther depth that is this many times as common around the box is not its own
BEHIND_HOLE = 0.3  # the same, for any depth in a box that mostly gives no reading
NEARNESS = 1.0  # the power of the depth by which a nearer surface is preferred
EDGE = 0.01  # of the image's side: a box that comes this near to its edge is cut by it
NOISE = 0.02  # of a reading, as a fraction of the depth

# A Fibonacci lattice: no two samples share a row or a column, so a thin pole is not missed.
LATTICE = (np.array([np.arange(SAMPLES), np.arange(SAMPLES) * 34 % SAMPLES]) + 0.5) / SAMPLES
LATTICE = LATTICE.astype(np.float32)
_CENTRALITY = np.exp(-np.square(LATTICE - 0.5).sum(axis=0) / (2 * 0.3**2))
_CENTRALITY = (_CENTRALITY / _CENTRALITY.sum()).astype(np.float32)
_ABOVE_AND_BELOW = np.array(
    np.meshgrid(np.linspace(0.05, 0.95, 6), [-RING_MARGIN, 1 + RING_MARGIN])
)
_RING = np.hstack((_ABOVE_AND_BELOW.reshape(2, -1), _ABOVE_AND_BELOW[::-1].reshape(2, -1)))
_RING_WEIGHTS = np.where(_RING[1] > 1, BELOW_WEIGHT, 1).astype(np.float32)
_PATTERN = np.hstack((LATTICE, _RING)).astype(np.float32)
_WEIGHTS = np.hstack((_CENTRALITY, _RING_WEIGHTS))
_BINS = int(np.log(MAX_DEPTH_M / MIN_DEPTH_M) / BIN) + 6
_PREFERENCE = np.exp(-NEARNESS * BIN * np.arange(_BINS, dtype=np.float32))
_IN_RING = np.arange(len(_WEIGHTS)) >= SAMPLES


@dataclass(frozen=True)
class Surfaces:
    """What the depth image shows in each of N boxes.

    Attributes:
        distance_m: (N,) the object's usual depth; 0 where it cannot be told.
        size_m: (N, 2) the box's width and height at that depth.
        depth_m: (N, SAMPLES) the readings on the LATTICE over the box's part of the image.
        on_object: (N, SAMPLES) bool: those that are near enough to the object's depth.
        support: (N,) the fraction of the box that lies at that depth.
        truncated: (N,) bool: the box touches the image's edge.
    """

    distance_m: np.ndarray
    size_m: np.ndarray
    depth_m: np.ndarray
    on_object: np.ndarray
    support: np.ndarray
    truncated: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Surfaces":
        return Surfaces(*(column.take(rows, 0) for column in vars(self).values()))


def sample_pixels(boxes_xyxy: np.ndarray, pattern: np.ndarray = LATTICE) -> np.ndarray:
    """Return (N, 2, P): a pattern over the unit square, laid over each box."""
    low, high = boxes_xyxy[:, :2, None], boxes_xyxy[:, 2:, None]
    return low + (high - low) * pattern


def lattice_points(boxes_xyxy: np.ndarray, depth_m: np.ndarray, view: View) -> np.ndarray:
    """Return (N, 3, SAMPLES), in the camera's frame, for depths laid out as `Surfaces.depth_m`."""
    pixels = sample_pixels(geometry.clipped(boxes_xyxy, view.intrinsics.size_wh))
    return view.unproject(pixels, depth_m)


def find_surfaces(boxes_xyxy: np.ndarray, view: View) -> Surfaces:
    boxes = geometry.clipped(boxes_xyxy, view.intrinsics.size_wh).astype(np.float32)
    readings = view.depth_at(sample_pixels(boxes, _PATTERN))
    weights = (readings > 0) * _WEIGHTS
    bins, (inside, ring) = _histograms(readings, weights)
    ring /= weights[:, SAMPLES:].sum(axis=1, keepdims=True) + 1
    its_own = inside / (inside + RING_WEIGHT * ring + 1e-6)
    merit = inside * (inside >= MIN_SUPPORT) * its_own**2 * _PREFERENCE[: inside.shape[1]]
    rows, peak = np.arange(len(boxes)), merit.argmax(axis=1)

    depth, bins = readings[:, :SAMPLES], bins[:, :SAMPLES]
    read, behind = depth > 0, bins - peak[:, None]
    support, at_peak = inside[rows, peak], read & (np.abs(behind) <= 1)
    distance = (depth * at_peak).sum(axis=1) / (at_peak.sum(axis=1, dtype=np.float32) + 1e-9)
    # Glass and black screens give no reading. What is read at their edges is the wall.
    hole = (weights[:, :SAMPLES].sum(axis=1) < 0.5) & (ring[rows, peak] > BEHIND_HOLE * support)
    distance[(support < MIN_SUPPORT) | hole] = 0

    size = (boxes[:, 2:] - boxes[:, :2]) / view.focal.T * distance[:, None]
    reach = THICKNESS * np.hypot(size[:, 0], size[:, 1]) + NOISE * distance
    on_object = read & (np.abs(depth - distance[:, None]) < reach[:, None])
    on_object &= (ring < BACKGROUND * inside)[rows[:, None], bins] | (behind <= 1)
    from_middle = np.abs(boxes.reshape(-1, 2, 2) / view.size.T - 0.5).max(axis=(1, 2))
    return Surfaces(distance, size, depth, on_object, support, from_middle > 0.5 - EDGE)


def camera_boxes(
    boxes_xyxy: np.ndarray, surfaces: Surfaces, view: View
) -> tuple[np.ndarray, np.ndarray]:
    """Return the centres and sizes (N, 3), in the camera's frame, of boxes that have a distance.

    The centre is behind the box's middle, at the object's usual depth. The size along z is that
    of the surface that the camera sees.
    """
    corners, sizes = (
        geometry.clipped(boxes_xyxy, view.intrinsics.size_wh).T,
        np.empty((len(boxes_xyxy), 3)),
    )
    centres = view.unproject((corners[:2] + corners[2:]) / 2, surfaces.distance_m).T
    away = np.abs(surfaces.depth_m - surfaces.distance_m[:, None]) * surfaces.on_object
    thickness = 4 * away.sum(axis=1) / np.maximum(surfaces.on_object.sum(axis=1), 1)
    sizes[:, :2], sizes[:, 2] = surfaces.size_m, np.maximum(thickness, 0.01)
    return centres.astype(float), sizes


def _histograms(readings: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each reading's bin (N, P), and (2, N, bins): the weight in and around each box.

    The bins span the frame's readings, and each also counts most of its two neighbours.
    """
    nearest = readings[readings > 0].min(initial=MAX_DEPTH_M)
    bins = (np.log(readings.clip(nearest, MAX_DEPTH_M) / MIN_DEPTH_M) / BIN).astype(np.int64)
    bins -= bins.min(initial=_BINS) - 2
    count, width = len(bins), int(bins.max(initial=0)) + 3
    cells = bins + (np.arange(count)[:, None] + count * _IN_RING) * width
    sums = np.bincount(cells.ravel(), weights.ravel(), 2 * count * width).astype(np.float32)
    sums[1:-1] += 0.8 * (sums[:-2] + sums[2:])
    return bins, sums.reshape(2, count, width)
