"""Images from a user's recording, to calibrate `precision: int8` on."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from ctx_perception.core.errors import InputError
from ctx_perception.core.frames import Frame
from ctx_perception.core.progress import Progress, silent
from ctx_perception.detectors.int8 import Calibration
from ctx_perception.formats import footage
from ctx_perception.formats.bags.images import choose_image_topic, image_frames
from ctx_perception.formats.bags.reader import Bag, is_bag

MIN_IMAGES, MAX_IMAGES = 8, 48


def read_calibration(
    source: Path | str, topic: str | None = None, progress: Progress = silent
) -> Calibration:
    """Pick images evenly from the whole of a bag, a video or a folder of photos."""
    source = Path(source)
    frames, count = _frames(source, topic)
    loaders = _spread(progress(frames, "Reading", count))
    if len(loaders) < MIN_IMAGES:
        raise InputError(
            f"{source} has {len(loaders)} images, and calibration needs {MIN_IMAGES} varied ones. "
            "Give more, or leave out --calibrate-on to use scikit-image's photos."
        )
    origin = f"{len(loaders)} images of {source.resolve().name}"
    return Calibration((load() for load in loaders), origin)


def _frames(source: Path, topic: str | None) -> tuple[Iterable[Frame], int | None]:
    if not source.exists():
        raise InputError(f"Cannot read {source}: no such file or folder.")
    if is_bag(source):
        bag = Bag(source)
        chosen = choose_image_topic(bag, topic)
        frames = image_frames(bag, chosen, bag.messages([chosen]))
        return (frame for frame, _ in frames), bag.counts[chosen]
    if source.is_dir():
        return [frame for frame, _ in footage.photo_frames(source)], None
    if source.suffix.lower() in footage.VIDEO_SUFFIXES:
        video = footage.VideoFile(source)
        return video, video.count
    raise InputError(f"{source} is not a bag, a video or a folder of photos.")


def _spread(frames: Iterable[Frame]) -> list[Callable[[], np.ndarray]]:
    """Keep every n-th image, doubling n when there are too many: a stated count may be wrong."""
    kept: list[Callable[[], np.ndarray]] = []
    step = 1
    for index, frame in enumerate(frames):
        if frame.load_image and index % step == 0:
            kept.append(frame.load_image)
            if len(kept) > MAX_IMAGES:
                kept, step = kept[::2], 2 * step
    return kept
