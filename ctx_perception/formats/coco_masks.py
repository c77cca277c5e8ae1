"""The segmentations in a COCO label file: polygons and run-length masks."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from ctx_perception.core.errors import InputError
from ctx_perception.formats.coco_labels import Coordinate
from ctx_perception.formats.image_list import Id, ImageList, plain_id
from ctx_perception.formats.text import JsonFile, is_json

Count = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]


class RunLengths(msgspec.Struct):
    size: tuple[Count, Count]  # height, width
    counts: list[Count] | str


Segmentation = list[list[Coordinate]] | RunLengths


class _Annotation(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    segmentation: Segmentation | None = None


class _MaskFile(msgspec.Struct):
    annotations: list[_Annotation]


def read_masks(images: ImageList) -> dict[Id, dict[str, list[Segmentation]]]:
    """Return, by image id and class name, the segmentations in the label file of `images`."""
    path: Path = images.path
    items = []
    if is_json(path):
        items = JsonFile(path).parse(_MaskFile, "a COCO file with segmentations").annotations
    masks: dict[Id, dict[str, list[Segmentation]]] = {image.id: {} for image in images.images}
    missing = sum(not item.segmentation for item in items)
    if missing or not items:
        raise InputError(
            f"{path} has {f'{missing} objects without a' if missing < len(items) else 'no'} "
            "`segmentation`. Masking needs a polygon or RLE mask for every object: export the "
            "labels as COCO instance segmentation."
        )
    for item in items:
        if image := images.by_id(item.image_id):
            name = images.names[plain_id(item.category_id)]
            masks[image.id].setdefault(name, []).append(item.segmentation)
    return masks


def rasterise(segmentations: Sequence[Segmentation], size_wh: tuple[int, int]) -> np.ndarray:
    """Return (H, W) bool: the pixels that any of the segmentations covers."""
    from faster_coco_eval.core import mask as coco

    width, height = size_wh
    covered = np.zeros((height, width), bool)
    for item in segmentations:
        if isinstance(item, RunLengths) and item.size != (height, width):
            raise InputError(
                f"A mask is {item.size[1]}x{item.size[0]} but its image is {width}x{height}. "
                "Use the images that were labelled, at their own size."
            )
        try:
            if isinstance(item, RunLengths):
                runs = {"size": [height, width], "counts": item.counts}
                parts = [
                    runs if isinstance(item.counts, str) else coco.frPyObjects(runs, *item.size)
                ]
            else:
                # The rasteriser walks every edge, however far outside the image it reaches.
                reach = 4 * max(size_wh)
                polygons = [np.clip(p, -reach, reach).tolist() for p in item if len(p) >= 6]
                parts = coco.frPyObjects(polygons, height, width) if polygons else []
            for part in parts:
                covered |= coco.decode(part).astype(bool)
        except (ValueError, RuntimeError) as error:
            raise InputError(f"A mask is damaged; export the labels again. {error}") from error
    return covered
