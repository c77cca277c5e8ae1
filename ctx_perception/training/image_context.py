"""Image context for training: read the images, and judge each by a model that never saw it."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import torch

from ctx_perception.core.errors import InputError
from ctx_perception.core.frames import Frame
from ctx_perception.models.backbone import Backbone
from ctx_perception.training.appearance import APPEARANCE_FEATURES, Appearance, fit_appearance
from ctx_perception.training.examples import Example, with_image
from ctx_perception.training.folds import Fold

_log = logging.getLogger(__name__)


def read_images(
    examples: Sequence[Example],
    frames: Iterable[Frame],
    backbone: Backbone,
    rng: np.random.Generator,
) -> list[Example]:
    """A frame whose image is missing or damaged stays, as an example of boxes alone."""
    read, problem = [], "The frames have no images."
    for frame, example in zip(frames, examples, strict=True):
        try:
            if frame.load_image:
                example = with_image(example, frame.load_image(), backbone, rng)
        except InputError as error:
            problem = str(error)
        read.append(example)
    missing = sum(example.image_features is None for example in read)
    if missing == len(read):
        raise InputError(
            f"No image could be read. {problem} Give --image-dir the folder that the labels' "
            "file names start from."
        )
    if missing:
        _log.warning(
            "%d of %d frames have no image, and teach from boxes alone.", missing, len(read)
        )
    return read


def depth_of(examples: Sequence[Example]) -> int:
    return next(
        len(example.image_features.embeddings.scene)
        for example in examples
        if example.image_features
    )


def cross_fit(
    examples: Sequence[Example], folds: Sequence[Fold], class_count: int
) -> tuple[list[Example], list[Appearance]]:
    """Return the examples with their opinions, and an Appearance for each fold and then for all."""
    depth = depth_of(examples)
    groups = [[examples[index] for index in fold.fitted] for fold in folds] + [list(examples)]
    appearances = [_fit(group, class_count, depth) for group in groups]
    judged = list(examples)
    for fold, appearance in zip(folds, appearances, strict=False):
        for index in fold.tested:
            judged[index] = _with_appearance(examples[index], appearance)
    return judged, appearances


def _fit(examples: Sequence[Example], class_count: int, depth: int) -> Appearance:
    image_features = [
        (item.image_features, item.truth_classes) for item in examples if item.image_features
    ]
    if not image_features:
        return Appearance(class_count, depth).eval()
    present = np.zeros((len(image_features), class_count + 1))
    for row, (_, classes) in enumerate(image_features):
        present[row, classes] = 1
    return fit_appearance(
        np.concatenate([image.samples for image, _ in image_features]),
        np.concatenate([image.sample_classes for image, _ in image_features]) % (class_count + 1),
        np.stack([image.embeddings.scene for image, _ in image_features]),
        present[:, :-1],
    )


@torch.no_grad()
def _with_appearance(example: Example, appearance: Appearance) -> Example:
    if example.image_features is None:
        return example
    embeddings, classes = example.image_features.embeddings, example.scene.classes
    box = np.repeat(np.arange(len(classes)), classes.shape[1])
    arrays = (
        embeddings.inside.astype(np.float32),
        embeddings.contrasts,
        embeddings.scene,
        box,
        classes.ravel().clip(0),
    )
    appearance_features = appearance(*map(torch.from_numpy, arrays)).numpy()
    return replace(
        example,
        appearance_features=appearance_features.reshape(*classes.shape, APPEARANCE_FEATURES),
    )
