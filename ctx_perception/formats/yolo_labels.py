"""YOLO labels: a text file an image, found from a `data.yaml` or from their folder."""

import logging
import os
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import numpy as np

from ctx_perception.core.errors import InputError
from ctx_perception.core.frames import GroundTruth
from ctx_perception.formats import yolo_text
from ctx_perception.formats.class_names import read_class_names
from ctx_perception.formats.image_header import is_photo, upright_size
from ctx_perception.formats.image_list import (
    Category,
    Id,
    ImageList,
    ListedImage,
    Listing,
    plain_id,
)
from ctx_perception.formats.yolo_dataset import YoloDataset, photos_under, read_yolo_dataset

log = logging.getLogger(__name__)
DATA_YAML = "data.yaml"
_NAME_FILES = "classes.txt", "obj.names"  # of labelImg and Label Studio; of Darknet and CVAT

Size = tuple[int, int]
YoloLabels = tuple[ImageList, tuple[str, ...], dict[Id, GroundTruth]]


class YoloImages(ImageList):
    """Photos on disk, each known by its name. Category ids are YOLO's class numbers.

    Attributes:
        dataset: Their `data.yaml`, if there is one.
    """

    def __init__(
        self,
        path: Path,
        sizes: dict[Path, Size],
        names: Sequence[str] = (),
        dataset: YoloDataset | None = None,
    ) -> None:
        root = os.path.commonpath([file.parent for file in sizes])
        relative = [file.relative_to(root).as_posix() for file in sizes]
        ids = [plain_id(file.stem) for file in sizes]
        keys = ids if len(set(ids)) == len(ids) else relative
        listed = zip(keys, relative, sizes.values(), strict=True)
        images = [ListedImage(key, name, *size) for key, name, size in listed]
        categories = [Category(number, name) for number, name in enumerate(names) if name]
        super().__init__(path, Listing(images, categories=categories))
        self.dataset, self.is_named = dataset, bool(categories)
        self.files: dict[Id, Path] = dict(zip(keys, sizes, strict=True))

    def file_of(self, image: ListedImage, folder: Path | None) -> Path | None:
        file = self.files[image.id]
        if is_photo(file) and (folder is None or file.is_relative_to(os.path.abspath(folder))):
            return file
        return super().file_of(image, folder)


def photo_sizes(files: Sequence[Path], source: Path) -> dict[Path, Size]:
    """A photo that cannot be read is left out, as it is by Ultralytics."""
    sizes, faults = {}, []
    for file in files:
        try:
            sizes[Path(os.path.abspath(file))] = upright_size(file)
        except InputError as error:
            faults.append(str(error))
    if not sizes:
        raise InputError(faults[0] if faults else f"{source} holds no photos.")
    if faults:
        log.warning("Left out %d images of %s. The first: %s", len(faults), source, faults[0])
    return sizes


def read_dataset_labels(path: Path, wanted: Collection[str] | None) -> YoloLabels:
    """Read the splits of a `data.yaml` that hold the images of these names; with None, all."""
    dataset = read_yolo_dataset(path)
    splits = dataset.images(wanted)
    sizes = photo_sizes([file for files in splits.values() for file in files], path)
    log.info("%s: reading %d images of %s.", path, len(sizes), " and ".join(splits))
    files = [_label_file(photo) for photo in sizes]
    return _read(path, sizes, files, dataset.names, dataset, str)


def read_folder_labels(
    path: Path, image_dir: Path | None, size_wh: Size | None, class_name: Callable[[str], str]
) -> YoloLabels:
    """Read a folder of text files. `class_name` names the numbers if no file nearby does."""
    folder = Path(os.path.abspath(yolo_text.labels_folder(path)))
    texts = {
        file.relative_to(folder).with_suffix(""): file for file in yolo_text.text_files(folder)
    }
    photo_folder = Path(os.path.abspath(image_dir or _sibling(folder, "labels", "images")))
    if photos := photos_under(photo_folder):
        sizes = photo_sizes(photos, photo_folder)
        stems = [photo.relative_to(photo_folder).with_suffix("") for photo in sizes]
        files = [texts.get(stem) for stem in stems]
        if orphans := sorted(texts.keys() - set(stems)):
            message = f"{len(orphans)} label files, such as {texts[orphans[0]]}, have no image in"
            if len(orphans) == len(texts):
                raise InputError(f"{message} {photo_folder}. Give their folder as --image-dir.")
            log.warning("%s %s, and are left out.", message, photo_folder)
    elif size_wh:
        sizes, files = dict.fromkeys(texts.values(), size_wh), list(texts.values())
    else:
        raise InputError(
            f"The boxes in {path} are fractions of images that are not beside them. Give the "
            "data.yaml, or --image-dir, or --image-width and --image-height."
        )
    nearby = folder, *list(folder.parents)[:2]
    described = [read_yolo_dataset(f) for near in nearby if (f := near / DATA_YAML).is_file()]
    if described:
        return _read(path, sizes, files, described[0].names, described[0], class_name)
    listed = [f for near in nearby[:2] for name in _NAME_FILES if (f := near / name).is_file()]
    return _read(
        path, sizes, files, read_class_names(listed[0]) if listed else (), None, class_name
    )


def _label_file(photo: Path) -> Path | None:
    file = _sibling(photo.parent, "images", "labels") / f"{photo.stem}.txt"
    return file if file.is_file() else None


def _sibling(folder: Path, old: str, new: str) -> Path:
    """The folder with its last `old` part renamed, if that exists; otherwise the folder itself."""
    parts = list(folder.parts)
    if old in parts:
        parts[len(parts) - 1 - parts[::-1].index(old)] = new
    return Path(*parts) if Path(*parts).is_dir() else folder


def _read(
    path: Path,
    sizes: dict[Path, Size],
    files: Sequence[Path | None],
    names: Sequence[str],
    dataset: YoloDataset | None,
    class_name: Callable[[str], str],
) -> YoloLabels:
    frames: list[list[tuple[int, list[float]]]] = []
    lengths, keypoint_values = [], dataset.keypoint_values if dataset else 0
    for size_wh, file in zip(sizes.values(), files, strict=True):
        lines = list(yolo_text.read_lines(file)) if file else []
        lengths += [len(line.words) for line in lines]
        frames.append([_object(line, size_wh, names, keypoint_values) for line in lines])
    if dataset is None:
        yolo_text.check_not_keypoints(lengths, path)
    if not names:
        highest = max((number for objects in frames for number, _ in objects), default=0)
        names = [class_name(str(number)) for number in range(highest + 1)]
    images = YoloImages(path, sizes, names, dataset)
    truths = {
        image.id: GroundTruth.plain(
            np.array([box for _, box in objects]), np.array([names[n] for n, _ in objects], object)
        )
        for image, objects in zip(images.images, frames, strict=True)
    }
    return images, tuple(dict.fromkeys(images.names.values())), truths


def _object(
    line: yolo_text.Line, size_wh: Size, names: Sequence[str], keypoint_values: int
) -> tuple[int, list[float]]:
    try:
        first, *values = yolo_text.numbers(line.words)
        number = yolo_text.class_number(first)
        if names and not any(names[number : number + 1]):
            raise ValueError(f"class {number} has no name; the names end at {len(names) - 1}")
        if len(values) == 5:
            raise ValueError("it has a sixth number, as a prediction has. A label has five")
        is_pose = len(values) == 4 + keypoint_values
        return number, yolo_text.box_xyxy(values[:4] if is_pose else values, size_wh)
    except ValueError as error:
        raise InputError(f"{line.place}: {error}.") from error
