"""Small labelled scenes for the tests of metrics and studies."""

import contextlib
import io
import json
from dataclasses import replace

import numpy as np

from ctx_perception.core.detections import Detections
from ctx_perception.core.frames import GroundTruth

NAMES = ("cat", "dog", "cup")


def square(x, y=0.0, side=50.0):
    return [x, y, x + side, y + side]


def boxes(*rows):
    """Detections from (box, label, score) rows."""
    return Detections(*zip(*rows, strict=True)) if rows else Detections.empty()


def truth(*rows, **columns):
    """GroundTruth from (box, label) rows; keywords replace its other columns."""
    plain = GroundTruth.plain([box for box, _ in rows], [label for _, label in rows])
    return replace(plain, **{name: np.array(values) for name, values in columns.items()})


def random_scenes(seed, frames=12):
    """Crowded frames on a coarse grid, so that scores and overlaps often tie."""
    random = np.random.default_rng(seed)
    detections, truths = [], []
    for _ in range(frames):
        corners = random.integers(0, 6, (random.integers(0, 7), 2)) * 8.0
        sides = random.choice([16, 32, 40, 96, 104], (len(corners), 1))
        objects = np.hstack([corners, corners + sides])
        labels = random.choice(NAMES, len(objects)).astype(object)
        truths.append(
            replace(GroundTruth.plain(objects, labels), crowd=random.random(len(objects)) < 0.2)
        )
        copied = np.repeat(np.arange(len(objects)), random.integers(0, 4, len(objects)))
        guessed = np.where(random.random(len(copied)) < 0.8, labels[copied], "dog")
        moved = objects[copied] + random.integers(-1, 2, (len(copied), 4)) * 4
        detections.append(Detections(moved, guessed, random.integers(1, 20, len(copied)) / 20))
    return detections, truths


def as_coco(detections, truths, names=NAMES, first_id=1):
    """Return COCO labels and result rows."""

    def row(frame, box, label):
        x, y, right, bottom = map(float, box)
        bbox = [x, y, right - x, bottom - y]
        return {"image_id": frame + 1, "category_id": names.index(label) + 1, "bbox": bbox}

    annotations = [
        {**row(frame, box, label), "area": float(area), "iscrowd": int(crowd)}
        | ({"track_id": int(track)} if track >= 0 else {})
        for frame, t in enumerate(truths)
        for box, label, area, crowd, track in zip(
            t.boxes_xyxy, t.labels, t.areas, t.crowd, t.track_ids, strict=True
        )
    ]
    labels = {
        "images": [
            {"id": frame + 1, "file_name": f"{frame + 1}.png", "width": 640, "height": 480}
            for frame in range(len(truths))
        ],
        "categories": [{"id": index + 1, "name": name} for index, name in enumerate(names)],
        "annotations": [{**a, "id": index} for index, a in enumerate(annotations, first_id)],
    }
    results = [
        {**row(frame, box, label), "score": float(score)}
        for frame, d in enumerate(detections)
        for box, label, score in zip(d.boxes_xyxy, d.best_labels, d.best_scores, strict=True)
    ]
    return labels, results


def write_coco(folder, stem, labels, results):
    """Return the paths of the results and of the labels."""
    paths = folder / f"{stem}.json", folder / f"{stem}_labels.json"
    for path, content in zip(paths, (results, labels), strict=True):
        path.write_text(json.dumps(content))
    return paths


def pycocotools_figures(labels, results):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    with contextlib.redirect_stdout(io.StringIO()):
        reference = COCO()
        reference.dataset = {"info": {}, **labels}
        reference.createIndex()
        run = COCOeval(reference, reference.loadRes(results), "bbox")
        run.evaluate()
        run.accumulate()
        run.summarize()
    names = ("AP", "AP50", "AP75", "AP small", "AP medium", "AP large")
    return {n: 100 * v if v >= 0 else np.nan for n, v in zip(names, run.stats, strict=False)}


def riders(seed, frames=120):
    """Scenes where only context tells a right box from a wrong one.

    Each has a horse and a person. The person is real if above the horse and false if below it,
    and scores the same either way.
    """
    random = np.random.default_rng(seed)
    detections, truths = [], []
    for frame in range(frames):
        x, real = float(random.integers(0, 500)), frame % 2 == 0
        horse, person = (
            (square(x, 200, 100), "horse"),
            (square(x, 90 if real else 310, 100), "person"),
        )
        detections.append(boxes((*horse, 0.95), (*person, round(random.uniform(0.7, 0.9), 4))))
        truths.append(truth(horse, person) if real else truth(horse))
    return detections, truths
