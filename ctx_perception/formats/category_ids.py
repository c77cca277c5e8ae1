"""What the `category_id` of a result file's rows stands for."""

import logging
from collections.abc import Collection
from pathlib import Path

from ctx_perception.core.labels import COCO_NAME_BY_ID, COCO_NAMES
from ctx_perception.formats.class_names import Numbering
from ctx_perception.formats.image_list import Id, ImageList, plain_id
from ctx_perception.formats.yolo_labels import YoloImages

log = logging.getLogger(__name__)


class ClassNumbers(dict[Id, str]):
    """Class numbers as text, like a message's `class_id`, for the refiner's settings to name.

    Attributes:
        first_id: The category id of class number 0.
    """

    def __init__(self, first_id: int = 0) -> None:
        self.first_id = first_id

    def __missing__(self, category_id: Id) -> str:
        key = plain_id(category_id)
        return key if isinstance(key, str) else str(key - self.first_id)


class ClassNames(dict[Id, str]):
    """Class names by category id. An id without a name gets one that no model knows."""

    def __missing__(self, category_id: Id) -> str:
        key = plain_id(category_id)
        return self.get(key) or (key if isinstance(key, str) else f"category {key}")


def category_names(
    path: Path,
    ids: Collection[Id],
    has_file_names: bool,
    images: ImageList | None,
    numbered: Numbering,
) -> ClassNumbers | ClassNames:
    """Return the label of each category id, given those that occur.

    Ultralytics' `save_json` gives each row a `file_name`. It counts classes from 1, where all its
    other files count from 0, and on COCO itself it writes COCO's ids.
    """
    numbers = [key for key in map(plain_id, ids) if isinstance(key, int)]
    lowest, highest = min(numbers, default=0), max(numbers, default=0)
    from_one = has_file_names and lowest > 0
    if numbered is not Numbering.NONE:
        if not (from_one and numbered is Numbering.YOLO):
            return ClassNumbers()
        log.info("%s: category ids count from 1, as Ultralytics' save_json writes them.", path)
        return ClassNumbers(1)
    if isinstance(images, YoloImages) and images.is_named:
        count = max(map(int, images.names)) + 1
        if lowest > 0 and count == len(COCO_NAMES) and highest > count:
            return ClassNames(COCO_NAME_BY_ID.items())
        first_id = int(from_one or (lowest > 0 and highest == count))
        return ClassNames((int(key) + first_id, name) for key, name in images.names.items())
    if images is None and from_one and highest <= len(COCO_NAMES):
        log.warning(
            "%s: category ids are taken as COCO's. If Ultralytics' save_json wrote it on other "
            "data, give that data.yaml as --images.",
            path,
        )
    return ClassNames((images.names if images else COCO_NAME_BY_ID).items())
