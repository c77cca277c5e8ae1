"""ByteTrack and BoT-SORT from the package `trackers`, as peers. It is not a dependency."""

from collections.abc import Callable

import numpy as np

from ctx_perception import Detections

NMS_IOU = 0.5
LOW_SCORE = 0.1  # both trackers use boxes down to this in their second round
Track = Callable[[Detections, np.ndarray | None], Detections]


def stock_tracker(name: str, threshold: float, hertz: float, wait_s: float = 1.0) -> Track:
    """Returns a function from boxes and their image, if any, to the boxes that have a track.

    Boxes under `threshold` only continue tracks. A lost track waits `wait_s`.
    """
    import supervision
    import trackers

    kind = {"ByteTrack": trackers.ByteTrackTracker, "BoT-SORT": trackers.BoTSORTTracker}[name]
    tracker = kind(
        lost_track_buffer=round(30 * wait_s),  # in frames at 30 Hz
        frame_rate=hertz,
        track_activation_threshold=threshold,
        high_conf_det_threshold=threshold,
    )
    numbers: dict[str, int] = {}

    def track(found: Detections, image: np.ndarray | None) -> Detections:
        found = found[found.best_scores >= LOW_SCORE]
        classes = np.array([numbers.setdefault(x, len(numbers)) for x in found.best_labels], int)
        boxes = supervision.Detections(
            found.boxes_xyxy, confidence=found.best_scores, class_id=classes
        )
        out = tracker.update(boxes.with_nms(NMS_IOU), image if name == "BoT-SORT" else None)
        out = out[out.tracker_id >= 0] if len(out) else out
        if not len(out):
            return Detections.empty()
        return Detections(
            out.xyxy, np.array(list(numbers))[out.class_id].tolist(), out.confidence, out.tracker_id
        )

    return track
