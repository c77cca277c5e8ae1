"""Images of the frames that refining helped and hurt the most."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from ctx_perception.core.errors import InputError
from ctx_perception.evaluation.bootstrap import resampling_units
from ctx_perception.evaluation.collect import Reading
from ctx_perception.evaluation.comparison import Comparison
from ctx_perception.evaluation.matching import Matching
from ctx_perception.reporting.page import Gallery

log = logging.getLogger(__name__)
IMAGES = 6
_PANEL_SIDE = 560
_RIGHT, _WRONG, _MISSED = (40, 190, 90), (235, 60, 50), (255, 200, 40)


class _Shown:
    """One version's boxes at or above a threshold."""

    def __init__(self, matching: Matching, threshold: float) -> None:
        self.matching = matching
        self.shown = matching.judged & (matching.boxes.scores >= threshold)
        frames, count = matching.boxes.frames, matching.objects.frame_count
        self.right = np.bincount(frames[self.shown & matching.right], minlength=count)
        self.wrong = np.bincount(frames[self.shown & ~matching.right], minlength=count)

    def found(self, frame: int) -> set[int]:
        return set(self.matching.claims[self._rows(frame)].tolist()) - {-1}

    def draw(self, rgb: np.ndarray, scale: float, frame: int, missed: set[int]) -> np.ndarray:
        from ctx_perception.drawing.annotate import draw_boxes

        boxes, objects, rows = self.matching.boxes, self.matching.objects, self._rows(frame)
        lost = sorted(missed)
        corners = np.concatenate([objects.boxes_xyxy[lost], boxes.boxes_xyxy[rows]])
        captions = [f"missed {objects.names[objects.classes[row]]}" for row in lost]
        captions += [f"{objects.names[boxes.classes[r]]} {boxes.scores[r]:.2f}" for r in rows]
        colours = [_MISSED] * len(lost) + [
            _RIGHT if r else _WRONG for r in self.matching.right[rows]
        ]
        return draw_boxes(rgb, corners * scale, captions, colours)

    def _rows(self, frame: int) -> np.ndarray:
        return np.flatnonzero(self.shown & (self.matching.boxes.frames == frame))


def galleries(comparison: Comparison, reading: Reading) -> list[Gallery]:
    """Compare the tuned detector with the last version, where there are labels and images."""
    if comparison.tuned is None or len(comparison.matchings) < 2:
        return []
    frames = comparison.frames
    if reading.image_dir and not any(frame.has_image for frame in frames):
        log.warning(
            "%s has none of the labelled images, so there is no gallery.", reading.image_dir
        )
    tuned, last = comparison.tuned, comparison.published
    before, after = _Shown(tuned.matching, tuned.threshold), _Shown(last, 0.0)
    improvement = (after.right - after.wrong) - (before.right - before.wrong)
    improvement *= [frame.has_image for frame in frames]
    units = resampling_units([frame.as_frame() for frame in frames])
    chosen = {
        "Biggest wins": _extremes(improvement, units),
        "Worst mistakes": _extremes(-improvement, units),
    }
    places = {i: (frames[i].recording, frames[i].key) for group in chosen.values() for i in group}
    images = {i: _side_by_side(rgb, i, before, after) for i, rgb in load_images(places, reading)}

    def caption(index: int) -> str:
        return (
            f"{frames[index].key}: right boxes {before.right[index]} to {after.right[index]}, "
            f"wrong boxes {before.wrong[index]} to {after.wrong[index]}"
        )

    note = (
        f"The tuned detector on the left and {comparison.evidence.names[-1]} on the right, as "
        "published. Green is right, red is wrong, and yellow is an object that only the other "
        "side finds."
    )
    return [
        Gallery(title, [(images[i], caption(i)) for i in group if i in images], note)
        for title, group in chosen.items()
        if images.keys() & group
    ]


def _extremes(values: np.ndarray, units: np.ndarray) -> list[int]:
    """The frames with the largest positive values, one from each stretch of video."""
    best: dict[int, int] = {}
    for index in np.argsort(-values, kind="stable")[: (values > 0).sum()].tolist():
        best.setdefault(units[index], index)
    return list(best.values())[:IMAGES]


def load_images(
    places: Mapping[int, tuple[str, int | str]], reading: Reading
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each number with the image of its recording and frame key.

    The recordings are read again: keeping every image would fill the memory.
    """
    by_recording: dict[str, dict[int | str, list[int]]] = defaultdict(dict)
    for index, (recording, key) in places.items():
        by_recording[recording].setdefault(key, []).append(index)
    for recording, wanted in by_recording.items():
        try:
            for frame in reading.frames(Path(recording)):
                if (indices := wanted.pop(frame.key, None)) and frame.load_image:
                    try:
                        rgb = frame.load_image()
                        yield from ((index, rgb) for index in indices)
                    except InputError as error:
                        log.warning("An image is left out of the report: %s", error)
                if not wanted:
                    break
        except InputError as error:
            log.warning("Images are left out of the report: %s", error)


def _side_by_side(rgb: np.ndarray, frame: int, before: _Shown, after: _Shown) -> bytes:
    import cv2

    scale = _PANEL_SIDE / max(rgb.shape[:2])
    size = [max(1, round(side * scale)) for side in rgb.shape[1::-1]]
    small = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)
    left = before.draw(small, scale, frame, after.found(frame) - before.found(frame))
    right = after.draw(small, scale, frame, before.found(frame) - after.found(frame))
    both = np.hstack([left, np.full_like(left[:, :6], 255), right])
    return cv2.imencode(".jpg", both[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 82])[1].tobytes()
