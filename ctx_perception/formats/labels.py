"""Labels of any format, and finding those of a frame."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from ctx_perception.core.errors import InputError
from ctx_perception.core.frames import Frame, GroundTruth
from ctx_perception.formats import yolo_labels
from ctx_perception.formats.coco_labels import read_coco_labels
from ctx_perception.formats.coco_results import image_names
from ctx_perception.formats.image_list import Id, ImageList, read_image_list
from ctx_perception.formats.text import is_json
from ctx_perception.formats.voc import read_voc_labels
from ctx_perception.formats.yolo_dataset import is_yaml
from ctx_perception.formats.yolo_text import text_files


@dataclass(frozen=True)
class Labels:
    """A label file's images and classes, with the truth by image id."""

    images: ImageList
    classes: tuple[str, ...]
    truths: dict[Id, GroundTruth]

    @cached_property
    def digest(self) -> str:
        """Changes with any label. Those of a data.yaml are in other files than itself."""
        plain = msgspec.json.encode(
            [self.images.images, list(self.truths.values())], enc_hook=lambda array: array.tolist()
        )
        return hashlib.sha256(plain).hexdigest()

    def truth(self, frame: Frame) -> GroundTruth | None:
        """The frame's objects, or None if nobody labelled it."""
        image = self.images.find(frame.key)
        return self.truths[image.id] if image else None


def read_labels(
    path: Path | str,
    *,
    detections: Path | None = None,
    image_dir: Path | None = None,
    size_wh: tuple[int, int] | None = None,
    class_name: Callable[[str], str] = str,
) -> Labels:
    """Read a COCO file, a YOLO data.yaml, or VOC or YOLO files. The keywords serve YOLO's.

    Args:
        detections: Only the splits of a data.yaml that these were made on are read.
        image_dir, size_wh: The images of a folder of labels, if not beside it; or their one size.
        class_name: Names the class numbers, where the labels come without names.
    """
    path = Path(path)
    if (path / yolo_labels.DATA_YAML).is_file():
        path /= yolo_labels.DATA_YAML
    if is_json(path):
        return Labels(*read_coco_labels(path))
    if is_yaml(path):
        wanted = image_names(detections) if detections else None
        return Labels(*yolo_labels.read_dataset_labels(path, wanted))
    if path.is_dir() and not any(path.rglob("*.[xX][mM][lL]")) and text_files(path):
        return Labels(*yolo_labels.read_folder_labels(path, image_dir, size_wh, class_name))
    if path.is_dir() or path.suffix.lower() == ".xml":
        return Labels(*read_voc_labels(path))
    if not path.exists():
        raise InputError(f"Cannot read {path}: no such file or folder.")
    raise InputError(
        f"{path} is not a label file. Give a COCO .json or .json.gz file, a YOLO data.yaml, or a "
        "folder of VOC .xml or YOLO .txt files; unpack an exported archive first."
    )


def read_listing(path: Path | str, detections: Path | None = None) -> ImageList:
    """Read the images and classes of a COCO file or of a data.yaml."""
    path = Path(path)
    return (
        read_labels(path, detections=detections).images if is_yaml(path) else read_image_list(path)
    )
