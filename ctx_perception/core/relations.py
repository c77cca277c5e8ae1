"""The sixteen relations of Alamri and Pugeault, between a reference box and another box."""

import numpy as np

from ctx_perception.core.geometry import iou_of

FAMILIES: dict[str, tuple[str, ...]] = {
    "cooccurrence": ("co_occurs",),
    "overlap": ("overlaps", "no_overlap"),
    "scale": ("larger", "smaller", "equal"),
    "boundary": ("above", "below", "left", "right"),
    "central": ("centre_above", "centre_below", "centre_left", "centre_right"),
    "distance": ("near", "far"),
}
RELATIONS: tuple[str, ...] = tuple(name for family in FAMILIES.values() for name in family)

OVERLAP_IOU = 0.5
EQUAL_TOLERANCE = 0.05  # of the longer diagonal


class Pairs:
    """The measurements of pairs of boxes, given as corners (4, ...) whose other axes broadcast.

    Args:
        areas: `common`, `area` and `other_area`, where the corners only enclose turned boxes.

    Attributes:
        size, other_size, gap: (2, ...) widths and heights.
        shift: (4, ...) from the reference's corners to the other's.
        area, other_area, common, iou: (...).
    """

    def __init__(
        self,
        reference_xyxy: np.ndarray,
        other_xyxy: np.ndarray,
        areas: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None,
    ) -> None:
        self._reference, self._other = reference_xyxy, other_xyxy
        low, high = reference_xyxy[:2], reference_xyxy[2:]
        other_low, other_high = other_xyxy[:2], other_xyxy[2:]
        self.size, self.other_size = high - low, other_high - other_low
        self.shift = other_xyxy - reference_xyxy
        shared = np.minimum(high, other_high) - np.maximum(low, other_low)
        self.gap, sides = np.minimum(shared, 0), np.maximum(shared, 0)
        if areas is None:
            areas = (
                sides[0] * sides[1],
                self.size[0] * self.size[1],
                self.other_size[0] * self.other_size[1],
            )
        self.common, self.area, self.other_area = areas
        self.iou = iou_of(self.common, self.area, self.other_area)

    def relations(self) -> np.ndarray:
        """Return (16, ...) bool in the order of RELATIONS: `above` is the reference above."""
        diagonal, other_diagonal = _length_squared(self.size), _length_squared(self.other_size)
        overlaps = self.iou >= OVERLAP_IOU - 1e-9
        larger = diagonal * (1 - EQUAL_TOLERANCE) ** 2 > other_diagonal
        smaller = other_diagonal * (1 - EQUAL_TOLERANCE) ** 2 > diagonal
        left, above = self._reference[2:] < self._other[:2]
        right, below = self._reference[:2] > self._other[2:]
        to_low, to_high = self.shift[:2], self.shift[2:]
        to_centre = to_low + to_high
        centre_left, centre_above = np.minimum(to_centre, to_low) > 0
        centre_right, centre_below = np.maximum(to_centre, to_high) < 0
        near = _length_squared(self.gap) <= diagonal
        return np.array(
            [
                np.ones_like(overlaps),
                *(overlaps, ~overlaps),
                *(larger, smaller, larger == smaller),
                *(above, below, left, right),
                *(centre_above, centre_below, centre_left, centre_right),
                *(near, ~near),
            ]
        )


def paired_relations(reference_xyxy: np.ndarray, other_xyxy: np.ndarray) -> np.ndarray:
    """Return (16, ...) bool for corners of shape (4, ...)."""
    return Pairs(reference_xyxy, other_xyxy).relations()


def _length_squared(vectors: np.ndarray) -> np.ndarray:
    squares = vectors * vectors
    return squares[0] + squares[1]
