"""The JSON files that hold object maps."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from ctx_perception.core.errors import InputError
from ctx_perception.core.object_map import ObjectMap
from ctx_perception.formats.output import atomic_output, check_replaceable, protect_inputs
from ctx_perception.formats.text import JsonFile


class _AnyMap(msgspec.Struct, forbid_unknown_fields=True):
    version: int
    frame_id: str
    objects: list[msgspec.Raw]


def check_map_file(path: Path, others: Sequence[Path]) -> None:
    """Refuse a name that would replace one of the other files, or anything but an earlier map."""
    if path.suffix.lower() != ".json" or path.is_dir():
        raise InputError(f"--objects writes a .json file, and cannot write {path}.")
    protect_inputs(path, *others)
    check_replaceable(path)
    if path.is_file() and path.stat().st_size:
        try:
            JsonFile(path).parse(_AnyMap, "a map")
        except InputError as error:
            raise InputError(
                f"{path} is not an object map, and would be lost. Choose another name."
            ) from error


def write_maps(path: Path, maps: Sequence[ObjectMap], others: Sequence[Path]) -> list[Path]:
    """Write one map to `path`, or each of several beside it under its world's name."""
    names = [re.sub(r"[^\w-]+", "_", found.frame_id)[:60] for found in maps]
    if len({name.casefold() for name in names}) < len(names):
        names = [f"{name}_{number}" for number, name in enumerate(names, 1)]
    files = [path] if len(maps) == 1 else [named_after(path, name) for name in names]
    for file in files:
        check_map_file(file, others)
    for file, found in zip(files, maps, strict=True):
        with atomic_output(file) as draft:
            draft.write_bytes(msgspec.json.format(msgspec.json.encode(found), indent=1) + b"\n")
    return files


def named_after(path: Path, name: str) -> Path:
    """`map.json` and `monday` give `map.monday.json`."""
    return path.with_name(f"{path.stem}.{name}{path.suffix}")


def map_files(path: Path) -> list[Path]:
    """The files that `write_maps` may have written."""
    return [path, *sorted(path.parent.glob(f"{glob.escape(path.stem)}.*{path.suffix}"))]
