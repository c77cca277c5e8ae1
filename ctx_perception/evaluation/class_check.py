"""Noticing that detections and labels number their classes differently."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from ctx_perception.core.detections import Detections
from ctx_perception.core.errors import InputError
from ctx_perception.core.frames import GroundTruth
from ctx_perception.core.geometry import iou
from ctx_perception.core.labels import canonical
from ctx_perception.evaluation.draft_check import DRAFT_NOTE, is_draft
from ctx_perception.formats.class_names import Numbering
from ctx_perception.formats.extras import Extras
from ctx_perception.formats.image_list import Id
from ctx_perception.formats.labels import Labels, read_labels
from ctx_perception.formats.sources import LabelledRecording, read_labelled
from ctx_perception.refiner.class_map import ClassMap
from ctx_perception.refiner.settings import RefinerSettings

log = logging.getLogger(__name__)
_FIT_IOU = 0.5
_MOST_FRAMES = 1000  # a sample is enough
_MOST_BOXES = 300  # of a frame
_FEWEST_OBJECTS = 4
# A class is displaced if its objects are found under one other name this often, and under their
# own this seldom.
_OTHER_NAME_FRACTION, _OWN_NAME_FRACTION = 0.6, 0.1


def read_checked(
    detections: Path,
    labels: Path,
    settings: RefinerSettings | None = None,
    *,
    image_dir: Path | None = None,
    topic: str | None = None,
    extras: Extras | None = None,
) -> LabelledRecording:
    """Return the frames that have labels, once their classes are known to agree with those."""
    settings = settings or RefinerSettings()
    name_of = ClassMap((), settings).name
    known = read_labels(labels, detections=detections, image_dir=image_dir, class_name=name_of)
    numbered = Numbering.of(settings.class_ids, settings.label_file)
    extras = extras and extras.numbered_by(settings.second_class_ids, settings.second_label_file)
    data = read_labelled(
        detections, known, image_dir=image_dir, topic=topic, numbered=numbered, extras=extras
    )
    boxes = [frame.detections for frame in data.frames]
    check_classes(boxes, data.truths, known, str(detections), name_of)
    if is_draft([frame.key for frame in data.frames], boxes, known, name_of):
        log.warning(DRAFT_NOTE.format(labels))
    return data


def check_classes(
    detections: Sequence[Detections],
    truths: Sequence[GroundTruth],
    labels: Labels,
    source: str,
    name_of: Callable[[str], str] = str,
) -> None:
    """Raise InputError if the boxes fit the objects, but most classes come under another name."""
    found_as, ever_right = _names_found(detections, truths, name_of)
    declared = set(map(canonical, labels.classes))
    displaced = {}
    for name, counts in found_as.items():
        [(other, count)] = counts.most_common(1)
        own = sum(n for found, n in counts.items() if canonical(found) == canonical(name))
        is_displaced = (
            count >= _OTHER_NAME_FRACTION * counts.total()
            and own <= _OWN_NAME_FRACTION * counts.total()
        )
        # A detector that lacks a class calls it something else, which is no fault of numbering.
        by_number = canonical(other) in declared or other.removeprefix("category ").isdecimal()
        if is_displaced and (by_number or not ever_right):
            displaced[name] = other
    if (
        2 * len(displaced) <= len(found_as)
        or (len(displaced) == 1 and ever_right)
        or sum(found_as[name].total() for name in displaced) < _FEWEST_OBJECTS
    ):
        return
    commonest = sorted(displaced, key=lambda name: -found_as[name].total())[:3]
    examples = ", ".join(f"{name!r} is found as {displaced[name]!r}" for name in commonest)
    raise InputError(
        f"The boxes of {source} fit the objects of {labels.images.path}, but their classes do "
        f"not: {examples}. {_cause(displaced, labels.images.names)} Make the two agree, or say "
        "what the detector's numbers mean with --class-ids or --label-file."
    )


def _names_found(
    detections: Sequence[Detections], truths: Sequence[GroundTruth], name_of: Callable[[str], str]
) -> tuple[dict[str, Counter[str]], bool]:
    """For each labelled class, count the classes of the best box on each of its objects.

    Also returns whether any box on an object, however faint, has the object's class.
    """
    found_as: dict[str, Counter[str]] = defaultdict(Counter)
    ever_right = False
    step = len(truths) // _MOST_FRAMES + 1
    for frame, truth in zip(detections[::step], truths[::step], strict=True):
        boxes = frame[np.argsort(-frame.best_scores, kind="stable")[:_MOST_BOXES]]
        fits, names = iou(truth.boxes_xyxy, boxes.boxes_xyxy) >= _FIT_IOU, boxes.best_labels
        for row in np.flatnonzero(fits.any(axis=1) & ~truth.crowd):
            name, on_object = truth.labels[row], list(map(name_of, names[fits[row]]))
            found_as[name][on_object[0]] += 1
            ever_right = ever_right or canonical(name) in map(canonical, on_object)
    return found_as, ever_right


def _cause(displaced: Mapping[str, str], names: Mapping[Id, str]) -> str:
    ids = {name: key for key, name in names.items() if isinstance(key, int)}
    for other in displaced.values():
        if (digits := other.removeprefix("category ")).isdecimal():
            ids.setdefault(other, int(digits))
    shifts = Counter(ids[b] - ids[a] for a, b in displaced.items() if a in ids and b in ids)
    for shift, count in shifts.most_common(1):
        if shift and count >= 0.9 * len(displaced):
            side = "higher" if shift > 0 else "lower"
            return f"The detections' category ids are {abs(shift)} {side} than the labels'."
    return "The two seem to number or name their classes differently."
