"""The context network's inputs. Training and running both make them here.

The network scores candidates. The first N are the boxes under the detector's own label; the rest
are those of their other hypotheses that have a chance of winning.
"""

import math
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from ctx_perception.core.odds import logit
from ctx_perception.core.relations import RELATIONS, Pairs
from ctx_perception.core.scene import Scene

NEIGHBOURS = 16
POOL = 100  # neighbours come from this many of the strongest boxes, so time is linear in boxes
# A hypothesis is a candidate from this fraction of its box's best score.
CANDIDATE_FRACTION, CANDIDATE_FRACTION_WITH_IMAGE, NO_ALTERNATIVES = 0.35, 0.05, 2.0
LOGIT_SCALE = 4.0  # logits are divided by this
DUPLICATE_IOU, DUPLICATE_INSIDE, RIVAL_IOU = 0.4, 0.85, 0.7


class Own(IntEnum):
    """Rows of the input `own`. The rival is the box's best other hypothesis."""

    LOGIT = 0
    RIVAL_LOGIT = auto()
    TOTAL_LOGIT = auto()
    SCORE = auto()
    RIVAL_SCORE = auto()
    TOTAL_SCORE = auto()
    RIVAL_FRACTION = auto()
    ASPECT = auto()
    SIZE_KNOWN = auto()
    SIZE = auto()
    WIDTH = auto()
    HEIGHT = auto()


class Pair(IntEnum):
    """Rows of the input `pairs`, after the sixteen relations."""

    IOU = len(RELATIONS)
    INSIDE = auto()
    CONTAINS = auto()
    WIDTH_RATIO = auto()
    HEIGHT_RATIO = auto()
    OFFSET_X = auto()
    OFFSET_Y = auto()
    BOTTOM_OFFSET = auto()
    SAME_CLASS = auto()
    STRONGER = auto()
    THEIR_LOGIT = auto()
    LOGIT_GAP = auto()
    THEIR_SCORE_FOR_OURS = auto()
    OUR_SCORE_FOR_THEIRS = auto()
    SAME_CLASS_IOU = auto()


class Role(IntEnum):
    """Rows of the input `roles`: what a candidate is to a neighbour."""

    DUPLICATE = 0
    SAME_OBJECT = auto()
    APART = auto()


OWN_FEATURES = len(Own)
GEOMETRY_FEATURES = int(Pair.SAME_CLASS)  # the rows of `pairs` that depend on the boxes alone
PAIR_FEATURES = len(RELATIONS) + len(Pair)
ROLES = len(Role)


class BoxShapes(NamedTuple):
    """The last rows of `own`, as logarithms. Without the image's size, only `aspect` is set."""

    aspect: np.ndarray
    size_known: np.ndarray
    size: np.ndarray
    width: np.ndarray
    height: np.ndarray


def candidate_fraction(with_image: bool) -> float:
    """An image can overturn the detector's order; boxes alone only settle close calls."""
    return CANDIDATE_FRACTION_WITH_IMAGE if with_image else CANDIDATE_FRACTION


def box_shapes(boxes_xyxy: np.ndarray, size_wh: tuple[int, int] | None) -> BoxShapes:
    """A box's place in the image is left out: it gained nothing, and misled on other cameras."""
    corners = boxes_xyxy.T
    log_sides = np.log(np.maximum(corners[2:] - corners[:2], 1e-3))
    aspect = np.minimum(np.maximum(log_sides[0] - log_sides[1], -3), 3)
    zero = aspect * 0
    if not size_wh:
        return BoxShapes(aspect, zero, zero, zero, zero)
    width, height = np.maximum(log_sides + (2 - math.log(max(size_wh))), -4)
    return BoxShapes(aspect, zero + 1, (width + height) * 0.5, width, height)


def pair_geometry(pairs: Pairs) -> np.ndarray:
    """Return (GEOMETRY_FEATURES, ...) float32: the relations, then their degrees."""
    size, other_size, shift = pairs.size + 1e-4, pairs.other_size + 1e-4, pairs.shift
    span = size + other_size
    offset_x, offset_y = (shift[:2] + shift[2:]) / span
    out = np.empty((GEOMETRY_FEATURES, *pairs.iou.shape), np.float32)
    out[: Pair.IOU], out[Pair.IOU] = pairs.relations(), pairs.iou
    out[Pair.INSIDE] = pairs.common / (pairs.area + 1e-12)
    out[Pair.CONTAINS] = pairs.common / (pairs.other_area + 1e-12)
    out[Pair.WIDTH_RATIO : Pair.HEIGHT_RATIO + 1] = np.log(other_size / size)
    out[Pair.OFFSET_X] = np.abs(offset_x)  # a mirrored scene is the same scene
    out[Pair.OFFSET_Y] = offset_y
    out[Pair.BOTTOM_OFFSET] = 2 * shift[3] / span[1]
    out[Pair.WIDTH_RATIO :] = 2 * np.tanh(0.4 * out[Pair.WIDTH_RATIO :])
    return out


@dataclass(frozen=True)
class Candidates:
    """The M hypotheses of a scene that the network scores.

    Attributes:
        box, column, classes: (M,) the scene's box and hypothesis that each is, and its class.
        near: (M, K) the boxes that each looks at.
        own: (OWN_FEATURES, M).
        geometry: (GEOMETRY_FEATURES, M, K).
        score_by_class: (N, classes + 1) each box's score for each class.
    """

    box: np.ndarray
    column: np.ndarray
    classes: np.ndarray
    near: np.ndarray
    own: np.ndarray
    geometry: np.ndarray
    score_by_class: np.ndarray

    @classmethod
    def of(cls, scene: Scene, class_count: int, fraction: float) -> "Candidates":
        """`fraction` of its box's best score makes another hypothesis a candidate."""
        eligible = (scene.scores > scene.scores[:, :1] * fraction) & (scene.classes >= 0)
        eligible[:, 0] = True
        column, box = eligible.T.nonzero()
        boxes, near = np.arange(len(scene))[:, None], _neighbours(scene)
        corners = np.ascontiguousarray(scene.boxes_xyxy.T)
        areas = scene.turned.paired_areas(boxes, scene.turned, near) if scene.turned else None
        geometry = pair_geometry(Pairs(corners[:, :, None], corners.take(near, 1), areas))
        if len(box) > len(scene):
            near, geometry = near.take(box, 0), geometry.take(box, 1)
        score_by_class = np.zeros((len(scene), class_count + 1), np.float32)
        score_by_class[boxes, scene.classes] = scene.scores
        own = _own_features(scene, box, column)
        return cls(box, column, scene.classes[box, column], near, own, geometry, score_by_class)

    def __getitem__(self, rows: np.ndarray) -> "Candidates":
        """Select candidates. The first N must stay."""
        return replace(
            self,
            box=self.box[rows],
            column=self.column[rows],
            classes=self.classes[rows],
            near=self.near.take(rows, 0),
            own=self.own.take(rows, 1),
            geometry=self.geometry.take(rows, 1),
        )

    def feed(self, chosen: np.ndarray | None = None) -> dict[str, np.ndarray]:
        """Return the network's inputs by name, all but its state.

        Args:
            chosen: (N,) the candidate that each box counts as among the neighbours of others. By
                default, that of the detector's own label.
        """
        neighbours = self.near if chosen is None else chosen[self.near]
        ours, theirs = self.classes[:, None], self.classes[neighbours]
        same_class = theirs == ours
        # A box that changed label yields to those that always had it.
        stronger = neighbours < np.arange(len(self.box))[:, None]
        logits, iou = self.own[Own.LOGIT], self.geometry[Pair.IOU]
        their_logits = logits[neighbours]

        pairs = np.empty((PAIR_FEATURES, *neighbours.shape), np.float32)
        pairs[:GEOMETRY_FEATURES] = self.geometry
        pairs[Pair.SAME_CLASS], pairs[Pair.STRONGER] = same_class, stronger
        pairs[Pair.THEIR_LOGIT] = their_logits
        pairs[Pair.LOGIT_GAP] = np.tanh((their_logits - logits[:, None]) * 2)
        pairs[Pair.THEIR_SCORE_FOR_OURS] = np.sqrt(self.score_by_class[self.near, ours])
        pairs[Pair.OUR_SCORE_FOR_THEIRS] = np.sqrt(self.score_by_class[self.box[:, None], theirs])
        pairs[Pair.SAME_CLASS_IOU] = same_class * iou

        nested = np.maximum(self.geometry[Pair.INSIDE], self.geometry[Pair.CONTAINS])
        twin = same_class & ((iou >= DUPLICATE_IOU) | (nested >= DUPLICATE_INSIDE))
        same_object, duplicate = twin | (iou >= RIVAL_IOU), twin & stronger
        roles = np.array([duplicate, same_object ^ duplicate, ~same_object])
        roles &= self.near != self.box[:, None]
        return {
            "own": self.own,
            "classes": self.classes,
            "pairs": pairs,
            "neighbours": neighbours,
            "roles": roles.astype(np.float32),
        }


def _own_features(scene: Scene, box: np.ndarray, column: np.ndarray) -> np.ndarray:
    scores = scene.scores
    own = np.empty((OWN_FEATURES, len(box)), np.float32)
    own[Own.SCORE] = score = scores[box, column]
    own[Own.RIVAL_SCORE] = scores[box, (column == 0).astype(int)] if scores.shape[1] > 1 else 0
    own[Own.TOTAL_SCORE] = np.minimum(scores.sum(axis=1), 1)[box]
    own[: Own.SCORE] = logit(own[Own.SCORE : Own.TOTAL_SCORE + 1]) / LOGIT_SCALE
    own[Own.RIVAL_LOGIT] = np.maximum(own[Own.RIVAL_LOGIT], -7 / LOGIT_SCALE)
    own[Own.RIVAL_FRACTION] = own[Own.RIVAL_SCORE] / (score + own[Own.RIVAL_SCORE] + 1e-6)
    own[Own.ASPECT :] = box_shapes(scene.boxes_xyxy.take(box, 0), scene.size_wh)
    return own


def _neighbours(scene: Scene) -> np.ndarray:
    """Return (N, K): for each box, the boxes that are strongest or overlap it most."""
    count = len(scene)
    if count <= NEIGHBOURS:
        return np.arange(count)[None].repeat(count, 0)
    overlap = scene.iou(slice(None), slice(POOL))
    np.fill_diagonal(overlap, -1)
    priority = (overlap + 0.15) * (np.sqrt(scene.scores[:POOL, 0]) + 0.05)
    # Priorities that agree to 17 bits are a tie, which the stronger box wins.
    mantissa, exponent = np.frexp(priority)
    rounded = np.ldexp(np.floor(mantissa * 2**17), exponent)
    return np.argsort(rounded * (1 - 1e-8 * np.arange(rounded.shape[1])))[:, -NEIGHBOURS:]
