"""Photos and video files, as frames that have no detections yet."""

import logging
import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ctx_perception.core.detections import Detections
from ctx_perception.core.errors import InputError
from ctx_perception.core.frames import Frame
from ctx_perception.formats.image_header import PHOTO_SUFFIXES, check_size, is_photo
from ctx_perception.formats.image_list import ImageList, image_loader, plain_id

log = logging.getLogger(__name__)
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".ts")


def photo_frames(folder: Path, files: Sequence[Path] | None = None) -> list[tuple[Frame, str]]:
    """Return a still and a relative name for each of the files, or for each photo in a folder.

    The id is the name without its suffix: a number where that is one, as in COCO.
    """
    if files is None:
        files = sorted(filter(is_photo, folder.rglob("[!.]*")))
    if not files:
        raise InputError(f"{folder} holds neither a bag nor photos ({', '.join(PHOTO_SUFFIXES)}).")
    names = [file.relative_to(folder).as_posix() for file in files]
    keys = [plain_id(name.rpartition(".")[0]) for name in names]
    frames = []
    for key, name in zip(keys if len(set(keys)) == len(keys) else names, names, strict=True):
        if not name.isprintable():
            raise InputError(f"The name of {folder / name} is not plain text. Rename the file.")
        frames.append(
            (Frame(key, Detections.empty(), load_image=image_loader(folder / name)), name)
        )
    return frames


def listed_frames(images: ImageList, folder: Path) -> list[Frame]:
    """Return the listed images whose images the folder holds."""
    frames = [images.frame(image, Detections.empty(), folder) for image in images.images]
    found = [frame for frame in frames if frame.load_image]
    if not found:
        example = f", such as {images.images[0].file_name!r}" if images.images else ""
        raise InputError(f"{folder} holds none of the images that {images.path} lists{example}.")
    if len(found) < len(frames):
        log.warning(
            "%d of the %d listed images are not in %s, and will have no detections.",
            *(len(frames) - len(found), len(frames), folder),
        )
    return found


class VideoFile:
    """A video's frames, stamped with their times and named as CVAT names them.

    Attributes:
        count: The number of frames that the file declares, if it does.
    """

    def __init__(self, path: Path) -> None:
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # quiet: we report what is lost
        import cv2

        self._path = path
        self._capture = cv2.VideoCapture(str(path.resolve()))
        if not self._capture.isOpened():
            raise InputError(f"{path} is damaged or not a video that OpenCV can decode.")
        sides = cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT
        width, height = (int(self._capture.get(side)) for side in sides)
        check_size(width, height, str(path))
        self.count = max(int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0) or None

    def __iter__(self) -> Iterator[Frame]:
        import cv2

        period_ns = round(1e9 / (self._capture.get(cv2.CAP_PROP_FPS) or 30))
        number, stamp_ns = 0, -period_ns
        while (bgr := self._capture.read()[1]) is not None:
            # Some containers give no times, or none for their last frames.
            time_ns = round(self._capture.get(cv2.CAP_PROP_POS_MSEC) * 1e6)
            stamp_ns = time_ns if time_ns > max(stamp_ns, 0) else stamp_ns + period_ns
            load_image = partial(cv2.cvtColor, bgr, cv2.COLOR_BGR2RGB)
            size_wh = bgr.shape[1], bgr.shape[0]
            yield Frame(
                f"frame_{number:06d}", Detections.empty(), size_wh, stamp_ns, "camera", load_image
            )
            number += 1
        self._capture.release()
        if not number:
            raise InputError(f"{self._path} has no frame that OpenCV can decode.")
        if self.count and number < 0.98 * self.count - 1:  # the count is often an estimate
            log.warning("%s is cut short: read %d of %d frames.", self._path, number, self.count)


def encode_jpeg(rgb: np.ndarray) -> bytes:
    import cv2

    bgr = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()
