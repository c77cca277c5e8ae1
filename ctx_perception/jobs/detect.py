"""Running the detector over photos, videos and bags."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ctx_perception.core.detections import Detections
from ctx_perception.core.errors import InputError
from ctx_perception.core.frames import Frame
from ctx_perception.core.progress import Progress, silent
from ctx_perception.detectors.base import Detector
from ctx_perception.detectors.loading import load_detector
from ctx_perception.detectors.settings import DetectorSettings
from ctx_perception.formats import footage
from ctx_perception.formats.bags.frames import detection_topics
from ctx_perception.formats.bags.images import (
    OVERLAY,
    camera_topics,
    choose_image_topic,
    image_frames,
)
from ctx_perception.formats.bags.messages import (
    CAMERA_INFO,
    COMPRESSED_IMAGE,
    IMAGE,
    Message,
    Topic,
)
from ctx_perception.formats.bags.reader import Bag, is_bag
from ctx_perception.formats.bags.upgrade import TRANSFORMS
from ctx_perception.formats.bags.writer import write_bag
from ctx_perception.formats.detection_array import encode_new
from ctx_perception.formats.image_list import ImageList
from ctx_perception.formats.labels import read_listing
from ctx_perception.formats.output import protect_inputs
from ctx_perception.formats.result_writer import RowMaker, write_results
from ctx_perception.formats.text import is_json
from ctx_perception.jobs.batch import BatchResult, convert_all
from ctx_perception.parallel.pool import core_count, portable

log = logging.getLogger(__name__)
_FILE_SETTINGS = ("detector", "weights", "label_file")
_MOST_THREADS = 8


@dataclass
class DetectResult:
    """What was written."""

    output: Path
    frames: int = 0
    boxes: int = 0

    def __str__(self) -> str:
        return f"Wrote {self.output}: {self.frames} frames, {self.boxes} boxes."


class _CountingDetector:
    """Loads the detector at the first image, so that a wrong path or topic is reported at once."""

    def __init__(self, settings: DetectorSettings, output: Path) -> None:
        self._settings, self.result = settings, DetectResult(output)
        self._detector: Detector | None = None

    def __call__(self, rgb: np.ndarray) -> Detections:
        if self._detector is None:
            self._detector = load_detector(self._settings)
            log.info("Detecting with %s: %s.", self._settings.detector, self._detector.description)
        detections = self._detector.detect(rgb)
        self.result.frames += 1
        self.result.boxes += len(detections)
        return detections


def detect_files(
    sources: Sequence[Path],
    output: Path,
    settings: DetectorSettings,
    *,
    listing: Path | None = None,
    topic: str | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    progress: Progress = silent,
) -> BatchResult[DetectResult]:
    """Detect in one source into `output`, or in each of several into that folder."""
    if len(sources) > 1 or scheduler:
        settings, listing = portable(settings, *_FILE_SETTINGS), listing and listing.resolve()
    depends_on = replace(settings, threads=0), topic, listing, *_files_read(settings)
    if len(sources) > 1 and not settings.threads:  # the workers share the cores
        each = core_count() // min(workers or core_count(), len(sources))
        settings = replace(settings, threads=1 if scheduler else min(each, _MOST_THREADS) or 1)
    convert = partial(
        detect_file, settings=settings, listing=listing, topic=topic, progress=progress
    )
    return convert_all(convert, sources, output, depends_on, scheduler, workers, progress)


def detect_photos(
    files: Sequence[Path],
    output: Path,
    settings: DetectorSettings,
    *,
    listing: Path | None = None,
    progress: Progress = silent,
) -> DetectResult:
    """Detect in photos that are named one by one, into one output."""
    protect_inputs(output, *files, listing, *_files_read(settings))
    files = list(dict.fromkeys(Path(os.path.abspath(file)) for file in files))
    named = footage.photo_frames(Path(os.path.commonpath([file.parent for file in files])), files)
    detect = _CountingDetector(settings, output)
    images = read_listing(listing) if listing else None
    _write(output, progress(named, "Detecting"), detect, images)
    return detect.result


def detect_file(
    source: Path | str,
    output: Path | str,
    settings: DetectorSettings | None = None,
    *,
    listing: Path | None = None,
    topic: str | None = None,
    progress: Progress = silent,
    **changes: Any,
) -> DetectResult:
    """Detect in a folder of photos, a video or a bag. Keywords change single settings.

    `listing` is a COCO file: only its images are read, and rows take its ids.
    """
    source, output = Path(source), Path(output)
    settings = replace(settings or DetectorSettings(), **changes)
    protect_inputs(output, source, listing, *_files_read(settings))
    if not source.exists():
        raise InputError(f"Cannot read {source}: no such file or folder.")
    detect = _CountingDetector(settings, output)
    images = read_listing(listing) if listing else None
    if is_bag(source):
        bag = Bag(source)
        _detect_bag(bag, choose_image_topic(bag, topic), output, detect, images, progress)
    elif source.is_dir():
        listed = [(frame, "") for frame in footage.listed_frames(images, source)] if images else []
        _write(
            output, progress(listed or footage.photo_frames(source), "Detecting"), detect, images
        )
    elif source.suffix.lower() in footage.VIDEO_SUFFIXES:
        video = footage.VideoFile(source)
        named = ((frame, str(frame.key)) for frame in video)
        _write(output, progress(named, "Detecting", video.count), detect, images)
    else:
        raise InputError(
            f"{source} is not a folder of photos, a video ({', '.join(footage.VIDEO_SUFFIXES)}) "
            "or a bag (.mcap, .db3, .bag). A COCO image list goes after --images."
        )
    return detect.result


def _files_read(settings: DetectorSettings) -> list[Path]:
    paths = [Path(value).expanduser() for n in _FILE_SETTINGS if (value := getattr(settings, n))]
    return [path for path in paths if path.exists()]


def _detect_bag(
    bag: Bag,
    topic: Topic,
    output: Path,
    detect: _CountingDetector,
    images: ImageList | None,
    progress: Progress,
) -> None:
    def frames(messages: Iterable[Message]) -> Iterator[tuple[Frame, int]]:
        return progress(image_frames(bag, topic, messages), "Detecting", bag.counts[topic])

    if is_json(output):
        named = ((frame, str(frame.key)) for frame, _ in frames(bag.messages([topic])))
        _write(output, named, detect, images)
        return
    if images:
        raise InputError("--images has no use from one bag to another. Leave it out.")
    kept = [topic, *_camera_context(bag)]
    raw, _ = detection_topics()
    with write_bag(output) as writer:
        messages = writer.copying(bag.messages(kept), {other: other.name for other in kept})
        for frame, log_ns in frames(messages):
            data = encode_new(detect(_pixels(frame)), frame.stamp_ns or 0, frame.camera)
            writer.write(raw, log_ns, data)


def _camera_context(bag: Bag) -> list[Topic]:
    """What a replay needs beside the images: calibration, depth and transforms."""
    colour = camera_topics(bag)
    depth = [
        topic
        for topic in bag.topics(IMAGE, COMPRESSED_IMAGE)
        if topic not in colour and not topic.name.endswith(OVERLAY)
    ]
    return [*bag.topics(CAMERA_INFO, TRANSFORMS), *depth]


def _write(
    output: Path,
    named: Iterable[tuple[Frame, str]],
    detect: _CountingDetector,
    images: ImageList | None,
) -> None:
    """Each frame comes with its file's name, or with none if it was made from the list."""
    if images:
        named = _listed(named, images)
    if is_json(output):
        write_results(output, _rows(named, detect, images))
        return
    raw, _ = detection_topics()
    with write_bag(output) as writer:
        for frame, _ in named:
            rgb = _pixels(frame)
            log_ns, stamp_ns, camera = writer.write_camera(frame, rgb)
            writer.write(raw, log_ns, encode_new(detect(rgb), stamp_ns, camera))


def _listed(named: Iterable[tuple[Frame, str]], images: ImageList) -> Iterator[tuple[Frame, str]]:
    """Keep the frames that the list has, under its ids."""
    found = False
    for frame, name in named:
        if image := images.by_name(name) if name else images.by_id(frame.key):
            found = True
            yield replace(frame, key=image.id, size_wh=image.size_wh), image.file_name
    if not found:
        raise InputError(f"{images.path} lists none of these images. Check its `file_name`s.")


def _rows(
    named: Iterable[tuple[Frame, str]], detect: _CountingDetector, images: ImageList | None
) -> Iterator[bytes]:
    maker, misfits = RowMaker(images.names if images else None), []
    for frame, name in named:
        rgb = _pixels(frame)
        if images and frame.size_wh not in (None, rgb.shape[1::-1]):
            misfits.append(name)
        yield from maker.rows(frame.key, detect(rgb), name)
    maker.report()
    detect.result.boxes = maker.count  # without those of classes that the list lacks
    if misfits:
        log.warning(
            "%d images, such as %s, are not the size that the list gives. Boxes are in the "
            "image's own pixels, turned upright as its EXIF says.",
            *(len(misfits), misfits[0]),
        )


def _pixels(frame: Frame) -> np.ndarray:
    assert frame.load_image is not None
    return frame.load_image()
