"""The demo's photos, and its account of what context changed in each."""

from collections import Counter
from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from ctx_perception.core.scene_graph import SceneGraph
from ctx_perception.drawing.annotate import annotate, draw_boxes
from ctx_perception.drawing.scene import STATE_COLOURS
from ctx_perception.formats.images import read_image
from ctx_perception.formats.output import atomic_output
from ctx_perception.models.catalog import model_for
from ctx_perception.models.model import Model

# They are installed with scikit-image, whose `data` module credits each one.
_PHOTOS = ("coffee.png", "astronaut.png", "camera.png", "motorcycle_left.png")


class Showcase:
    """Compares what a detector publishes alone, at its best threshold, with what context does."""

    def __init__(self, folder: Path, detector: str) -> None:
        self._folder = folder
        self._threshold = Model.load(model_for(detector)).info.detector_threshold
        home = files("skimage") / "data"
        self.photos = {Path(name).stem: read_image(str(home / name)) for name in _PHOTOS}

    def show(self, name: str, graph: SceneGraph) -> str:
        """Write a photo's before-and-after image, and return what changed, in words."""
        nodes = sorted(graph.nodes, key=lambda node: -node.old_score)
        alone = [node for node in nodes if node.old_score >= self._threshold]
        before = draw_boxes(
            self.photos[name],
            [node.box_xyxy for node in alone],
            [f"{node.old_label} {node.old_score:.2f}" for node in alone],
            [STATE_COLOURS["kept"]] * len(alone),
        )
        after = annotate(self.photos[name], graph, self._threshold)
        title = f"Detector alone, at {self._threshold}"
        path = self.save(name, np.hstack([_titled(before, title), _titled(after, "With context")]))

        published = [node for node in nodes if node.state != "removed"]
        lines = [
            f"\n{path}: {len(alone)} from the detector alone at {self._threshold}, "
            f"{len(published)} with context"
        ]
        for node in published:
            is_new = node.old_score < self._threshold and node.state == "kept"
            lines.append(
                f"  {'added' if is_new else node.state:<11}{node.old_label}"
                f" {node.old_score:.2f} -> {node.label} {node.score:.2f}"
            )
        if removed := Counter(node.old_label for node in alone if node.state == "removed"):
            listing = ", ".join(f"{count} {label}" for label, count in removed.most_common())
            lines.append(f"  {'removed':<11}{listing}")
        return "\n".join(lines)

    def save(self, name: str, rgb: np.ndarray) -> Path:
        path = self._folder / f"{name}.png"
        with atomic_output(path) as draft:
            Image.fromarray(rgb).save(draft)
        return path


def _titled(rgb: np.ndarray, title: str) -> np.ndarray:
    panel = np.pad(rgb, ((34, 4), (4, 4), (0, 0)), constant_values=255)
    cv2.putText(panel, title, (6, 24), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (0, 0, 0), 1, cv2.LINE_AA)
    return panel
