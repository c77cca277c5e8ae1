"""A YOLO data set's `data.yaml`: its class names, and the images of each split."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from math import prod
from pathlib import Path, PurePosixPath
from typing import Annotated

import msgspec

from ctx_perception.core import limits
from ctx_perception.core.errors import InputError
from ctx_perception.formats.image_header import is_photo
from ctx_perception.formats.text import read_text

_MAX_YAML_BYTES = 2**20
_MAX_LIST_BYTES = 256 * 2**20
_Name = str | int | float | bool
_Split = str | list[str] | None
_Number = Annotated[int, msgspec.Meta(ge=0, lt=limits.MAX_CLASSES)]


class _DataYaml(msgspec.Struct):
    names: list[_Name] | dict[_Number, _Name]
    nc: int | None = None
    path: str | None = None
    val: _Split = None
    validation: _Split = None
    test: _Split = None
    train: _Split = None
    kpt_shape: tuple[_Number, _Number] | None = None


@dataclass(frozen=True)
class YoloDataset:
    """What a `data.yaml` says. Its `download` script is never run.

    Attributes:
        names: The name of each class number; "" for a number without a class.
        root: The `path` that the splits are relative to, as written.
        splits: The folders or lists of images of each split, `val` first.
        keypoint_values: How many numbers follow a box on its line.
    """

    path: Path
    names: tuple[str, ...]
    root: str
    splits: dict[str, list[str]]
    keypoint_values: int

    def images(self, wanted: Collection[str] | None) -> dict[str, list[Path]]:
        """Return the images of the splits that hold the wanted names, or with None of all."""
        found = {split: list(self._images(split)) for split in self.splits}
        found = {split: files for split, files in found.items() if files}
        if not found:
            entries = [entry for entries in self.splits.values() for entry in entries]
            raise InputError(
                f"{self.path}: no images are at {entries[0]!r} or in the other splits. Set `path` "
                "to the data set's folder, or put the file into that folder."
                if entries
                else f"{self.path} has no `val`, `test` or `train` that says where the images are."
            )
        if wanted is None:
            return found
        stems = {split: {_key(file.stem) for file in files} for split, files in found.items()}
        left, chosen = set(map(_key, wanted)), []
        while left & stems[best := max(stems, key=lambda split: len(left & stems[split]))]:
            chosen.append(best)
            left -= stems[best]
        return {split: found[split] for split in chosen or list(found)[:1]}

    def _images(self, split: str) -> Iterator[Path]:
        for place in filter(None, map(self._locate, self.splits[split])):
            if place.is_dir():
                yield from photos_under(place)
            else:
                lines = read_text(place, _MAX_LIST_BYTES).splitlines()
                files = (self._locate(line.strip(), place.parent) for line in lines if line.strip())
                yield from (file for file in files if file and is_photo(file))

    def _locate(self, entry: str, *near: Path) -> Path | None:
        """Look where Ultralytics does, and then for the path's end beside this file.

        Roboflow writes `../valid/images`, and many files carry another machine's paths.
        """
        folder, root = self.path.parent, os.path.expanduser(self.root.replace("\\", "/"))
        entry = entry.replace("\\", "/")
        places = [base / entry for base in (*near, folder / root, Path(root or folder), folder)]
        parts = [part for part in PurePosixPath(entry).parts if part not in ("/", "..")]
        places += [folder.joinpath(*parts[cut:]) for cut in range(max(len(parts) - 1, 1))]
        return next((Path(os.path.abspath(p)) for p in places if os.path.exists(p)), None)


def _key(stem: str) -> str:
    """An image id of 139 is that of 000139.jpg."""
    return stem.lstrip("0") if stem.isdigit() else stem


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def photos_under(folder: Path) -> list[Path]:
    return sorted(filter(is_photo, folder.rglob("[!.]*")))


def read_yolo_dataset(path: Path) -> YoloDataset:
    from ruamel.yaml import YAML, YAMLError

    text = read_text(path, _MAX_YAML_BYTES)
    try:
        content = msgspec.convert(YAML(typ="safe").load(text), _DataYaml, strict=False)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = f", line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", None) or error
        raise InputError(f"{path}{line} is not valid YAML: {problem!s:.200}.") from error
    except (msgspec.ValidationError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not a YOLO data.yaml with `names`: {error}.") from error
    listed = content.names if isinstance(content.names, dict) else dict(enumerate(content.names))
    if not 0 < len(listed) <= limits.MAX_CLASSES:
        raise InputError(f"{path} has {len(listed)} `names`; give 1 to {limits.MAX_CLASSES}.")
    if content.nc not in (None, len(listed)):
        raise InputError(f"{path} has `nc: {content.nc}` but {len(listed)} `names`. Correct one.")
    splits = {
        "val": content.val or content.validation,
        "test": content.test,
        "train": content.train,
    }
    return YoloDataset(
        path,
        tuple(" ".join(str(listed.get(number, "")).split()) for number in range(max(listed) + 1)),
        content.path or "",
        {name: [at] if isinstance(at, str) else at for name, at in splits.items() if at},
        prod(content.kpt_shape or [0]),
    )
