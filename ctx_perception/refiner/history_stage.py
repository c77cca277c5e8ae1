"""The stage that gives boxes the scores, labels and ids of their tracks."""

from dataclasses import replace

import numpy as np

from ctx_perception.core.detections import Detections
from ctx_perception.core.object_map import MappedObject, ObjectMap
from ctx_perception.refiner.boxes import Boxes, Stage
from ctx_perception.refiner.class_map import ClassMap
from ctx_perception.tracking.history import History
from ctx_perception.tracking.mapping import mapped
from ctx_perception.tracking.tracker import Tracker


def with_history(boxes: Boxes, history: History | None, class_map: ClassMap) -> Boxes:
    if history is None:
        return boxes
    boxes = replace(boxes, ids=history.ids).with_classes(history.classes, class_map)
    return boxes.with_best_scores(Stage.HISTORY, history.scores)


def coasted_boxes(
    history: History | None, class_map: ClassMap, min_score: float
) -> Detections | None:
    if history is None or (found := history.coasted) is None:
        return None
    rows = np.flatnonzero((found.scores >= min_score) & (found.classes >= 0))
    labels = [class_map.label(index) for index in found.classes[rows].tolist()]
    return Detections(found.boxes_xyxy[rows], labels, found.scores[rows], found.ids[rows])


def object_map(tracker: Tracker, class_map: ClassMap, filtered: bool) -> ObjectMap:
    found, tracks = mapped(tracker.store), tracker.store.tracks
    labels = [class_map.label(index) for index in tracks.label[found.rows].tolist()]
    shown = class_map.published(labels) if filtered else np.ones(len(labels), bool)
    names = zip(tracker.ids_of(found.rows), shown.tolist(), strict=True)
    ids = [*(name if wanted else None for name, wanted in names), None]  # -1 is no object
    bodies = found.bodies
    numbers = tracks.score[found.rows], bodies.centres, bodies.sizes, bodies.yaws
    rows = zip(
        ids,
        labels,
        *(x.astype(float).round(4).tolist() for x in numbers),
        found.on.tolist(),
        found.inside.tolist(),
        strict=False,
    )
    objects = [
        MappedObject(name, label, score, tuple(centre), tuple(size), yaw, ids[on], ids[inside])
        for name, label, score, centre, size, yaw, on, inside in rows
        if name
    ]
    return ObjectMap(frame_id=tracker.world, objects=objects)
