"""Builds the scene graph of a refined frame."""

from dataclasses import dataclass
from itertools import compress, permutations

import numpy as np

from ctx_perception.core.boxes_3d import Boxes3D
from ctx_perception.core.detections import Detections
from ctx_perception.core.frames import Frame
from ctx_perception.core.odds import sigmoid
from ctx_perception.core.relations import RELATIONS, paired_relations
from ctx_perception.core.scene_graph import Edge, Influence, Node, SceneGraph, State, Terms
from ctx_perception.core.view import View
from ctx_perception.refiner.boxes import Boxes, Stage
from ctx_perception.refiner.opinion_stage import OpinionCandidates
from ctx_perception.refiner.scene_stage import SceneResult
from ctx_perception.refiner.support import spatial_relations
from ctx_perception.refiner.terms import Changes
from ctx_perception.tracking.history import History
from ctx_perception.tracking.surfaces import Surfaces, camera_boxes

LARGEST = 3  # of a box's influences get an edge, and of those on its fit are named
DUPLICATE_EFFECT = 0.3  # log-odds that a box must have lost to another, to be called its duplicate
FULLY_LINKED = 12  # every ordered pair of this many of the strongest published boxes has an edge
# A box is out of context if its fit is absurd, or odd while its score is in doubt as well.
ABSURD_FIT, ODD_FIT, DOUBTFUL_SCORE = 0.01, 0.15, 0.6
FLAGGED_SCORE = 0.5  # the detector's, under which no box is flagged


@dataclass(frozen=True)
class Explanation:
    """All that the stages found out about a frame."""

    model: str
    frame: Frame
    boxes: Boxes
    kept: np.ndarray
    scene: SceneResult | None = None
    coasted: Detections | None = None
    history: History | None = None
    view: View | None = None
    surfaces: Surfaces | None = None
    opinion: OpinionCandidates | None = None

    def boxes_3d(self) -> Boxes3D | None:
        """Return the published boxes that have depth. Their rows count the published ones."""
        if self.view is None or self.surfaces is None:
            return None
        kept = self.kept.nonzero()[0]
        rows = self.surfaces.distance_m[kept].nonzero()[0]
        chosen = kept[rows]
        boxes, surfaces = self.boxes.raw.upright_xyxy[chosen], self.surfaces[chosen]
        return Boxes3D(rows, *camera_boxes(boxes, surfaces, self.view))

    def graph(self) -> SceneGraph:
        frame, history, nodes = self.frame, self.history, self._nodes()
        changes = Changes.of(self.boxes, self.scene)
        _add_terms(nodes, changes)
        self._add_fits(nodes)
        self._add_duplicates(nodes)
        self._add_places(nodes)
        return SceneGraph(
            stamp_ns=frame.stamp_ns or 0,
            frame_id=frame.camera,
            model=self.model,
            size_wh=frame.size_wh,
            nodes=nodes,
            edges=self._edges(nodes),
            appeared=history.appeared if history else [],
            lost=history.lost if history else [],
        )

    def _nodes(self) -> list[Node]:
        boxes, raw = self.boxes, self.boxes.raw
        ids = np.where(self.kept, boxes.ids, raw.ids)
        columns = (
            ids,
            raw.boxes_xyxy,
            raw.best_labels,
            raw.best_scores,
            boxes.labels[:, 0],
            boxes.scores[:, 0],
            self.kept,
        )
        nodes: list[Node] = []
        for name, box, old_label, old_score, label, score, kept in zip(
            *(column.tolist() for column in columns), strict=True
        ):
            state: State = "removed" if not kept else "kept" if label == old_label else "relabelled"
            nodes.append(Node(len(nodes), name, box, old_label, old_score, label, score, state))
        if coasted := self.coasted:
            added = coasted.ids, coasted.boxes_xyxy, coasted.best_labels, coasted.best_scores
            for name, box, label, score in zip(*(c.tolist() for c in added), strict=True):
                nodes.append(Node(len(nodes), name, box, label, score, label, score, "coasted"))
        return nodes

    def _add_fits(self, nodes: list[Node]) -> None:
        if self.scene is None or (found := self.scene.scores.influences) is None:
            return
        rows, effects = self.scene.scene.rows, found.fit_effects.astype(float)
        fits = sigmoid(effects.sum(axis=1)).tolist()
        largest = _influences(rows[found.near], effects.round(4), LARGEST)
        for row, fit, influences in zip(rows.tolist(), fits, largest, strict=True):
            node = nodes[row]
            node.fit, node.fit_influences = fit, influences
            odd = fit < ABSURD_FIT or (fit < ODD_FIT and node.score < DOUBTFUL_SCORE)
            node.out_of_context = odd and node.old_score >= FLAGGED_SCORE

    def _add_duplicates(self, nodes: list[Node]) -> None:
        """Name, for each removed box, the published one that stands for its object."""
        original = np.full(len(self.boxes), -1)
        if self.scene and (found := self.scene.scores.influences):
            rows = self.scene.scene.rows
            blame = found.effects * (found.duplicates & self.kept[rows[found.near]])
            worst = rows[found.near[np.arange(len(rows)), blame.argmin(axis=1)]]
            original[rows] = np.where(blame.min(axis=1) < -DUPLICATE_EFFECT, worst, -1)
        if self.history:
            original = np.where(self.kept[self.history.speakers], self.history.speakers, original)
        for row in np.flatnonzero(~self.kept & (original >= 0)).tolist():
            nodes[row].duplicate_of = int(original[row])

    def _add_places(self, nodes: list[Node]) -> None:
        if found := self.boxes_3d():
            columns = (
                np.flatnonzero(self.kept)[found.rows],
                found.centres.round(4),
                found.sizes.round(4),
            )
            for row, position, size in zip(*(column.tolist() for column in columns), strict=True):
                nodes[row].position, nodes[row].size = position, size

    def _edges(self, nodes: list[Node]) -> list[Edge]:
        kept = np.flatnonzero(self.kept)
        strongest = kept[np.argsort(-self.boxes.scores[kept, 0], kind="stable")[:FULLY_LINKED]]
        spatial = spatial_relations(self.boxes, self.kept, self.view, self.surfaces)
        influential = {(n.index, item.index) for n in nodes for item in n.influences[:LARGEST]}
        pairs = sorted({*permutations(strongest.tolist(), 2), *influential, *spatial})
        corners = self.boxes.raw.upright_xyxy
        sources, targets = np.array(pairs, np.int64).reshape(-1, 2).T
        bits = paired_relations(corners[sources].T, corners[targets].T).T.tolist()
        edges = []
        for (source, target), holds in zip(pairs, bits, strict=True):
            relations = list(compress(RELATIONS, holds))
            if name := spatial.get((source, target)):
                relations.append(name)
            effect = next((x.effect for x in nodes[source].influences if x.index == target), 0.0)
            edges.append(Edge(source, target, relations, effect))
        return edges


def _add_terms(nodes: list[Node], changes: Changes) -> None:
    later = (
        changes.by_stage[stage] for stage in (Stage.GEOMETRY, Stage.HISTORY, Stage.SECOND_OPINION)
    )
    terms = np.array([changes.own, changes.effects.sum(axis=1), *later]).round(4).T.tolist()
    influences = _influences(changes.near, changes.effects)
    for node, own_terms, own_influences in zip(nodes, terms, influences, strict=False):
        node.terms, node.influences = Terms(*own_terms), own_influences


def _influences(
    near: np.ndarray, effects: np.ndarray, most: int | None = None
) -> list[list[Influence]]:
    """Return each box's neighbours that had an effect, the largest first."""
    order = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :most]
    rows, values = (np.take_along_axis(table, order, 1).tolist() for table in (near, effects))
    return [
        [Influence(index, effect) for index, effect in zip(*pair, strict=True) if effect]
        for pair in zip(rows, values, strict=True)
    ]
