"""From labelled frames to a model file, with its held-out figures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from ctx_perception.core import limits
from ctx_perception.core.errors import InputError
from ctx_perception.core.frames import LabelledSet
from ctx_perception.core.progress import Progress, silent
from ctx_perception.models.backbone import Backbone
from ctx_perception.models.info import ModelInfo
from ctx_perception.models.model import Model
from ctx_perception.refiner.class_map import ClassMap
from ctx_perception.refiner.settings import RefinerSettings
from ctx_perception.training import export, folds, held_out, image_context
from ctx_perception.training.calibration import Calibration
from ctx_perception.training.examples import Example, example_of
from ctx_perception.training.fitting import TrainConfig, fit
from ctx_perception.training.knowledge import starting_network
from ctx_perception.training.pair import fit_pair

MIN_OBJECTS = 30


@dataclass(frozen=True)
class Trained:
    """Attributes:
    content, info: The model file, and what it says of itself.
    helps: It beat raw on held-out frames. If not, the model leaves scores and labels alone.
    """

    content: bytes
    info: ModelInfo
    held_out: held_out.Comparison
    helps: bool


def train(
    data: LabelledSet,
    about: ModelInfo,
    settings: RefinerSettings | None = None,
    *,
    seed: int = 0,
    progress: Progress = silent,
) -> Trained:
    """Cross-validate, then fit on every frame. `about` names the classes and any backbone."""
    settings = settings or RefinerSettings()
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    if settings.protected_classes is not None:
        names = map(ClassMap((), settings).name, settings.protected_classes)
        about = replace(about, protected_classes=tuple(names))
    classes = ClassMap(about.classes, settings, about.protected_classes)
    protected = classes.protected  # of the model's classes alone: the map will learn of others
    examples = read_examples(data, about.classes, classes)
    splits = folds.split(data.frames, rng)
    appearances: Sequence[image_context.Appearance | None] = [None] * (len(splits) + 1)
    if about.backbone:
        frames = progress(data.frames, "Reading images")
        examples = image_context.read_images(examples, frames, Backbone(about.backbone), rng)
        examples, appearances = image_context.cross_fit(examples, splits, len(about.classes))
        about = replace(about, backbone_depth=image_context.depth_of(examples))

    start, config = starting_network(about.classes, examples, rng), TrainConfig()
    jobs = [[examples[index] for index in split.fitted] for split in splits] + [examples]
    ticks = progress(range(sum(config.steps(len(job)) for job in jobs)), "Training")

    def fitted(job: int) -> tuple[bytes, ModelInfo]:
        network = fit(start, jobs[job], protected, config, rng, lambda: next(ticks, None))
        graph = export.context_graph(network, appearances[job])
        if not any(item.frame.opinions for item in jobs[job]):
            return graph, about
        refiner = held_out.still_refiner(
            Model(export.with_info(graph, about), "pair"), jobs[job], settings
        )
        return graph, replace(about, opinion_weights=fit_pair(refiner, jobs[job]))

    trials = []
    for job, split in enumerate(splits):
        if jobs[job] and len(split.tested):
            model = Model(export.with_info(*fitted(job)), "held-out")
            trials.append(held_out.try_out(model, [examples[i] for i in split.tested], settings))
    results = [trial.comparison() for trial in trials]
    objects = sum(len(example.truth_classes) for example in examples)
    helps = objects >= MIN_OBJECTS and held_out.beats_raw(results)
    if helps:
        final, about = fitted(-1)
        about = held_out.with_thresholds(about, trials)
    else:
        start.trust.zero_()
        start.calibration = Calibration(len(about.classes))
        final, about = export.context_graph(start), replace(about, backbone="", min_score=0.0)
    for _ in ticks:  # closes the bar
        pass
    figures = held_out.mean_of(results)
    stored = {
        side: {name: value if math.isfinite(value) else None for name, value in values.items()}
        for side, values in figures.items()
    }
    about = replace(about, held_out=stored)
    return Trained(export.with_info(final, about), about, figures, helps)


def read_examples(data: LabelledSet, names: Sequence[str], classes: ClassMap) -> list[Example]:
    """Raise InputError unless the detections and the labels belong together."""
    if len(names) > limits.MAX_CLASSES:
        raise InputError(
            f"The labels list {len(names)} classes; the limit is {limits.MAX_CLASSES}. "
            "Keep only those that the detector has."
        )
    examples = [example_of(*pair, classes) for pair in zip(data.frames, data.truths, strict=True)]
    objects = sum(len(example.truth_classes) for example in examples)
    if not objects:
        raise InputError("The labels have no objects on these frames. Label some, and try again.")
    if not any(len(example.scene) for example in examples):
        seen = sorted({label for frame in data.frames for label in frame.detections.labels[:, 0]})
        raise InputError(
            f"No detection has a class of the labels. The detections have {seen[:5]}, and the "
            f"labels {list(names[:5])}. Use the same names; for numbers, set --class-ids or "
            "--label-file."
        )
    found = sum(int(np.nansum(example.hits[..., 0])) for example in examples)
    if objects >= MIN_OBJECTS and found < 0.01 * objects:
        raise InputError(
            f"The detections find only {found} of {objects} labelled objects. Check that both "
            "files are of the same images, with the same classes, and that boxes are in pixels."
        )
    return examples
