"""What `evaluate` finds. Field names in JSON are those of `--json`; fractions are in percent."""

from typing import Any

from msgspec import Struct, field

from ctx_perception.evaluation.relabelling import Relabellings


def _spaced(name: str) -> str:
    return name.replace("_", " ")


class Published(Struct, rename=_spaced):
    """The accuracy of just the boxes that are output."""

    ap: float = field(name="AP")
    precision: float
    recall: float
    f1: float = field(name="F1")
    found: int
    false_positives: int


class GainOverRaw(Struct, rename=_spaced):
    """The gain in AP with its 95% interval. `raw_cut_to` is set where raw had to be shortened."""

    ap: float = field(name="AP")
    low: float
    high: float
    verdict: str
    units: int
    raw_ap: float = field(name="raw AP")
    raw_cut_to: int | None


class GainOverTuned(Struct):
    """The published boxes' gain in F1 over the tuned detector's, with its 95% interval."""

    f1: float = field(name="F1")
    low: float
    high: float
    verdict: str


class TrackLengths(Struct, rename=_spaced):
    """The ids of published boxes. A track lasts from an id's first box to its last."""

    ids: int
    ids_per_minute: float
    median_seconds: float
    longest_seconds: float
    ids_under_a_second: int


class FlickerRates(Struct, rename=_spaced):
    boxes: int
    blinks: int
    label_switches: int
    blinks_per_1000_boxes: float
    label_switches_per_1000_boxes: float


class VersionResult(
    Struct, rename=_spaced, omit_defaults=True, kw_only=True, forbid_unknown_fields=True
):
    """The figures of one version. None is one that was not measured, and NaN an undefined one."""

    name: str
    # For a baseline:
    nms_iou: float | None = field(default=None, name="NMS IoU")
    raw_threshold: float | None = None
    # With labels:
    ap: float | None = field(default=None, name="AP")
    ap50: float | None = field(default=None, name="AP50")
    ap75: float | None = field(default=None, name="AP75")
    best_f1: float | None = field(default=None, name="best F1")
    threshold: float | None = None
    precision: float | None = None
    recall: float | None = None
    ece: float | None = field(default=None, name="ECE")
    false_positives: int | float | None = None
    ap_small: float | None = field(default=None, name="AP small")
    ap_medium: float | None = field(default=None, name="AP medium")
    ap_large: float | None = field(default=None, name="AP large")
    voc_ap: float | None = field(default=None, name="VOC AP")
    auc: float | None = field(default=None, name="AUC")
    published: Published | None = None
    classes: dict[str, dict[str, int | float]] | None = None
    ap_by_stream: dict[str, float] | None = field(default=None, name="AP by stream")
    # With labelled tracks:
    dropouts: int | None = None
    label_changes: int | None = None
    idf1: float | None = field(default=None, name="IDF1")
    id_switches: int | None = None
    # With labels, for a refined version:
    gain: GainOverRaw | None = None
    over_tuned: GainOverTuned | None = None
    labels: Relabellings | None = None
    # Without labels too:
    boxes: int
    changes: dict[str, int] | None = None
    changes_by_class: dict[str, dict[str, int]] | None = None
    flicker: FlickerRates | None = None
    tracks: TrackLengths | None = None
    mapped_objects: int | None = None


class TuningResult(Struct):
    """The chosen settings, the frames that chose them, and the AP of each value of each setting."""

    settings: dict[str, Any]
    frames: int
    trials: dict[str, dict[str, float]]


class Summary(Struct, rename=_spaced, omit_defaults=True):
    """Every version's figures, raw first. `failed` says why each broken bag was left out.

    With labels, `tuned` is raw with its best NMS and threshold, and `current` is raw at the user's.
    """

    results: list[VersionResult]
    frames: int
    labelled_frames: int
    objects: int
    notes: list[str]
    failed: dict[str, str]
    tuning: TuningResult | None = None
    tuned: VersionResult | None = None
    current: VersionResult | None = None
