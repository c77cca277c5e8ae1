"""Labelled frames in the form that training reads."""

from dataclasses import dataclass, replace

import numpy as np

from ctx_perception.core import geometry
from ctx_perception.core.frames import Frame, GroundTruth
from ctx_perception.core.scene import Scene
from ctx_perception.models.backbone import Backbone
from ctx_perception.models.embeddings import Embeddings
from ctx_perception.refiner.boxes import Boxes
from ctx_perception.refiner.checks import with_usable_size
from ctx_perception.refiner.class_map import ClassMap
from ctx_perception.refiner.scene_stage import scene_of
from ctx_perception.training import targets


@dataclass(frozen=True)
class ImageFeatures:
    """What an example's image shows.

    Attributes:
        embeddings: Of the scene's boxes.
        samples, sample_classes: Box features that teach Appearance; -1 is background.
    """

    embeddings: Embeddings
    samples: np.ndarray
    sample_classes: np.ndarray


@dataclass(frozen=True)
class Example:
    """Attributes:
    hits: (N, H, 10), as targets.hits gives them.
    appearance_features: (N, H, APPEARANCE_FEATURES) from an Appearance fitted on other images.
    """

    frame: Frame
    scene: Scene
    truth: GroundTruth
    truth_classes: np.ndarray
    hits: np.ndarray
    image_features: ImageFeatures | None = None
    appearance_features: np.ndarray | None = None


def example_of(frame: Frame, truth: GroundTruth, classes: ClassMap) -> Example:
    frame = with_usable_size(frame, [])
    scene = scene_of(Boxes.of(frame.detections, classes), classes, frame.size_wh)
    truth_classes = classes.of_model(classes.indices(truth.labels))
    return Example(frame, scene, truth, truth_classes, targets.hits(scene, truth, truth_classes))


def with_image(
    example: Example, rgb: np.ndarray, backbone: Backbone, rng: np.random.Generator
) -> Example:
    """Add the image's features. Its labelled objects and some of its boxes become samples."""
    scene, truth = example.scene, example.truth
    size_wh = scene.size_wh or (rgb.shape[1], rgb.shape[0])
    boxes = np.concatenate([scene.boxes_xyxy, truth.boxes_xyxy])
    embeddings = Embeddings.of(boxes, size_wh, *backbone.features(rgb))
    embeddings = replace(embeddings, inside=embeddings.inside.astype(np.float16))

    # The last column stands for background, which every box overlaps by 0.35.
    overlap = np.full((len(scene), len(truth.labels) + 1), 0.35)
    overlap[:, :-1] = geometry.iou(scene.boxes_xyxy, truth.boxes_xyxy) * ~truth.crowd
    shown = np.append(example.truth_classes, -1)[overlap.argmax(axis=1)]
    chance = np.where(shown < 0, 0.25, 0.6 * (overlap.max(axis=1) >= 0.5))
    drawn = (rng.random(len(scene)) < chance) & ~np.isnan(example.hits[:, 0, 0])
    taught = np.concatenate([drawn, ~truth.crowd])
    sample_classes = np.concatenate([shown, example.truth_classes])[taught]
    image_features = ImageFeatures(
        embeddings[: len(scene)], embeddings.inside[taught], sample_classes
    )
    frame, scene = replace(example.frame, size_wh=size_wh), replace(scene, size_wh=size_wh)
    return replace(example, frame=frame, scene=scene, image_features=image_features)
