"""How well published ids follow the labelled tracks: IDF1 and id switches."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import count

import numpy as np

from ctx_perception.core.detections import Detections
from ctx_perception.evaluation.matching import Matching


def identity_figures(
    matching: Matching, detections: Sequence[Detections], streams: Sequence[str]
) -> dict[str, float]:
    """Return IDF1 (Ristani et al., 2016) and id switches; nothing unless both sides have ids.

    A box must have its object's class. One that lies only on a crowd is left out. A box without
    an id, like an object without a track, stands alone. A switch is an object that is found under
    another id than the last time, while no box with that id is on it.
    """
    boxes, objects = matching.boxes, matching.objects
    frames, object_frames = boxes.frames.tolist(), objects.frames.tolist()
    ids = [detections[frame].ids[row] for frame, row in zip(frames, boxes.rows, strict=True)]
    if not any(ids) or not (objects.track_ids[objects.required] >= 0).any():
        return {}

    def ours(box: int) -> Hashable:
        return (streams[frames[box]], ids[box]) if ids[box] else box

    def theirs(row: int) -> Hashable:
        track = int(objects.track_ids[row])
        return (streams[object_frames[row]], track) if track >= 0 else row

    pair_boxes, pair_objects = matching.pairs
    counts = objects.required[pair_objects]
    left_out = len(np.setdiff1d(pair_boxes, pair_boxes[counts]))
    on_object: dict[int, dict[Hashable, None]] = defaultdict(dict)  # the best box's id first
    for box, row in zip(pair_boxes[counts].tolist(), pair_objects[counts].tolist(), strict=True):
        on_object[row][ours(box)] = None

    together: dict[Hashable, Counter[Hashable]] = defaultdict(Counter)
    last: dict[Hashable, Hashable] = {}
    claimed = zip(matching.claims.tolist(), map(ours, range(len(ids))), ids, strict=True)
    claimed_by = {row: key for row, key, has_id in claimed if has_id}
    switches = 0
    for row, found in sorted(on_object.items()):
        together[track := theirs(row)].update(found.keys())
        if row in claimed_by and last.get(track) not in found:
            switches += track in last
            last[track] = claimed_by[row]
    total = int(objects.required.sum()) + len(ids) - left_out
    return {"IDF1": 200 * best_assignment(together) / total, "id switches": switches}


def best_assignment(weights: Mapping[Hashable, Mapping[Hashable, int]]) -> int:
    """Return the largest total weight of a one-to-one pairing of rows with columns.

    The Hungarian method by shortest augmenting paths. It keeps the table sparse: a long recording
    has thousands of ids, each on a few objects.
    """
    # A column of its own lets a row stay unpaired.
    costs = {row: {object(): 0} | {c: -w for c, w in own.items()} for row, own in weights.items()}
    price: dict[Hashable, int] = defaultdict(int)
    row_of: dict[Hashable, Hashable] = {}
    column_of: dict[Hashable, Hashable] = {}
    order = count()  # columns cannot be compared
    for start in costs:
        queue = [(cost - price[c], next(order), c, start) for c, cost in costs[start].items()]
        heapq.heapify(queue)
        reached: dict[Hashable, tuple[int, Hashable]] = {}
        while True:
            distance, _, column, row = heapq.heappop(queue)
            if column in reached:
                continue
            reached[column] = distance, row
            if column not in row_of:
                break
            row = row_of[column]
            base = distance - costs[row][column] + price[column]
            for other, cost in costs[row].items():
                heapq.heappush(queue, (base + cost - price[other], next(order), other, row))
        for other, (its_distance, _) in reached.items():
            price[other] += its_distance - distance
        while column is not None:
            row = row_of[column] = reached[column][1]
            column_of[row], column = column, column_of.get(row)
    return -sum(costs[row][column] for row, column in column_of.items())
