"""What may come with the boxes: depth, and a second detector's opinions."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ctx_perception.core.camera import MATRICES
from ctx_perception.core.errors import InputError, SettingError
from ctx_perception.formats.class_names import Numbering
from ctx_perception.formats.coco_results import ResultFile, ResultFrame, is_results
from ctx_perception.formats.depth_files import DepthFiles
from ctx_perception.formats.opinion_files import OpinionFile

if TYPE_CHECKING:
    from ctx_perception.formats.bags.extra_topics import BagExtras

log = logging.getLogger(__name__)
MAX_DELAY_S = 5


@dataclass(frozen=True)
class Extras:
    """Where the depth, poses and second opinions are. A bag's own are found by default.

    Attributes:
        depth_dir: Holds the `depth_file` of each listed image.
        second_opinion: Another result file on the same images; for a bag, a topic.
        second_opinion_delay_s: How long after its frame a file's opinion arrives.
        second_numbered: Whether that file's category ids are class numbers.
        second_size_wh: The size of the image that its boxes lie in, if not the camera's.
        depth_topic, world_frame, camera_matrix: For a bag, as in BagExtras. None is the default.
        decode_depth: False checks where the depth is, but leaves the frames without it.
    """

    depth_dir: Path | None = None
    second_opinion: str | None = None
    second_opinion_delay_s: float = 0.0
    second_numbered: Numbering = Numbering.NONE
    second_size_wh: tuple[int, int] | None = None
    depth_topic: str | None = None
    world_frame: str | None = None
    camera_matrix: str = "auto"
    decode_depth: bool = True

    def __post_init__(self) -> None:
        if not 0 <= self.second_opinion_delay_s <= MAX_DELAY_S:
            raise SettingError(f"--second-opinion-delay must be from 0 to {MAX_DELAY_S} seconds.")
        if self.second_opinion_delay_s and not self.second_opinion:
            raise SettingError("--second-opinion-delay needs --second-opinion.")
        if self.camera_matrix not in MATRICES:
            raise SettingError(f"--camera-matrix must be one of {', '.join(MATRICES)}.")

    @property
    def is_given(self) -> bool:
        return self != Extras()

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

    def for_bag(self, bag: Path) -> "BagExtras":
        from ctx_perception.formats.bags.extra_topics import BagExtras  # rosbags is slow to import

        if self.depth_dir:
            raise InputError(f"{bag} is a bag and brings its own depth; leave out --depth-dir.")
        if self._opinion_file or self.second_opinion_delay_s:
            raise InputError(
                f"{bag} is a bag, so --second-opinion names one of its topics, whose messages "
                "count from when they were recorded. Give no file and no delay."
            )
        return BagExtras(
            self.depth_topic if self.decode_depth else "",
            BagExtras.world_frame if self.world_frame is None else self.world_frame,
            self.second_opinion,
            self.second_size_wh,
            self.camera_matrix,
        )

    @property
    def _opinion_file(self) -> Path | None:
        path = Path(self.second_opinion) if self.second_opinion else None
        return path if path and is_results(path) else None


def with_extras(results: ResultFile, extras: Extras) -> Iterator[ResultFrame]:
    """Yield the file's frames, each with its depth and the opinions that have arrived."""
    if extras.depth_topic or extras.world_frame or extras.camera_matrix != "auto":
        raise InputError(
            f"--depth-topic, --world-frame and --camera-matrix are for bags. {results.path} takes "
            "its depth and poses from --images and --depth-dir."
        )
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
    second = ResultFile(path, results.images, None, extras.second_numbered, extras.second_size_wh)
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
