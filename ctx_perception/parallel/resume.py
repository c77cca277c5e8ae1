"""Finished work, kept on disk so that a rerun skips it."""

import hashlib
import json
import logging
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np

from ctx_perception.core.detections import Detections
from ctx_perception.core.errors import InputError
from ctx_perception.formats.output import atomic_output

T = TypeVar("T")
log = logging.getLogger(__name__)
_PACKAGE = Path(__file__).parents[1]


@dataclass(frozen=True)
class ResumeCache(Generic[T]):
    """Values of one type by fingerprint, a file each. A damaged file counts as missing."""

    folder: Path
    kind: type[T]

    def get(self, key: str) -> T | None:
        try:
            stored = json.loads(self._path(key).read_bytes())
            return msgspec.convert(stored, self.kind, dec_hook=_restored)
        except (OSError, ValueError, msgspec.ValidationError):
            return None

    def put(self, key: str, value: T) -> None:
        """A value that cannot be kept costs a warning, and not the run."""
        try:
            with atomic_output(self._path(key)) as draft:
                draft.write_text(json.dumps(msgspec.to_builtins(value, enc_hook=_plain)), "ascii")
        except (InputError, OSError) as error:
            log.warning("A rerun will have to repeat this work: %s", error)

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / f"{key}.json"


def fingerprint(*parts: object) -> str:
    """Return a digest that changes with this package's code and with any part.

    A Path counts by the names, sizes and change times of its files; anything else by its repr.
    """
    digest = hashlib.sha256(_code_digest(_PACKAGE))
    for part in parts:
        if isinstance(part, Path):
            files = sorted(part.rglob("*")) if part.is_dir() else [part]
            stats = [(file, file.stat()) for file in files if file.is_file()]
            part = [(str(file.resolve()), stat.st_size, stat.st_mtime_ns) for file, stat in stats]
        digest.update(repr(part).encode(errors="replace") + b"\0")
    return digest.hexdigest()[:32]


@cache
def _code_digest(package: Path) -> bytes:
    """The version number would not do: it stays the same from one commit to the next."""
    return hashlib.sha256(b"\0".join(map(Path.read_bytes, sorted(package.rglob("*.py"))))).digest()


def _plain(value: Detections | np.ndarray) -> list[Any]:
    if isinstance(value, Detections):
        return [a.tolist() for a in (value.boxes_xyxy, value.labels, value.scores, value.ids)]
    return [value.dtype.name, value.shape, value.ravel().tolist()]


def _restored(kind: type, plain: list[Any]) -> Detections | np.ndarray:
    if kind is Detections:
        return Detections(*plain)
    dtype, shape, values = plain
    return np.array(values, dtype).reshape(shape)
