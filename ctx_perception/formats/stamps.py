"""The stamp of a serialised message that opens with a header."""

_START, _END = 4, 12  # bytes; it follows the prefix that gives the byte order


def without_stamp(data: bytes) -> bytes:
    """Return the message with a stamp of 0, as a cache key: as a rule only the stamp changes."""
    return bytes(data[:_START]) + bytes(_END - _START) + bytes(data[_END:])
