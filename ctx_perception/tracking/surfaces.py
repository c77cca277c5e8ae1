"""Which of the depth inside a box is its object's.

A wall behind a chair, and a table in front of it, both go on outside the box. So the object is at
the depth that is common inside the box, above all near its middle, and rare just around it.
"""

from dataclasses import dataclass, fields

import numpy as np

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
NOISE = 0.02  # of a reading, as a fraction of the depth

# A Fibonacci lattice: no two samples share a row or a column, so a thin pole is not missed.
LATTICE = (np.array([np.arange(SAMPLES), np.arange(SAMPLES) * 34 % SAMPLES]) + 0.5) / SAMPLES
LATTICE = LATTICE.astype(np.float32)
_CENTRALITY = np.exp(-np.square(LATTICE - 0.5).sum(axis=0) / (2 * 0.3**2))
_CENTRALITY /= _CENTRALITY.sum()
_ABOVE_AND_BELOW = np.array(
    np.meshgrid(np.linspace(0.05, 0.95, 6), [-RING_MARGIN, 1 + RING_MARGIN])
)
_RING = np.hstack((_ABOVE_AND_BELOW.reshape(2, -1), _ABOVE_AND_BELOW[::-1].reshape(2, -1)))
_RING_WEIGHTS = np.where(_RING[1] > 1, BELOW_WEIGHT, 1)
_PATTERN = np.hstack((LATTICE, _RING)).astype(np.float32)
_BINS = int(np.log(MAX_DEPTH_M / MIN_DEPTH_M) / BIN) + 4
_PREFERENCE = np.exp(-NEARNESS * BIN * np.arange(_BINS - 2, dtype=np.float32))


@dataclass(frozen=True)
class Surfaces:
    """What the depth image shows in each of N boxes.

    Attributes:
        distance_m: (N,) the object's usual depth; 0 where it cannot be told.
        size_m: (N, 2) the box's width and height at that depth.
        points: (N, 3, SAMPLES) in the camera's frame.
        on_object: (N, SAMPLES) bool: the points that are near enough to that depth.
        support: (N,) the fraction of the box that lies at that depth.
        truncated: (N,) bool: the box touches the image's edge.
    """

    distance_m: np.ndarray
    size_m: np.ndarray
    points: np.ndarray
    on_object: np.ndarray
    support: np.ndarray
    truncated: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Surfaces":
        return Surfaces(*(getattr(self, field.name)[rows] for field in fields(self)))


def sample_pixels(boxes_xyxy: np.ndarray, pattern: np.ndarray = LATTICE) -> np.ndarray:
    """Return (N, 2, P): a pattern over the unit square, laid over each box."""
    low, high = boxes_xyxy[:, :2, None], boxes_xyxy[:, 2:, None]
    return low + (high - low) * pattern


def find_surfaces(boxes_xyxy: np.ndarray, view: View) -> Surfaces:
    boxes = np.clip(boxes_xyxy, 0, np.tile(view.size[:, 0], 2)).astype(np.float32)
    pixels = sample_pixels(boxes, _PATTERN)
    depth = view.depth_at(pixels)
    bins = (np.log(np.maximum(depth, MIN_DEPTH_M) / MIN_DEPTH_M) / BIN).astype(np.int64) + 2
    read, ring_read = depth[:, :SAMPLES] > 0, (depth[:, SAMPLES:] > 0) * _RING_WEIGHTS
    inside = _histogram(bins[:, :SAMPLES], read * _CENTRALITY)
    ring = _histogram(bins[:, SAMPLES:], ring_read / (ring_read.sum(axis=1, keepdims=True) + 1))
    its_own = inside / (inside + RING_WEIGHT * ring + 1e-6)
    peak = (inside * (inside >= MIN_SUPPORT) * its_own**2 * _PREFERENCE).argmax(axis=1)

    rows, depth = np.arange(len(boxes)), depth[:, :SAMPLES]
    support, around = inside[rows, peak], ring[rows, peak]
    at_peak = read & (np.abs(bins[:, :SAMPLES] - 1 - peak[:, None]) <= 1)
    distance = (depth * at_peak).sum(axis=1) / np.maximum(at_peak.sum(axis=1), 1)
    # Glass and black screens give no reading. What is read at their edges is the wall.
    hole = (read @ _CENTRALITY < 0.5) & (around > BEHIND_HOLE * support)
    distance = np.where((support < MIN_SUPPORT) | hole, 0, distance).astype(np.float32)

    size = (boxes[:, 2:] - boxes[:, :2]) / view.focal.T * distance[:, None]
    reach = THICKNESS * np.hypot(*size.T) + NOISE * distance
    on_object = read & (np.abs(depth - distance[:, None]) < reach[:, None])
    own = rows[:, None], bins[:, :SAMPLES] - 1
    on_object &= (ring[own] < BACKGROUND * inside[own]) | (own[1] <= peak[:, None] + 1)
    points = view.unproject(pixels[..., :SAMPLES], depth)
    margin = 0.01 * view.size.T
    truncated = ((boxes[:, :2] < margin) | (boxes[:, 2:] > view.size.T - margin)).any(axis=1)
    return Surfaces(distance, size, points, on_object, support, truncated)


def camera_boxes(
    boxes_xyxy: np.ndarray, surfaces: Surfaces, view: View
) -> tuple[np.ndarray, np.ndarray]:
    """Return the centres and sizes (N, 3), in the camera's frame, of boxes that have a distance.

    The centre is behind the box's middle, at the object's usual depth. The size along z is that
    of the surface that the camera sees.
    """
    boxes = np.clip(boxes_xyxy, 0, np.tile(view.size[:, 0], 2))
    centres = view.unproject((boxes[:, :2] + boxes[:, 2:]).T / 2, surfaces.distance_m).T
    away = np.abs(surfaces.points[:, 2] - surfaces.distance_m[:, None]) * surfaces.on_object
    thickness = 4 * away.sum(axis=1) / np.maximum(surfaces.on_object.sum(axis=1), 1)
    return centres.astype(float), np.c_[surfaces.size_m, np.maximum(thickness, 0.01)].astype(float)


def _histogram(bins: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return (N, bins - 2): entry b holds bin b + 1 and most of its two neighbours."""
    offsets = np.arange(len(bins))[:, None] * _BINS
    counts = np.bincount((bins + offsets).ravel(), weights.ravel(), len(bins) * _BINS)
    table = counts.astype(np.float32).reshape(-1, _BINS)
    return table[:, 1:-1] + 0.8 * (table[:, :-2] + table[:, 2:])
