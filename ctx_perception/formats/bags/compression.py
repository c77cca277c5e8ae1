"""Unpacking a bag's files, chunks and messages, up to where they are cut and within a limit."""

import bz2
import io
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import lz4.frame  # type: ignore[import-untyped]

from ctx_perception.core import limits
from ctx_perception.formats.output import reporting_full_disk

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_RECORD_BYTES = 10 * limits.MAX_IMAGE_PIXELS  # holds the largest image, at 8 bytes a pixel
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_OPENERS: dict[str, Any] = {"zstd": zstd.open, "lz4": lz4.frame.open, "bz2": bz2.open}


def unpack(data: bytes, compression: str) -> bytes:
    """Return as much of the content as can be had; nothing if the compression is unknown."""
    if compression not in _OPENERS:
        return data if compression in ("", "none") else b""
    content = io.BytesIO()
    _copy(_OPENERS[compression](io.BytesIO(data)), content, MAX_RECORD_BYTES)
    return content.getvalue()


def unpack_file(path: Path, target: Path) -> None:
    with reporting_full_disk(f"{target}, which is {path} unpacked"), target.open("wb") as content:
        _copy(zstd.open(path), content, sys.maxsize)


def _copy(packed: Any, content: BinaryIO, limit: int) -> None:
    with packed:
        while content.tell() < limit:
            block = b""
            with suppress(EOFError, OSError, RuntimeError, zstd.ZstdError):
                block = packed.read1(2**17)
            if not block:
                return
            content.write(block)
