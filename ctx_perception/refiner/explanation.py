"""Builds the scene graph of a refined frame."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from ctx_perception.core.boxes_3d import Boxes3D
from ctx_perception.core.detections import Detections
from ctx_perception.core.frames import Frame
from ctx_perception.core.odds import sigmoid
from ctx_perception.core.relations import RELATIONS, paired_relations
from ctx_perception.core.scene_graph import Edge, Influence, Node, SceneGraph, State
from ctx_perception.core.view import View
from ctx_perception.refiner.boxes import Boxes
from ctx_perception.refiner.scene_stage import SceneResult
from ctx_perception.refiner.support import spatial_relations
from ctx_perception.tracking.history import History
from ctx_perception.tracking.surfaces import Surfaces, camera_boxes

INFLUENCES = 3  # named for each box
FULLY_LINKED = 12  # every ordered pair of this many of the strongest published boxes has an edge
OUT_OF_CONTEXT_FIT, OUT_OF_CONTEXT_SCORE = 0.15, 0.5

Effects = dict[tuple[int, int], float]  # by source and target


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

    def boxes_3d(self) -> Boxes3D | None:
        """Return the published boxes that have depth. Their rows count the published ones."""
        if self.view is None or self.surfaces is None:
            return None
        surfaces = self.surfaces[self.kept]
        rows = np.flatnonzero(surfaces.distance_m > 0)
        boxes = self.boxes.raw.upright_xyxy[self.kept][rows]
        return Boxes3D(rows, *camera_boxes(boxes, surfaces[rows], self.view))

    def graph(self) -> SceneGraph:
        frame, nodes = self.frame, self._nodes()
        kept = np.flatnonzero(self.kept)
        strongest = kept[
            np.argsort(-self.boxes.scores[kept, 0], kind="stable")[:FULLY_LINKED]
        ].tolist()
        pairs = {(source, target) for source in strongest for target in strongest}
        effects = self._add_influences(nodes)
        pairs |= {(node.index, item.index) for node in nodes for item in node.influences}
        if found := self.boxes_3d():
            places = zip(
                kept[found.rows].tolist(),
                found.centres.round(4).tolist(),
                found.sizes.round(4).tolist(),
                strict=True,
            )
            for row, position, size in places:
                nodes[row].position, nodes[row].size = position, size
        spatial = spatial_relations(self.boxes, self.kept, self.view, self.surfaces)
        pairs |= spatial.keys()
        return SceneGraph(
            stamp_ns=frame.stamp_ns or 0,
            frame_id=frame.camera,
            model=self.model,
            size_wh=frame.size_wh,
            nodes=nodes,
            appeared=self.history.appeared if self.history else [],
            lost=self.history.lost if self.history else [],
            edges=self._edges(
                sorted(pair for pair in pairs if pair[0] != pair[1]), effects, spatial
            ),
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

    def _add_influences(self, nodes: list[Node]) -> Effects:
        """Give each node its fit and its largest influences, and return every effect."""
        if self.scene is None or (found := self.scene.scores.influences) is None:
            return {}
        rows = self.scene.scene.rows
        near, effects = rows[found.near], found.effects.astype(float).round(4)
        fit_effects = found.fit_effects.astype(float)
        for row, fit, influences, fit_influences in zip(
            rows.tolist(),
            sigmoid(fit_effects.sum(axis=1)).tolist(),
            _largest(near, effects),
            _largest(near, fit_effects.round(4)),
            strict=True,
        ):
            node = nodes[row]
            node.fit, node.influences, node.fit_influences = fit, influences, fit_influences
            node.out_of_context = (
                fit < OUT_OF_CONTEXT_FIT and node.old_score >= OUT_OF_CONTEXT_SCORE
            )
        pairs = zip(rows.repeat(near.shape[1]).tolist(), near.ravel().tolist(), strict=True)
        return dict(zip(pairs, effects.ravel().tolist(), strict=True))

    def _edges(
        self, pairs: list[tuple[int, int]], effects: Effects, spatial: dict[tuple[int, int], str]
    ) -> list[Edge]:
        corners = self.boxes.raw.upright_xyxy
        sources, targets = np.array(pairs, np.int64).reshape(-1, 2).T
        bits = paired_relations(corners[sources].T, corners[targets].T).T.tolist()
        return [
            Edge(
                *pair,
                [*compress(RELATIONS, holds), *([spatial[pair]] if pair in spatial else [])],
                effects.get(pair, 0.0),
            )
            for pair, holds in zip(pairs, bits, strict=True)
        ]


def _largest(near: np.ndarray, effects: np.ndarray) -> list[list[Influence]]:
    order = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :INFLUENCES]
    rows, values = (np.take_along_axis(table, order, 1).tolist() for table in (near, effects))
    return [
        [Influence(index, effect) for index, effect in zip(*pair, strict=True) if effect]
        for pair in zip(rows, values, strict=True)
    ]
