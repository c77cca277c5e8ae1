"""Reading text files, plain or gzipped, within the size limit."""

import gzip
import json
import re
import zlib
from pathlib import Path
from typing import Any

import msgspec

from ctx_perception.core import limits
from ctx_perception.core.errors import InputError

_MAX_GZIP_RATIO = 200  # indented JSON reaches about 40, a bomb 1,000
_ALWAYS_ALLOWED_BYTES = 16 * 2**20
# Python writes NaN and Infinity, which JSON lacks. Strings are matched so as to pass over them.
_NOT_FINITE = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*(?:"|\\?\Z)|(NaN|-?Infinity)', re.DOTALL)


def is_json(path: Path) -> bool:
    return path.name.lower().endswith((".json", ".json.gz"))


def printable(text: str) -> str:
    """Escape control characters, and bytes that were not text."""
    return text if text.isprintable() else repr(text)[1:-1]


def read_bytes(path: Path, limit: int = limits.MAX_TEXT_FILE_BYTES) -> bytes:
    """Return a file's content, decompressed if its name ends in .gz."""
    try:
        size = path.stat().st_size
        if size > limit:
            raise InputError(f"{path} is larger than the limit of {limit >> 20} MiB. Split it.")
        if path.suffix.lower() != ".gz":
            return path.read_bytes()
        limit = min(limit, _ALWAYS_ALLOWED_BYTES + _MAX_GZIP_RATIO * size)
        with gzip.open(path) as file:
            data = file.read(limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {reason}.") from error
    if len(data) > limit:
        raise InputError(
            f"{path} unpacks to more than {limit >> 20} MiB, the limit for its size. "
            "If it is genuine, unpack it first."
        )
    return data


def read_text(path: Path, limit: int) -> str:
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: {error}. Save it as UTF-8.") from error


def _quoted(found: re.Match[str]) -> str:
    return f'"{found[1]}"' if found[1] else found[0]


class JsonFile:
    """A JSON file, read once, that can be parsed as one shape or another."""

    def __init__(self, path: Path, content: bytes | None = None) -> None:
        """`content` stands in for the file's own."""
        self.path = path
        data = content or read_bytes(path)
        if not data:
            raise InputError(f"{path} is empty. Check what wrote it.")
        try:
            self._text = data.decode(json.detect_encoding(data))
        except UnicodeDecodeError as error:
            raise InputError(f"{path} is not Unicode text: {error}. Save it as UTF-8.") from error

    def parse(self, shape: Any, kind: str) -> Any:
        """Return the content as `shape`; `kind` says in an error what the file should be."""
        try:
            return msgspec.json.decode(self._text, type=shape, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"{self.path} is not {kind}: {error}.") from error
        except msgspec.DecodeError as error:
            if (strict := _NOT_FINITE.sub(_quoted, self._text)) != self._text:
                self._text = strict
                return self.parse(shape, kind)
            raise InputError(f"{self.path}: {error}{self._place(str(error))}.") from error
        except RecursionError as error:
            raise InputError(f"{self.path} is nested too deeply to be {kind}.") from error

    def _place(self, message: str) -> str:
        """Turn the parser's byte offset into a line and the text around it."""
        if not (found := re.search(r"\(byte (\d+)\)", message)):
            return ""
        data, offset = self._text.encode(), int(found[1])
        near = " ".join(data[max(offset - 40, 0) : offset + 20].decode(errors="replace").split())
        line = data.count(b"\n", 0, offset) + 1
        return f" on line {line}, near {near!r}"
