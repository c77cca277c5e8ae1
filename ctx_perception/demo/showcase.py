"""The demo's photos and clips, and its account of what context changed in each."""

from collections import Counter
from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from ctx_perception.core.object_map import ObjectMap
from ctx_perception.core.scene_graph import Node, SceneGraph
from ctx_perception.demo.clips import Clip
from ctx_perception.demo.garage import garage
from ctx_perception.demo.table import table
from ctx_perception.drawing.annotate import annotate, draw_boxes
from ctx_perception.drawing.scene import STATE_COLOURS, details, short_id, spatial_relations
from ctx_perception.drawing.space import draw_from_above, draw_in_view
from ctx_perception.formats.images import read_image
from ctx_perception.formats.output import atomic_output
from ctx_perception.models.catalog import model_for
from ctx_perception.models.model import Model

# They are installed with scikit-image, whose `data` module credits each one.
_PHOTOS = ("coffee.png", "astronaut.png", "camera.png")
_PLAN_WIDTH = 400


class Showcase:
    """Compares what a detector publishes alone, at its best threshold, with what context does."""

    def __init__(self, folder: Path, detector: str) -> None:
        self._folder = folder
        self._threshold = Model.load(model_for(detector)).info.detector_threshold
        home = files("skimage") / "data"
        self.photos = {Path(name).stem: read_image(str(home / name)) for name in _PHOTOS}
        self.clips = [table(), garage()]

    def show(self, name: str, graph: SceneGraph) -> str:
        """Write a photo's before-and-after image, and return what changed, in words."""
        rgb, alone = self.photos[name], self._alone(graph)
        before = draw_boxes(
            rgb,
            [node.box_xyxy for node in alone],
            [f"{node.old_label} {node.old_score:.2f}" for node in alone],
            [STATE_COLOURS["kept"]] * len(alone),
        )
        panels = {
            f"Detector alone, at {self._threshold}": before,
            "With context": annotate(rgb, graph, self._threshold),
        }
        return self._changes(self.save(name, _side_by_side(panels)), graph)

    def show_clip(self, clip: Clip, graphs: list[SceneGraph], object_map: ObjectMap) -> str:
        """Write a clip's last frames beside its map, and return the last and the map in words."""
        panels: dict[str, np.ndarray] = {}
        drawn = slice(-len(clip.titles), None)
        for title, shot, graph in zip(clip.titles, clip.shots[drawn], graphs[drawn], strict=True):
            camera = shot.intrinsics, shot.pose
            in_view = shot.rgb if panels else draw_in_view(shot.rgb, object_map, *camera)
            panels[title] = annotate(in_view, graph, self._threshold)
        plan, grid_m = draw_from_above(object_map, *camera, (_PLAN_WIDTH, len(shot.rgb)))
        panels[f"The map, on a {grid_m:g} m grid"] = plan
        lines = [self._changes(self.save(clip.name, _side_by_side(panels)), graphs[-1])]
        labels = {item.id: item.label for item in object_map.objects}
        for item in object_map.objects:
            x, y, z = item.position
            lines.append(
                f"  {'mapped':<11}{item.label} {short_id(item.id)} at x {x:.2f}, y {y:.2f}, "
                f"z {z:.2f}; {' x '.join(f'{side:.2f}' for side in item.size)} m"
                + (f"; on {labels[item.on]}" if item.on else "")
            )
        return "\n".join(lines)

    def _alone(self, graph: SceneGraph) -> list[Node]:
        return [node for node in _best_first(graph) if node.old_score >= self._threshold]

    def _changes(self, path: Path, graph: SceneGraph) -> str:
        alone, relations = self._alone(graph), spatial_relations(graph)
        published = [node for node in _best_first(graph) if node.state != "removed"]
        lines = [
            f"\n{path}: {len(alone)} from the detector alone at {self._threshold}, "
            f"{len(published)} with context"
        ]
        for node in published:
            is_new = node.old_score < self._threshold and node.state == "kept"
            change = f"{node.old_label} {node.old_score:.2f} -> {node.label} {node.score:.2f}"
            facts = filter(None, (change, details(node), relations.get(node.index)))
            lines.append(f"  {'added' if is_new else node.state:<11}{', '.join(facts)}")
        if removed := Counter(
            f"{'' if node.duplicate_of is None else 'duplicate '}{node.old_label}"
            for node in alone
            if node.state == "removed"
        ):
            listing = ", ".join(f"{count} {label}" for label, count in removed.most_common())
            lines.append(f"  {'removed':<11}{listing}")
        return "\n".join(lines)

    def save(self, name: str, rgb: np.ndarray) -> Path:
        path = self._folder / f"{name}.png"
        with atomic_output(path) as draft:
            Image.fromarray(rgb).save(draft)
        return path


def _best_first(graph: SceneGraph) -> list[Node]:
    return sorted(graph.nodes, key=lambda node: -node.old_score)


def _side_by_side(panels: dict[str, np.ndarray]) -> np.ndarray:
    return np.hstack([_titled(rgb, title) for title, rgb in panels.items()])


def _titled(rgb: np.ndarray, title: str) -> np.ndarray:
    panel = np.pad(rgb, ((34, 4), (4, 4), (0, 0)), constant_values=255)
    cv2.putText(panel, title, (6, 24), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (0, 0, 0), 1, cv2.LINE_AA)
    return panel
