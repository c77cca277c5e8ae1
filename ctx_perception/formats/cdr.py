"""What the codecs of serialised ROS 2 messages (CDR) share.

A message opens with a four-byte prefix that gives its byte order. A header is int32 seconds, uint32
nanoseconds and a string. A string is its uint32 length, then its bytes and a closing NUL. Each
number is aligned to its own size, counted from the prefix's end.
"""

import sys
from functools import cache, lru_cache
from struct import Struct, calcsize
from struct import error as StructError
from typing import Any

import numpy as np

from ctx_perception.core.errors import InputError


class ByteOrder:
    """The packers of one byte order."""

    def __init__(self, mark: str) -> None:
        self.mark = mark
        self.native = (mark == "<") == (sys.byteorder == "little")
        self.float64 = np.dtype(mark + "f8")
        self.header = Struct(mark + "iII")
        self.count = Struct(mark + "I").pack
        self.score = Struct(mark + "d").pack
        self.box = Struct(mark + "5d").pack
        self.identity_pose = Struct(mark + "43d").pack(*[0] * 6, 1, *[0] * 36)
        self.string = lru_cache(4096)(self._string)
        self.class_id = (lru_cache(4096)(self._class_id), lru_cache(4096)(self._shifted_class_id))

    def _string(self, text: str) -> bytes:
        raw = text.encode("utf-8", "surrogateescape")
        return self.count(len(raw) + 1) + raw + bytes(4 - len(raw) % 4)

    def _class_id(self, text: str) -> bytes:
        """A string that starts on an eight-byte boundary, padded to the next one."""
        packed = self._string(text)
        return packed + bytes(len(packed) % 8)

    def _shifted_class_id(self, text: str) -> bytes:
        """A string that starts halfway between two eight-byte boundaries, padded to the next."""
        packed = self._string(text)
        return packed + bytes(4 - len(packed) % 8)


LITTLE_ENDIAN = b"\x00\x01"
ORDERS = {LITTLE_ENDIAN: ByteOrder("<"), b"\x00\x00": ByteOrder(">")}


class Reader:
    """Takes a message's fields in order. Raises InputError where they run out."""

    def __init__(self, data: bytes) -> None:
        if (order := ORDERS.get(bytes(data[:2]))) is None:
            raise damaged(data)
        self._data, self._order, self._at = data, order, 4

    def numbers(self, layout: str) -> tuple[Any, ...]:
        """Read numbers that are all of one size, given in the letters of `struct`."""
        packer, alignment = _packer(self._order.mark, layout)
        start = self._at + (4 - self._at) % alignment
        self._at = start + packer.size
        try:
            return packer.unpack_from(self._data, start)
        except StructError:
            raise damaged(self._data) from None

    def octets(self) -> memoryview:
        """Read a uint8[] without copying it."""
        (length,) = self.numbers("I")
        self._at += length
        if self._at > len(self._data):
            raise damaged(self._data)
        return memoryview(self._data)[self._at - length : self._at]

    def string(self) -> str:
        return text(bytes(self.octets()[:-1]))

    def header(self) -> tuple[int, str]:
        seconds, nanoseconds = self.numbers("iI")
        return seconds * 10**9 + nanoseconds, self.string()

    def skip_float64(self, count: int) -> None:
        if count:
            self._at += (4 - self._at) % 8 + 8 * count


@cache
def _packer(mark: str, layout: str) -> tuple[Struct, int]:
    return Struct(mark + layout), calcsize(mark + layout[-1])


@lru_cache(4096)
def text(raw: bytes) -> str:
    # Some detectors put a class index in class_id as one raw byte; it has to survive the trip.
    return raw.decode("utf-8", "surrogateescape")


def read_header(data: bytes) -> tuple[int, str]:
    """Return the stamp in nanoseconds and the frame id of any message that opens with a header."""
    try:
        seconds, nanoseconds, length = ORDERS[data[:2]].header.unpack_from(data, 4)
    except (KeyError, StructError):
        raise damaged(data) from None
    if 16 + length > len(data):
        raise damaged(data)
    return seconds * 10**9 + nanoseconds, text(data[16 : 15 + length])


def pack_header(stamp_ns: int, frame_id: str) -> bytes:
    """Return a little-endian header, padded to four bytes."""
    order = ORDERS[LITTLE_ENDIAN]
    try:
        stamp = order.header.pack(*divmod(stamp_ns, 10**9), 0)[:8]
    except StructError:
        raise InputError(f"The stamp {stamp_ns} ns does not fit a ROS header.") from None
    return stamp + order.string(frame_id)


def without_stamp(data: bytes) -> bytes:
    """Return a message with a stamp of 0, as a cache key: as a rule only the stamp changes."""
    return bytes(data[:4]) + bytes(8) + bytes(data[12:])


def damaged(data: bytes) -> InputError:
    return InputError(
        f"A message of {len(data)} bytes is cut short, damaged or of another type. Check that its "
        "publisher uses the message definitions of ROS 2 Humble or later."
    )
