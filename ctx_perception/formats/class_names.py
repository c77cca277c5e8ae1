"""A label file: class names, one a line, numbered or in the order of the detector's outputs."""

import re
from enum import Enum
from pathlib import Path

from ctx_perception.core import limits
from ctx_perception.core.errors import InputError
from ctx_perception.formats.text import read_text
from ctx_perception.formats.yolo_dataset import is_yaml, read_yolo_dataset

_MAX_BYTES = 4 * 2**20
_GAPS = ("???", "n/a", "__background__")
_NUMBERED = re.compile(r"([0-9]{1,9})(?: ?[:,;] ?| )(.+)")


class Numbering(Enum):
    """Whether the settings say what the detector's class numbers mean, and whose those are."""

    NONE = "the list's category ids"
    GIVEN = "class numbers"
    YOLO = "class numbers of a YOLO model"

    @classmethod
    def of(cls, class_ids: str, label_file: str) -> "Numbering":
        if class_ids not in ("names", "label_file"):
            return cls.YOLO if class_ids == "coco_index" else cls.GIVEN
        if label_file or class_ids == "label_file":
            return cls.YOLO if is_yaml(Path(label_file)) else cls.GIVEN
        return cls.NONE


def read_class_names(path: Path) -> tuple[str, ...]:
    """Return the name of each class number from 0 up, and "" for a number without a class.

    Blank lines and lines that start with # do not count. A YOLO data.yaml gives its `names`.
    """
    if is_yaml(path):
        return read_yolo_dataset(path).names
    text = read_text(path, _MAX_BYTES)
    spaced = (" ".join(line.split()) for line in text.splitlines())
    lines = [line for line in spaced if line and not line.startswith("#")]
    listed = _numbered(lines) or dict(enumerate(lines))
    names = {number: name for number, name in listed.items() if name.lower() not in _GAPS}
    count = max(listed) + 1 if names else 0
    if not 0 < count <= limits.MAX_CLASSES:
        raise InputError(
            f"{path} lists {count} names. A label file has one class name a line, "
            f"and at most {limits.MAX_CLASSES}."
        )
    for name in names.values():
        if re.search(r"[\x00-\x1f{}\[\]]|:$|^\d+: ", name):
            raise InputError(
                f"{path} has the line {name[:40]!r}, which is not a class name. A label file is "
                "a data.yaml, or plain UTF-8 text: one name a line, each with its own number "
                "or all without."
            )
    return tuple(names.get(number, "") for number in range(count))


def _numbered(lines: list[str]) -> dict[int, str]:
    """Read lines such as `2  car`. Empty if the numbers belong to the names, as in `30 mph`."""
    pairs = [(int(m[1]), m[2].strip("'\"")) for m in map(_NUMBERED.fullmatch, lines) if m]
    numbered = dict(pairs)
    names = [name for name in numbered.values() if name.lower() not in _GAPS]
    is_numbering = len(numbered) == len(lines) and (0 in numbered or len(set(names)) == len(names))
    return numbered if is_numbering else {}
