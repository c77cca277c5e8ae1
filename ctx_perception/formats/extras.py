"""What may come with the boxes: depth, and a second detector's opinions."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ctx_perception.core.errors import InputError, SettingError
from ctx_perception.formats.class_names import Numbering
from ctx_perception.formats.coco_results import ResultFile, ResultFrame, is_results
from ctx_perception.formats.depth_files import DepthFiles
from ctx_perception.formats.opinion_files import OpinionFile

log = logging.getLogger(__name__)
MAX_DELAY_S = 5


@dataclass(frozen=True)
class Extras:
    """Where a result file's depth and second opinions are. A bag brings its own.

    Attributes:
        depth_dir: Holds the `depth_file` of each listed image.
        second_opinion: Another result file on the same images; for a bag, a topic.
        second_opinion_delay_s: How long after its frame a file's opinion arrives.
        second_numbered: Whether that file's category ids are class numbers.
        decode_depth: False checks where the depth is, but leaves the frames without it.
    """

    depth_dir: Path | None = None
    second_opinion: str | None = None
    second_opinion_delay_s: float = 0.0
    second_numbered: Numbering = Numbering.NONE
    decode_depth: bool = True

    def __post_init__(self) -> None:
        if not 0 <= self.second_opinion_delay_s <= MAX_DELAY_S:
            raise SettingError(f"--second-opinion-delay must be from 0 to {MAX_DELAY_S} seconds.")
        if self.second_opinion_delay_s and not self.second_opinion:
            raise SettingError("--second-opinion-delay needs --second-opinion.")

    def files(self) -> list[Path]:
        """The files and folders that are read."""
        return [path for path in (self.depth_dir, self._opinion_file) if path]

    def absolute(self) -> "Extras":
        """The same, for a process with another working folder."""
        file = self._opinion_file
        return replace(
            self,
            depth_dir=self.depth_dir and self.depth_dir.resolve(),
            second_opinion=str(file.resolve()) if file else self.second_opinion,
        )

    def numbered_by(self, class_ids: str, label_file: str) -> "Extras":
        """Take the settings `second_class_ids` and `second_label_file`."""
        return replace(self, second_numbered=Numbering.of(class_ids, label_file))

    def check_for_bag(self, bag: Path) -> None:
        if self.depth_dir:
            raise InputError(f"{bag} is a bag and brings its own depth; leave out --depth-dir.")
        if self._opinion_file or self.second_opinion_delay_s:
            raise InputError(
                f"{bag} is a bag, so --second-opinion names one of its topics, whose messages "
                "count from when they were recorded. Give no file and no delay."
            )

    @property
    def _opinion_file(self) -> Path | None:
        path = Path(self.second_opinion) if self.second_opinion else None
        return path if path and is_results(path) else None


def with_extras(results: ResultFile, extras: Extras) -> Iterator[ResultFrame]:
    """Yield the file's frames, each with its depth and the opinions that have arrived."""
    depth, opinions = _depth_files(results, extras.depth_dir), _opinions(results, extras)
    for item in results:
        frame = depth.add(item.frame) if depth and extras.decode_depth else item.frame
        yield replace(item, frame=opinions.add(frame) if opinions else frame)
    if depth:
        depth.report()


def _opinions(results: ResultFile, extras: Extras) -> OpinionFile | None:
    if not extras.second_opinion:
        return None
    if not is_results(path := Path(extras.second_opinion)):
        raise InputError(
            f"--second-opinion {path} must be a result file (.json, .json.gz) or a folder of YOLO "
            f"predictions, as {results.path} is no bag."
        )
    second = ResultFile(path, results.images, numbered=extras.second_numbered)
    return OpinionFile(second, results, extras.second_opinion_delay_s)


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
