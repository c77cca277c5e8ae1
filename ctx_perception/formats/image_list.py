"""The images, videos and categories of a COCO file, and finding an image among them."""

import logging
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, TypeVar
from urllib.parse import unquote

import msgspec
import numpy as np

from ctx_perception.core import limits
from ctx_perception.core.camera import Intrinsics
from ctx_perception.core.detections import Detections
from ctx_perception.core.errors import InputError
from ctx_perception.core.frames import Frame
from ctx_perception.core.labels import COCO_NAME_BY_ID
from ctx_perception.formats.frame_names import FrameName, parse_frame_name
from ctx_perception.formats.listed_camera import listed_intrinsics, listed_pose
from ctx_perception.formats.text import JsonFile

log = logging.getLogger(__name__)
Id = int | str
Side = Annotated[float, msgspec.Meta(ge=0, le=limits.MAX_COORDINATE)]
T = TypeVar("T")

# Label Studio puts eight hex digits before a file's name on upload, and eight more on export.
_UPLOAD_PREFIX = re.compile(r"^([0-9a-f]{8}__)?([0-9a-f]{8}-)?")


class ListedImage(msgspec.Struct, gc=False):
    id: Id
    file_name: str = ""
    width: Side | None = None
    height: Side | None = None
    video_id: Id | None = None
    frame_id: Annotated[int, msgspec.Meta(ge=0, le=2**40)] | None = None
    depth_file: str | None = None
    intrinsics: Any = None  # checked in `listed_camera`, whose errors say more
    pose: Any = None

    @property
    def size_wh(self) -> tuple[int, int] | None:
        width, height = round(self.width or 0), round(self.height or 0)
        return (width, height) if width and height else None


class Video(msgspec.Struct):
    id: Id
    fps: Annotated[float, msgspec.Meta(ge=1e-3, le=1e6)] | None = None


class Category(msgspec.Struct):
    id: Id
    name: Annotated[str, msgspec.Meta(pattern=r"\S")]


class Listing(msgspec.Struct):
    images: list[ListedImage]
    videos: list[Video] = []
    categories: Annotated[list[Category], msgspec.Meta(max_length=limits.MAX_CLASSES)] = []


def plain_id(value: Id) -> Id:
    """Return 139 for 139, "139" and "000139", and any other text as it is."""
    if isinstance(value, str) and len(value) < 40 and value.isascii() and value.isdigit():
        return int(value)
    return value


class ImageList:
    """What is known about the images that detections refer to.

    Attributes:
        images: In stream order: as listed, with each video's frames together and by `frame_id`.
        names: The class name of each category id; COCO's own where none is listed.
    """

    def __init__(self, path: Path, listing: Listing) -> None:
        self.path = path
        self._by_id = self._index("images", ((image.id, image) for image in listing.images))
        self._fps = self._index("videos", ((video.id, video.fps) for video in listing.videos))
        listed = self._index("categories", ((c.id, c.name.strip()) for c in listing.categories))
        self.names: dict[Id, str] = listed or dict(COCO_NAME_BY_ID.items())
        self.images = self._in_stream_order(listing.images)
        self._cameras = self._read_cameras()

    def by_id(self, image_id: Id) -> ListedImage | None:
        return self._by_id.get(plain_id(image_id))

    def by_name(self, name: str) -> ListedImage | None:
        """Find an image by its file's name or a bag frame's; None if several fit equally."""
        if frame := parse_frame_name(name):
            candidates = self._by_stamp.get(frame.stamp_ns, [])
            same = [image for known, image in candidates if known == frame]
            fitting = (
                same
                or [image for known, image in candidates if known.checksum == frame.checksum]
                or [image for known, image in candidates if known.could_be(frame)]
            )
            return fitting[0] if same or len(fitting) == 1 else None
        parts = _parts(name)
        listed = self._by_stem.get(parts[-1], [])
        fitting = [image for known, image in listed if known == parts] or [
            image for known, image in listed if known[-len(parts) :] == parts[-len(known) :]
        ]
        return fitting[0] if len(fitting) == 1 else None

    def by_id_and_name(self, image_id: Id, name: str) -> ListedImage | None:
        """Find an image by name. The id only decides among images whose names fit equally."""
        if named := self.by_name(name):
            return named
        image = self.by_id(image_id)
        return image if image and _parts(image.file_name)[-1] == _parts(name)[-1] else None

    def find(self, key: Id) -> ListedImage | None:
        """Find an image by its id, or else by name."""
        return self.by_id(key) or (self.by_name(key) if isinstance(key, str) else None)

    def file_of(self, image: ListedImage, folder: Path | None) -> Path | None:
        # The frames of different videos have the same names, and need their folders.
        shared = folder is not None and len(self._by_stem[_parts(image.file_name)[-1]]) > 1
        return find_image(folder, image.file_name, by_base_name=not shared)

    def frame(self, image: ListedImage, detections: Detections, image_dir: Path | None) -> Frame:
        stamp_ns, camera, world = None, "", ""
        if image.video_id is not None:
            fps = self._fps.get(video := plain_id(image.video_id))
            if fps is None or image.frame_id is None:
                raise InputError(
                    f"{self.path}: image {image.id} has a `video_id`, so it needs a `frame_id` "
                    f"and video {video} needs an `fps` under `videos`. Add them to time the stream."
                )
            stamp_ns, camera = round(image.frame_id * 1e9 / fps), f"video {video}"
            world = f"world {video}"
        load_image = image_loader(self.file_of(image, image_dir))
        intrinsics, pose = self._cameras.get(image.id, (None, None))
        return Frame(
            *(image.id, detections, image.size_wh, stamp_ns, camera, load_image),
            intrinsics=intrinsics,
            pose=pose,
            world="" if pose is None else world,
        )

    def _read_cameras(self) -> dict[Id, tuple[Intrinsics | None, np.ndarray | None]]:
        cameras, lost = {}, []
        for image in self.images:
            intrinsics = pose = None
            try:
                if image.intrinsics is not None:
                    intrinsics = listed_intrinsics(image.intrinsics, image.size_wh)
                if image.pose is not None and (pose := listed_pose(image.pose)) is None:
                    lost.append(image.id)
            except ValueError as error:
                raise InputError(f"{self.path}, image {image.id}: {error}.") from error
            if intrinsics or pose is not None:
                cameras[image.id] = intrinsics, pose
        if lost:
            log.warning(
                "%s: %d poses are not finite and are left out, the first of image %s.",
                *(self.path, len(lost), lost[0]),
            )
        return cameras

    def _index(self, field: str, pairs: Iterable[tuple[Id, T]]) -> dict[Id, T]:
        index: dict[Id, T] = {}
        for position, (key, value) in enumerate(pairs):
            if index.setdefault(plain_id(key), value) != value:
                raise InputError(
                    f"{self.path}: `{field}[{position}].id` repeats {key!r}. Ids must be unique."
                )
        return index

    def _in_stream_order(self, images: Sequence[ListedImage]) -> list[ListedImage]:
        first_seen: dict[Id, int] = {}

        def place(numbered: tuple[int, ListedImage]) -> tuple[int, int]:
            position, image = numbered
            if image.video_id is None:
                return position, 0
            return first_seen.setdefault(plain_id(image.video_id), position), image.frame_id or 0

        unique = (image for image in images if self.by_id(image.id) is image)
        return [image for _, image in sorted(enumerate(unique), key=place)]

    @cached_property
    def _by_stamp(self) -> dict[int, list[tuple[FrameName, ListedImage]]]:
        index: dict[int, list[tuple[FrameName, ListedImage]]] = {}
        for image in self.images:
            if frame := parse_frame_name(image.file_name):
                index.setdefault(frame.stamp_ns, []).append((frame, image))
        return index

    @cached_property
    def _by_stem(self) -> dict[str, list[tuple[list[str], ListedImage]]]:
        index: dict[str, list[tuple[list[str], ListedImage]]] = {}
        for image in self.images:
            *folders, name = _parts(image.file_name)
            for stem in {name, _UPLOAD_PREFIX.sub("", name)}:
                index.setdefault(stem, []).append(([*folders, stem], image))
        return index


def read_image_list(path: Path | str) -> ImageList:
    return ImageList(Path(path), JsonFile(Path(path)).parse(Listing, "a COCO file with `images`"))


def image_loader(file: Path | None) -> Callable[[], np.ndarray] | None:
    return None if file is None else partial(_load, file)


def find_image(folder: Path | None, file_name: str, by_base_name: bool = True) -> Path | None:
    """Return a listed image's file, or None if the folder does not hold it."""
    if folder is None or not file_name:
        return None
    name = file_name.replace("\\", "/")
    *parents, base = name.split("/")
    # Exports carry the labelling machine's own paths. Nothing outside the folder is opened.
    candidates = [] if Path(name).anchor or ".." in parents else [name]
    if by_base_name or parents[-1:] == [folder.resolve().name]:
        candidates += base, _UPLOAD_PREFIX.sub("", re.split(r"[/\\]|\?d=", unquote(base))[-1])
    for candidate in candidates:
        try:
            if (folder / candidate).is_file():
                return folder / candidate
        except OSError:  # such as a name too long for the file system
            continue
    return None


def _load(path: Path) -> np.ndarray:
    from ctx_perception.formats.images import read_image  # OpenCV is an extra

    return read_image(path)


def _parts(file_name: str) -> list[str]:
    """A file's folders and its name without the suffix."""
    return re.split(r"[/\\]|\?d=", re.sub(r"\.[A-Za-z]{3,4}$", "", unquote(file_name)))
