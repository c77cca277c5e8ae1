"""COCO label files."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from ctx_perception.core import limits
from ctx_perception.core.errors import InputError
from ctx_perception.core.frames import GroundTruth
from ctx_perception.formats.image_list import Id, ImageList, Listing, Side, plain_id
from ctx_perception.formats.text import JsonFile

Coordinate = Annotated[float, msgspec.Meta(ge=-limits.MAX_COORDINATE, le=limits.MAX_COORDINATE)]
TrackId = Annotated[int, msgspec.Meta(ge=-(2**62), le=2**62)]


class _Attributes(msgspec.Struct, gc=False):
    """Where CVAT puts what COCO has no field for."""

    track_id: TrackId | None = None
    difficult: bool = False


class _Annotation(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[Coordinate, Coordinate, Side, Side]
    area: Annotated[float, msgspec.Meta(ge=0)] | None = None
    iscrowd: bool | float | None = None
    track_id: TrackId | None = None
    attributes: _Attributes | list[Any] | None = None


class _LabelFile(Listing, kw_only=True):
    annotations: list[_Annotation]


def read_coco_labels(path: Path) -> tuple[ImageList, tuple[str, ...], dict[Id, GroundTruth]]:
    """Return the images, the declared classes, and the truth by image id."""
    content: _LabelFile = JsonFile(path).parse(_LabelFile, "a COCO label file")
    images = ImageList(path, content)
    groups: dict[Id, list[_Annotation]] = {image.id: [] for image in images.images}
    for position, item in enumerate(content.annotations):
        image = images.by_id(item.image_id)
        if image is None or plain_id(item.category_id) not in images.names:
            field, table = ("category_id", "categories") if image else ("image_id", "images")
            raise InputError(
                f"{path}: `annotations[{position}].{field}` is {getattr(item, field)!r}, "
                f"which is not under `{table}`. Add it there or remove the annotation."
            )
        groups[image.id].append(item)
    truths = {key: _truth(items, images.names) for key, items in groups.items()}
    return images, tuple(dict.fromkeys(images.names.values())), truths


def _truth(items: list[_Annotation], names: dict[Id, str]) -> GroundTruth:
    boxes = np.array([item.bbox for item in items], np.float64).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    extras = [
        a if isinstance(a := item.attributes, _Attributes) else _Attributes() for item in items
    ]
    tracks = [
        extra.track_id if item.track_id is None else item.track_id
        for item, extra in zip(items, extras, strict=True)
    ]
    areas = [item.bbox[2] * item.bbox[3] if item.area is None else item.area for item in items]
    return GroundTruth(
        boxes_xyxy=boxes,
        labels=np.array([names[plain_id(item.category_id)] for item in items], object),
        crowd=np.array([bool(item.iscrowd) for item in items], bool),
        difficult=np.array([extra.difficult for extra in extras], bool),
        areas=np.array(areas, np.float64),
        track_ids=np.array([-1 if track is None else track for track in tracks], np.int64),
    )
