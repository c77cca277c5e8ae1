"""The stage that rescores and relabels boxes by the other boxes of their frame."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ctx_perception.core.errors import ModelError
from ctx_perception.core.scene import Scene
from ctx_perception.models.embeddings import Embeddings
from ctx_perception.models.model import Model
from ctx_perception.refiner.boxes import Boxes, Stage
from ctx_perception.refiner.class_map import ClassMap
from ctx_perception.refiner.context_loop import score_in_context
from ctx_perception.refiner.paper_loop import score_as_paper
from ctx_perception.refiner.scene_scores import SceneScores
from ctx_perception.refiner.settings import RefinerSettings


@dataclass(frozen=True)
class SceneResult:
    scene: Scene
    scores: SceneScores


def scene_of(boxes: Boxes, class_map: ClassMap, size_wh: tuple[int, int] | None) -> Scene:
    return Scene.of(boxes.raw, class_map.of_model(boxes.classes), boxes.scores, size_wh)


def rescore_by_scene(
    boxes: Boxes,
    size_wh: tuple[int, int] | None,
    model: Model,
    class_map: ClassMap,
    settings: RefinerSettings,
    embed: Callable[[Scene], Embeddings | None],
) -> tuple[Boxes, SceneResult | None]:
    """`embed` gives the scene's image features, where there are any."""
    scene = scene_of(boxes, class_map, size_wh)
    if not len(scene):
        return boxes, None
    if model.info.kind == "paper":
        found = score_as_paper(model, scene, settings, class_map.protected)
    else:
        found = score_in_context(model, scene, settings, class_map.protected, embed(scene))
    if np.isnan(found.best).any():
        raise ModelError(
            f"The model {model.name} gave scores that are not numbers. Train it again."
        )
    return _with_scene_scores(boxes, scene, found), SceneResult(scene, found)


def _with_scene_scores(boxes: Boxes, scene: Scene, found: SceneScores) -> Boxes:
    """Give the scene's boxes their new scores, with the chosen hypothesis first."""
    scores, best = boxes.scores.copy(), found.best[:, None]
    if scores.shape[1] == 1:
        scores[scene.rows] = best
        return boxes.with_scores(Stage.SCENE, scores)
    # A hypothesis that the model did not score keeps its proportion to the best.
    new = scores[scene.rows]
    new *= best / np.maximum(new[:, :1], 1e-12)
    np.copyto(new[:, : found.scores.shape[1]], found.scores, where=~np.isnan(found.scores))
    np.minimum(new, best * 0.999, out=new)
    new[np.arange(len(scene)), found.chosen] = best[:, 0]
    scores[scene.rows] = new
    return boxes.with_scores(Stage.SCENE, scores)
