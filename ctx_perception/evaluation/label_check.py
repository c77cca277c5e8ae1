"""Whether the labels can judge the detections, and which classes they judge."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ctx_perception.core.errors import InputError
from ctx_perception.core.labels import canonical
from ctx_perception.evaluation.class_check import check_classes
from ctx_perception.evaluation.collect import Reading
from ctx_perception.evaluation.draft_check import DRAFT_NOTE, is_draft
from ctx_perception.evaluation.evidence import LabelledFrame
from ctx_perception.refiner.class_map import ClassMap


def check_labels(frames: Sequence[LabelledFrame], reading: Reading, source: Path) -> list[str]:
    """Refuse labels that cannot judge these detections. Returns notes on those that barely can."""
    labels, notes = reading.labels, []
    if labels is None:
        return []
    if not frames:
        raise InputError(
            f"{source} and {labels.images.path} share no image. For a bag, label the "
            "images that `ctx-perception frames` exports, and keep their names."
        )
    owners: dict[object, str] = {}
    for frame in frames:
        image = labels.images.find(frame.key)
        first = owners.setdefault(image and image.id, frame.recording)
        if first != frame.recording:
            raise InputError(
                f"{first} and {frame.recording} hold the same labelled frame, which would "
                "count twice. Leave one out, or add --compare if they are versions of one bag."
            )
    if missing := len(labels.truths) - len(owners):
        notes.append(f"{missing} labelled images match no frame and are not scored.")
    if not any((~(f.truth.crowd | f.truth.difficult)).any() for f in frames):
        raise InputError(
            f"{labels.images.path} has no object to find in these frames. Label some, or "
            "leave --labels out to see what refining changes."
        )

    known = set(map(canonical, labels.classes))
    seen = Counter(name for f in frames for name in f.outputs[0].ranked.best_labels.tolist())
    unknown = [name for name, _ in seen.most_common() if canonical(name) not in known]
    if unknown and len(unknown) == len(seen):
        raise InputError(
            f"The detections' classes ({_some(unknown)}) are not among those of "
            f"{labels.images.path} ({_some(labels.classes)}). Use the same names, or say "
            "what numeric ids mean with --class-ids or --label-file."
        )
    raw = [frame.outputs[0].ranked for frame in frames]
    check_classes(raw, [frame.truth for frame in frames], labels, str(source))
    if is_draft([frame.key for frame in frames], raw, labels):
        notes.append(DRAFT_NOTE.format(labels.images.path))
    if unknown:
        notes.append(
            f"{sum(seen[name] for name in unknown)} boxes are of classes that the labels do "
            f"not declare ({_some(unknown)}), and are not scored."
        )
    empty = sum(not len(frame.outputs[0].ranked) for frame in frames)
    if 2 * empty > len(frames):
        notes.append(
            f"{empty} of {len(frames)} labelled frames have no detections; their objects "
            "count as missed."
        )
    sizes = {image.size_wh for image in labels.images.images} - {None, reading.size_wh}
    if reading.size_wh and sizes:
        notes.append(
            "The labelled images are not of the size given for the boxes, and boxes are scored "
            "in their own pixels. Unless the detector only pads its input, label that input."
        )
    return notes


def judged_classes(reading: Reading) -> tuple[str, ...] | None:
    """The labelled classes, narrowed by the class filter if there is one."""
    if reading.labels is None:
        return None
    wanted = set(map(canonical, map(ClassMap((), reading.settings).name, reading.settings.classes)))
    classes = tuple(c for c in reading.labels.classes if not wanted or canonical(c) in wanted)
    if wanted and not classes:
        raise InputError(
            f"--classes names none of the labelled classes ({_some(reading.labels.classes)})."
        )
    return classes


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:4]) + (", ..." if len(names) > 4 else "")
