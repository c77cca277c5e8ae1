"""What a model file says about itself."""

from dataclasses import dataclass, field
from typing import Literal

from ctx_perception.models.opinion_weights import OpinionWeights

FORMAT_VERSION = 1
VERSION_KEY = "ctx_perception.format"
INFO_KEY = "ctx_perception.info"
DIGEST_KEY = "ctx_perception.sha256"
DIGEST_LENGTH = 64  # the digest's hex digits end the file, and cover every byte before them


@dataclass(frozen=True)
class ModelInfo:
    """Stored as JSON in the ONNX metadata.

    Attributes:
        kind: `context` for our network, `paper` for that of Alamri and Pugeault.
        backbone: The image backbone's name; empty for a model that reads boxes alone.
        backbone_depth: The length of its feature vectors.
        threshold: A `paper` model was fitted on boxes of at least this score, and leaves the rest.
        min_score: The default of the setting. Training measures it; 0.2 is a cautious guess.
        detector_threshold: The detector's own threshold of best F1. A protected box that reaches
            it is published. Where training did not measure it, it is the usual 0.5.
        protected_classes: The default of the setting.
        any_detector: It was not fitted to one detector, so the scale of the scores is unknown.
        opinion_weights: Fitted to a second detector. None takes the usual ones, as far as the
            second detector proves the stronger.
        held_out: Figures by name for `raw` and `refined`, on frames that were not fitted on.
    """

    classes: tuple[str, ...]
    kind: Literal["context", "paper"] = "context"
    detector: str = ""
    training_data: str = ""
    backbone: str = ""
    backbone_depth: int = 0
    threshold: float = 0.0
    min_score: float = 0.2
    detector_threshold: float = 0.5
    protected_classes: tuple[str, ...] = ("person",)
    any_detector: bool = False
    opinion_weights: OpinionWeights | None = None
    held_out: dict[str, dict[str, float | None]] = field(default_factory=dict)
