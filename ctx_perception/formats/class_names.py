"""A label file: class names, one a line, numbered or in the order of the detector's outputs."""

import re
from pathlib import Path

from ctx_perception.core import limits
from ctx_perception.core.errors import InputError
from ctx_perception.formats.text import read_bytes

_MAX_BYTES = 4 * 2**20
_GAPS = ("???", "n/a", "__background__")
_NUMBERED = re.compile(r"([0-9]{1,9})(?: ?[:,;] ?| )(.+)")


def read_class_names(path: Path) -> tuple[str, ...]:
    """Return the name of each class number from 0 up, and "" for a number without a class.

    Blank lines and lines that start with # do not count.
    """
    try:
        text = read_bytes(path, _MAX_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: {error}. Save it as UTF-8.") from error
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
                "plain UTF-8 text, not YAML or JSON: one name a line, each with its own number "
                "or all without."
            )
    return tuple(names.get(number, "") for number in range(count))


def is_numbered(class_ids: str, label_file: str) -> bool:
    """Whether the settings of these names say what the detector's class numbers mean."""
    return class_ids != "names" or bool(label_file)


def _numbered(lines: list[str]) -> dict[int, str]:
    """Read lines such as `2  car`. Empty if the numbers belong to the names, as in `30 mph`."""
    pairs = [(int(m[1]), m[2].strip("'\"")) for m in map(_NUMBERED.fullmatch, lines) if m]
    numbered = dict(pairs)
    names = [name for name in numbered.values() if name.lower() not in _GAPS]
    is_numbering = len(numbered) == len(lines) and (0 in numbered or len(set(names)) == len(names))
    return numbered if is_numbering else {}
