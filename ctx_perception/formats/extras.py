"""What may come with the boxes: depth, and a second detector's opinions."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ctx_perception.core.errors import InputError
from ctx_perception.formats.coco_results import ResultFile, ResultFrame
from ctx_perception.formats.depth_files import DepthFiles

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Extras:
    """Where a result file's depth is. A bag brings its own.

    Attributes:
        depth_dir: Holds the `depth_file` of each listed image.
    """

    depth_dir: Path | None = None

    def files(self) -> list[Path]:
        """The files and folders that are read."""
        return [self.depth_dir] if self.depth_dir else []

    def absolute(self) -> "Extras":
        """The same, for a process with another working folder."""
        return replace(self, depth_dir=self.depth_dir and self.depth_dir.resolve())

    def check_for_bag(self, bag: Path) -> None:
        if self.depth_dir:
            raise InputError(f"{bag} is a bag and brings its own depth; leave out --depth-dir.")


def with_extras(results: ResultFile, extras: Extras) -> Iterator[ResultFrame]:
    """Yield the file's frames, each with its depth."""
    depth = _depth_files(results, extras.depth_dir)
    for item in results:
        yield replace(item, frame=depth.add(item.frame)) if depth else item
    if depth:
        depth.report()


def _depth_files(results: ResultFile, folder: Path | None) -> DepthFiles | None:
    images = results.images
    if images and folder:
        return DepthFiles(images, folder)
    if folder:
        raise InputError("--depth-dir needs --images, a list that names each image's `depth_file`.")
    if images and any(image.depth_file for image in images.images):
        log.warning(
            "%s lists depth files, which are not used. Give their folder as --depth-dir.",
            images.path,
        )
    return None
