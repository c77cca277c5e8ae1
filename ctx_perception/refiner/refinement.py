"""What the refiner made of one frame."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from ctx_perception.core.boxes_3d import Boxes3D
from ctx_perception.core.detections import Detections
from ctx_perception.core.notes import Note
from ctx_perception.core.scene_graph import SceneGraph
from ctx_perception.refiner.explanation import Explanation
from ctx_perception.refiner.opinion_stage import OpinionCandidates


@dataclass(frozen=True)
class Refinement:
    """The boxes to publish, and what became of every input box.

    Attributes:
        detections: The M boxes to publish, in input order, hypotheses best first. Coasted boxes
            come last.
        source: (M,) the row of `raw` that each published box is; -1 for a coasted box.
        columns: (M, H) the hypothesis of that row that each published hypothesis is.
        notes: What the user should hear about this frame, such as class ids that are ambiguous.
    """

    detections: Detections
    source: np.ndarray
    columns: np.ndarray
    notes: tuple[Note, ...]
    _explanation: Explanation = field(repr=False)

    @property
    def raw(self) -> Detections:
        """The N input boxes."""
        return self._explanation.boxes.raw

    @property
    def labels(self) -> np.ndarray:
        """(N,): the new label of each input box, removed ones too."""
        return self._explanation.boxes.labels[:, 0]

    @property
    def scores(self) -> np.ndarray:
        """(N,): its new score."""
        return self._explanation.boxes.scores[:, 0]

    @property
    def kept(self) -> np.ndarray:
        """(N,) bool; False for a box removed as background or by the class filter."""
        return self._explanation.kept

    @property
    def untouched(self) -> bool:
        """The input passes through as it came."""
        return self.detections is self.raw

    @property
    def opinion_candidates(self) -> OpinionCandidates | None:
        """What a second opinion of this very frame was weighed by. Training fits a pair to it."""
        return self._explanation.opinion

    @cached_property
    def boxes_3d(self) -> Boxes3D | None:
        """The published boxes that have depth, in the camera's frame. None without depth."""
        return self._explanation.boxes_3d()

    @cached_property
    def graph(self) -> SceneGraph:
        """Nothing is spent on the scene graph until it is asked for."""
        return self._explanation.graph()

    def scene_graph(self) -> dict[str, Any]:
        """The scene graph as plain data, ready for JSON."""
        return msgspec.json.decode(msgspec.json.encode(self.graph))
