"""The depth images that an image list names: 16-bit PNGs, in millimetres."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from ctx_perception.core.errors import InputError
from ctx_perception.core.frames import Frame
from ctx_perception.formats.depth_images import decode_png
from ctx_perception.formats.image_list import ImageList, ListedImage, find_image
from ctx_perception.formats.text import read_bytes

log = logging.getLogger(__name__)
_MAX_BYTES = 256 * 2**20


def read_depth(path: Path) -> np.ndarray:
    """Return (H, W) uint16."""
    return decode_png(read_bytes(path, _MAX_BYTES), str(path))


class DepthFiles:
    """Gives listed frames their depth, one at a time. A bad file costs only that frame's."""

    def __init__(self, images: ImageList, folder: Path) -> None:
        self._images, self._folder = images, folder
        self._fault_count, self._first_fault = 0, ""
        named = [image for image in images.images if image.depth_file]
        names = {str(image.depth_file).replace("\\", "/") for image in named}
        if not folder.is_dir():
            raise InputError(f"The depth folder {folder} does not exist.")
        if not named:
            raise InputError(
                f"No image of {images.path} has a `depth_file`. Add them, or leave out --depth-dir."
            )
        if lacking := next((image for image in named if image.intrinsics is None), None):
            raise InputError(
                f"{images.path}: image {lacking.id} has a `depth_file` but no `intrinsics`, "
                "which place its pixels. Add [fx, fy, cx, cy]."
            )
        # The frames of different videos may have the same names, and then need their folders.
        self._by_base_name = len({name.rpartition("/")[2] for name in names}) == len(names)
        if not any(map(self._find, named)):
            raise InputError(
                f"{folder} holds none of the depth files that {images.path} lists, such as "
                f"{named[0].depth_file!r}."
            )

    def add(self, frame: Frame) -> Frame:
        image = self._images.by_id(frame.key)
        if image is None or not image.depth_file:
            return frame
        try:
            if not (file := self._find(image)):
                raise InputError(f"{image.depth_file!r} is not in {self._folder}.")
            return replace(frame, depth=read_depth(file))
        except InputError as error:
            self._fault_count += 1
            self._first_fault = self._first_fault or str(error)
            return frame

    def report(self) -> None:
        if self._fault_count:
            log.warning(
                "Went without depth on %d of %d frames. The first: %s",
                *(self._fault_count, len(self._images.images), self._first_fault),
            )

    def _find(self, image: ListedImage) -> Path | None:
        return find_image(self._folder, image.depth_file or "", self._by_base_name)
