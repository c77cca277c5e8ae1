"""PASCAL VOC labels: an XML file an image."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ctx_perception.core import limits
from ctx_perception.core.errors import InputError
from ctx_perception.core.frames import GroundTruth
from ctx_perception.formats.image_list import Id, ImageList, ListedImage, Listing, plain_id
from ctx_perception.formats.text import read_bytes

_MAX_BYTES = 16 * 2**20
_MAX_DEPTH = 64
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


class _GuardedBuilder(ElementTree.TreeBuilder):
    _depth = 0

    def doctype(self, name: str, pubid: str, system: str) -> None:
        raise ValueError("it has a DOCTYPE, whose entities could expand without limit")

    def start(self, tag: Any, attributes: Any, /) -> ElementTree.Element:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise ValueError(f"it is nested more than {_MAX_DEPTH} deep")
        return super().start(tag, attributes)

    def end(self, tag: str, /) -> ElementTree.Element:
        self._depth -= 1
        return super().end(tag)


def read_voc_labels(path: Path) -> tuple[ImageList, tuple[str, ...], dict[Id, GroundTruth]]:
    """Read one XML file, or all those under a folder. Returns what `read_coco_labels` does."""
    folder = path / "Annotations" if (path / "Annotations").is_dir() else path
    files = sorted(folder.rglob("[!.]*.[xX][mM][lL]")) if folder.is_dir() else [path]
    if not files:
        raise InputError(
            f"{path} holds no VOC .xml or YOLO .txt file. For COCO labels, name the file."
        )
    images, truths = [], {}
    for file in files:
        name = file.relative_to(folder).with_suffix("").as_posix() if file != path else file.stem
        try:
            image, truth = _read_file(file, name)
        except InputError:
            raise
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            raise InputError(f"{file} is not a VOC label file: {error}.") from error
        if image.id in truths:
            raise InputError(f"{file} has the number of another file, {image.id}. Rename one.")
        images.append(image)
        truths[image.id] = truth
    classes = sorted({label for truth in truths.values() for label in truth.labels})
    return ImageList(path, Listing(images)), tuple(classes), truths


def _read_file(file: Path, name: str) -> tuple[ListedImage, GroundTruth]:
    parser = ElementTree.XMLParser(target=_GuardedBuilder())
    root = ElementTree.fromstring(read_bytes(file, _MAX_BYTES).lstrip(), parser)
    if root.tag != "annotation":
        raise ValueError(f"its root is <{root.tag}>, not <annotation>; export as PASCAL VOC")
    boxes, labels, difficult = [], [], []
    for number, item in enumerate(root.findall("object"), 1):
        place = f"object[{number}]/"
        if not (label := item.findtext("name", "").strip()):
            raise ValueError(f"`{place}name` is missing")
        box = [_number(item, f"bndbox/{corner}", place) for corner in _CORNERS]
        if box[2] < box[0] or box[3] < box[1]:
            raise ValueError(f"`{place}bndbox` has a maximum below its minimum: {box}")
        boxes.append(box)
        labels.append(label)
        difficult.append(item.findtext("difficult", "").strip().lower() in ("1", "1.0", "true"))
    corners = np.array(boxes, np.float64).reshape(-1, 4)
    # The challenge's own files count pixels from 1; labelling tools write plain coordinates.
    if "voc" in root.findtext("source/database", "").lower():
        corners[:, :2] -= 1
    width, height = (_number(root, f"size/{side}", "", 0.0) for side in ("width", "height"))
    # <filename> often goes stale when files are renamed, so only its suffix is believed.
    suffix = Path(root.findtext("filename", "").strip()).suffix or ".jpg"
    # In COCO files made from VOC, the id of 2007_000027 is 2007000027.
    image = ListedImage(
        plain_id(re.sub(r"^(\d{4})_(\d{6})$", r"\1\2", name)),
        name + suffix,
        max(width, 0),
        max(height, 0),
    )
    truth = GroundTruth.plain(corners, np.array(labels, object))
    return image, replace(truth, difficult=np.array(difficult, bool))


def _number(
    parent: ElementTree.Element, field: str, place: str, default: float | None = None
) -> float:
    text = parent.findtext(field, "").strip()
    if not text and default is not None:
        return default
    try:
        if abs(value := float(text)) <= limits.MAX_COORDINATE:
            return value
    except ValueError:
        pass
    raise ValueError(f"`{place}{field}` must be a number of pixels, not {text[:40]!r}")
