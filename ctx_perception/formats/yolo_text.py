"""YOLO's text files: a line a box, with the class number and then fractions of the image.

A fault of one line is raised as ValueError.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ctx_perception.core import limits
from ctx_perception.core.errors import InputError
from ctx_perception.formats.text import read_text

_MAX_BYTES = 16 * 2**20
_OVERHANG = 0.5  # by which a coordinate may leave the image; one in pixels goes much further
_LONGEST_PLAIN_LINE = 11  # a turned box with its score and its track
_NOT_LABELS = ("classes.txt", "train.txt", "val.txt", "valid.txt", "test.txt")


class Line(NamedTuple):
    file: Path
    number: int
    words: list[str]

    @property
    def place(self) -> str:
        return f"{self.file}, line {self.number}"


def text_files(folder: Path) -> list[Path]:
    """The files with boxes under a folder, or under its `labels` folder if it has one."""
    return sorted(
        file
        for file in labels_folder(folder).rglob("[!.]*.txt")
        if file.name not in _NOT_LABELS and not file.name.startswith("README") and file.is_file()
    )


def labels_folder(folder: Path) -> Path:
    return folder / "labels" if (folder / "labels").is_dir() else folder


def read_lines(file: Path) -> Iterator[Line]:
    lines = read_text(file, _MAX_BYTES).splitlines()
    used = [(n, line) for n, line in enumerate(lines, 1) if line.strip()[:1] not in ("", "#")]
    if len(used) > limits.MAX_BOXES:
        raise InputError(f"{file} has {len(used)} boxes; the limit is {limits.MAX_BOXES}.")
    return (Line(file, number, line.split()) for number, line in used)


def check_not_keypoints(lengths: Iterable[int], folder: Path) -> None:
    """Only `data.yaml` tells keypoints from a polygon. Polygons, though, differ in length."""
    first, *others = [*lengths] or [0]
    if others and set(others) == {first} and first > _LONGEST_PLAIN_LINE:
        raise InputError(
            f"Every line in {folder} has {first} numbers, so they seem to hold keypoints. Give "
            "the data.yaml with their `kpt_shape` as --labels or --images."
        )


def numbers(words: list[str]) -> list[float]:
    try:
        return list(map(float, words))
    except ValueError:
        raise ValueError(f"{' '.join(words)[:60]!r} is not numbers parted by spaces") from None


def class_number(value: float) -> int:
    if not (value.is_integer() and 0 <= value < limits.MAX_CLASSES):
        raise ValueError(f"the class must be a whole number from 0, not {value:g}")
    return int(value)


def box_xyxy(values: list[float], size_wh: tuple[int, int]) -> list[float]:
    """Return the corners in pixels, from a centre and a size or from a polygon's points."""
    if len(values) != 4 and (len(values) < 6 or len(values) % 2):
        raise ValueError(
            f"{len(values)} coordinates are neither a box (x, y, width, height) nor a polygon"
        )
    if outside := [value for value in values if not -_OVERHANG <= value <= 1 + _OVERHANG]:
        raise ValueError(f"coordinates must be fractions of the image, not {outside[0]:g}")
    if len(values) == 4:
        x, y, width, height = values
        if min(width, height) < 0:
            raise ValueError("the width or height is negative")
        values = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    xs, ys, (width, height) = values[::2], values[1::2], size_wh
    return [min(xs) * width, min(ys) * height, max(xs) * width, max(ys) * height]
