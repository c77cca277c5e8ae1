"""The refiner: one frame's detections in, better scores and labels out."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ctx_perception.core.detections import Detections
from ctx_perception.core.errors import InputError
from ctx_perception.core.frames import Frame
from ctx_perception.core.notes import Note, NoteKind
from ctx_perception.core.object_map import ObjectMap
from ctx_perception.core.opinion import Opinion
from ctx_perception.core.scene import Scene
from ctx_perception.core.view import View
from ctx_perception.models.backbone import Backbone
from ctx_perception.models.embeddings import Embeddings
from ctx_perception.models.model import Model
from ctx_perception.models.opinion_weights import OpinionWeights
from ctx_perception.refiner import arguments, checks, selection
from ctx_perception.refiner.box_pixels import BoxPixels
from ctx_perception.refiner.boxes import Boxes, Stage
from ctx_perception.refiner.class_map import ClassMap
from ctx_perception.refiner.explanation import Explanation
from ctx_perception.refiner.geometry_stage import locate, rescore_by_size
from ctx_perception.refiner.history_stage import coasted_boxes, object_map, with_history
from ctx_perception.refiner.opinion_stage import OpinionCandidates, rescore_by_opinion
from ctx_perception.refiner.refinement import Refinement
from ctx_perception.refiner.scene_stage import SceneResult, rescore_by_scene
from ctx_perception.refiner.score_scale import ScoreScale
from ctx_perception.refiner.second_detector import SecondDetector
from ctx_perception.refiner.settings import RefinerSettings
from ctx_perception.tracking.history import History
from ctx_perception.tracking.opinions import Votes
from ctx_perception.tracking.sightings import Observations
from ctx_perception.tracking.surfaces import Surfaces
from ctx_perception.tracking.tracker import FIRST_ID, Tracker, TrackerSettings

log = logging.getLogger(__name__)
_CLEAR_TRACKS = (
    "model",
    "memory",
    "iterations",
    "class_ids",
    "label_file",
    "protected_classes",
    "second_class_ids",
    "second_label_file",
)


class Refiner:
    """Rescores and relabels detections by their scene and, in a stream, by their history.

        refiner = Refiner(model="detr_resnet50", min_score=0.5)
        better = refiner.refine(detections, size_wh=(640, 480)).detections

    Keywords are the fields of RefinerSettings. One refiner serves one thread at a time.

    Args:
        loaded: A model that is already open, in place of the one that `model` names.
        first_id: The first tracking id to give out.
        embeddings: Gives a frame's image features, in place of the model's backbone.
    """

    def __init__(
        self,
        settings: RefinerSettings | None = None,
        *,
        loaded: Model | None = None,
        first_id: int = FIRST_ID,
        embeddings: Callable[[Frame], Embeddings | None] | None = None,
        **changes: Any,
    ) -> None:
        self.settings = replace(settings or RefinerSettings(), **changes)
        self.model = loaded or Model.load(self.settings.model)
        self._classes = _class_map(self.model, self.settings)
        self._tracker, self._scale, self._pixels = Tracker(first_id), ScoreScale(), BoxPixels()
        self._second, self._embeddings = SecondDetector(self.settings), embeddings
        self._logged: set[NoteKind] = set()
        self._backbone: Backbone | None = None

    def configure(self, settings: RefinerSettings) -> None:
        """Take new settings. If they or their model cannot be used, the old ones stay."""
        model = self.model if settings.model == self.settings.model else Model.load(settings.model)
        classes, second = _class_map(model, settings), SecondDetector(settings)
        if model is not self.model:
            name = model.info.backbone
            self._backbone = Backbone(name) if name else None
        if any(getattr(settings, name) != getattr(self.settings, name) for name in _CLEAR_TRACKS):
            self._tracker.clear()
            self._second = second
        else:
            classes.take_over(self._classes)
        self.settings, self.model, self._classes = settings, model, classes

    def reset(self) -> None:
        """Forget every stream's history, and the map."""
        self._tracker.clear()
        self._pixels = BoxPixels()

    @property
    def backbone(self) -> Backbone | None:
        """The model's image backbone, if it has one. Refining boxes alone never loads it."""
        if self._backbone is None and self.model.info.backbone:
            self._backbone = Backbone(self.model.info.backbone)
        return self._backbone

    @property
    def min_score(self) -> float:
        """The score under which a box is removed: the setting, or else the model's own."""
        given = self.settings.min_score
        return self.model.info.min_score * self._scale.value if given is None else given

    @property
    def protected_classes(self) -> tuple[str, ...]:
        """The setting, or else the model's own."""
        return _protected(self.model, self.settings)

    @property
    def needs_image(self) -> bool:
        """The model does better when it is given each frame's image."""
        return bool(self.model.info.backbone) and self.settings.iterations > 0

    def class_name(self, label: str) -> str:
        """Return the class name that a `class_id` stands for under these settings."""
        return self._classes.name(label)

    def warm_up(self) -> None:
        """Pay for the first run now, so that the first frame does not."""
        label = self.model.info.classes[0]
        found = Detections([[0, 0, 8, 8], [4, 4, 16, 16]], [label] * 2, [0.9, 0.8])
        Refiner(loaded=self.model).refine(found, (16, 16), stamp_ns=0)
        if self.backbone:
            self.backbone.warm_up()

    def refine(
        self,
        detections: Detections,
        size_wh: tuple[int, int] | None = None,
        *,
        stamp_ns: int | None = None,
        camera: str = "",
        image: np.ndarray | None = None,
        intrinsics: Sequence[float] | None = None,
        depth: np.ndarray | None = None,
        pose: np.ndarray | None = None,
        second_opinion: Detections | Opinion | None = None,
    ) -> Refinement:
        """Refine one frame, and log each kind of note once.

        Args:
            size_wh: The image's size. Without it or an image, only relative geometry counts.
            stamp_ns: The frame's time. None makes it a still, which has no history.
            camera: Names the stream.
            image: (H, W, 3) uint8 RGB, read only by a model with image context.
            intrinsics: `fx, fy, cx, cy`, in the pixels of `size_wh`. Depth and poses need them.
            depth: (H, W) uint16 millimetres or float metres, registered to the image.
            pose: (4, 4), from the camera's optical frame to a world whose z points up.
            second_opinion: Another detector's boxes in this image, or an Opinion of an earlier one.
        """
        frame = arguments.frame_of(
            detections, size_wh, stamp_ns, camera, image, intrinsics, depth, pose, second_opinion
        )
        result = self.refine_frame(frame)
        for note in result.notes:
            if note.kind not in self._logged:
                self._logged.add(note.kind)
                log.warning("%s", note)
        return result

    def refine_frame(self, frame: Frame) -> Refinement:
        """Refine a frame. An input that cannot be used is noted and done without."""
        boxes = Boxes.of(frame.detections, self._classes)
        if not self.settings.iterations:
            return self._untouched(frame, boxes)
        notes = list(checks.notes_on_boxes(boxes, self._classes, self.settings))
        frame = checks.with_usable_size(self._with_image(frame, notes), notes)
        view = checks.view_of(frame, self._pixels, notes)

        boxes, scene = self._rescore_by_scene(frame, boxes, notes)
        surfaces = locate(boxes, view)
        boxes = rescore_by_size(boxes, surfaces, self._classes)
        votes = self._second.hear(frame, boxes, self._tracker, self._classes, notes)
        history = self._track(frame, boxes, view, surfaces, votes, notes)
        boxes = with_history(boxes, history, self._classes)
        opinion = OpinionCandidates.of(boxes, votes) if votes else None
        boxes = self._weigh_opinions(boxes, opinion, history)
        kept, coasted = self._select(boxes, history)

        known = self._classes.of_model(boxes.classes[:, 0]) >= 0
        explanation = Explanation(
            self.model.name, frame, boxes, kept, scene, coasted, history, view, surfaces, opinion
        )
        return Refinement(
            *selection.published(boxes, kept, known, coasted), tuple(notes), explanation
        )

    def object_map(self) -> ObjectMap:
        """Return the objects that depth and poses have placed so far, under the class filter."""
        return object_map(self._tracker, self._classes, bool(self.settings.classes))

    def _with_image(self, frame: Frame, notes: list[Note]) -> Frame:
        """Load the image once, if the model reads it. It also gives a missing size."""
        if not self.needs_image or not frame.load_image or self._embeddings:
            return frame
        try:
            image = frame.load_image()
        except InputError as error:
            notes.append(NoteKind.IMAGE_UNUSABLE.note(reason=error))
            return replace(frame, load_image=None)
        size_wh = frame.size_wh or (image.shape[1], image.shape[0])
        return replace(frame, size_wh=size_wh, load_image=partial(np.asarray, image))

    def _rescore_by_scene(
        self, frame: Frame, boxes: Boxes, notes: list[Note]
    ) -> tuple[Boxes, SceneResult | None]:
        embed = partial(self._embed, frame, notes)
        return rescore_by_scene(
            boxes, frame.size_wh, self.model, self._classes, self.settings, embed
        )

    def _embed(self, frame: Frame, notes: list[Note], scene: Scene) -> Embeddings | None:
        if self._embeddings:
            return self._embeddings(frame)
        if not (frame.load_image and scene.size_wh and self.backbone):
            return None
        grid, whole = self.backbone.features(frame.load_image())
        if not (np.isfinite(grid).all() and np.isfinite(whole).all()):
            notes.append(
                NoteKind.IMAGE_UNUSABLE.note(reason="The image's features are not numbers.")
            )
            return None
        return Embeddings.of(scene.boxes_xyxy, scene.size_wh, grid, whole)

    def _weigh_opinions(
        self, boxes: Boxes, opinion: OpinionCandidates | None, history: History | None
    ) -> Boxes:
        """An opinion of this very frame says more about its boxes than the earlier ones do."""
        if opinion is None:
            if history is None or history.with_opinions is None:
                return boxes
            return boxes.with_best_scores(Stage.SECOND_OPINION, history.with_opinions)
        fitted = self.model.info.opinion_weights
        weights, trust = (fitted, 1.0) if fitted else (OpinionWeights(), self._second.trust)
        return rescore_by_opinion(
            boxes, opinion, weights, trust, self._classes, self.settings.relabel
        )

    def _track(
        self,
        frame: Frame,
        boxes: Boxes,
        view: View | None,
        surfaces: Surfaces | None,
        votes: Votes | None,
        notes: list[Note],
    ) -> History | None:
        """Give the frame to the tracker."""
        settings = self.settings
        if self.model.info.any_detector:
            self._scale.update(boxes.raw.boxes_xyxy, boxes.after[Stage.DETECTOR])
        if not settings.memory or frame.stamp_ns is None:
            return None
        seen = Observations(
            boxes.raw,
            boxes.classes,
            boxes.scores,
            boxes.after[Stage.DETECTOR],
            self._classes.protected,
            frame.stamp_ns,
            frame.camera,
            frame.size_wh,
            frame.world,
            view,
            surfaces,
        )
        history = self._tracker.update(
            seen,
            TrackerSettings(
                settings.max_age,
                settings.coast,
                settings.relabel,
                self._scale.value,
                self._second.trust_by_class(self._classes),
            ),
        )
        if votes:  # for the frames to come
            self._tracker.attach(frame.camera, frame.stamp_ns, votes)
        if history.pose_jumped:
            notes.append(NoteKind.POSE_JUMPED.note())
        return history

    def _select(
        self, boxes: Boxes, history: History | None
    ) -> tuple[np.ndarray, Detections | None]:
        """Return which boxes to publish, and the coasted ones to add."""
        guaranteed = None
        if self.settings.min_score is None:
            guaranteed = self.model.info.detector_threshold * self._scale.value
        kept = selection.select(boxes, self._classes, self.min_score, guaranteed)
        coasted = coasted_boxes(history, self._classes, self.min_score)
        if self.settings.classes:
            kept &= self._classes.published(boxes.labels[:, 0])
            coasted = coasted and coasted[self._classes.published(coasted.labels[:, 0])]
        return kept, coasted

    def _untouched(self, frame: Frame, boxes: Boxes) -> Refinement:
        raw, everyone = frame.detections, np.ones(len(boxes), bool)
        columns = np.broadcast_to(np.arange(raw.scores.shape[1]), raw.scores.shape)
        explanation = Explanation(self.model.name, frame, boxes, everyone)
        return Refinement(raw, np.arange(len(raw)), columns, (), explanation)


def _protected(model: Model, settings: RefinerSettings) -> tuple[str, ...]:
    given = settings.protected_classes
    return model.info.protected_classes if given is None else given


def _class_map(model: Model, settings: RefinerSettings) -> ClassMap:
    return ClassMap(model.info.classes, settings, _protected(model, settings))
