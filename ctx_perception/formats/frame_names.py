"""Names for a bag's frames that survive a trip through a labelling tool.

A name ends in the camera, the stamp and a checksum of the image. Tools put folders, prefixes
and suffixes around it, and the bag may be renamed or recorded again; those three stay.
"""

import re
import zlib
from typing import NamedTuple

import numpy as np

NO_IMAGE = "000000"
_PATTERN = re.compile(r"-([0-9a-f]{4})-(\d{19})-([0-9a-f]{6})")
_YEAR_2001_NS = 10**18


class FrameName(NamedTuple):
    camera: str
    stamp_ns: int
    checksum: str

    def could_be(self, other: "FrameName") -> bool:
        """Whether two frames with one stamp but different checksums can be the same frame.

        A wall-clock stamp is unique to a camera's frame. Simulated time starts again in every
        recording, so there a different image means a different frame.
        """
        return self.camera == other.camera and (
            self.stamp_ns >= _YEAR_2001_NS or NO_IMAGE in (self.checksum, other.checksum)
        )


def frame_name(recording: str, camera: str, stamp_ns: int, checksum: str) -> str:
    # Short and plain: Label Studio cuts names at 100 characters and drops unusual ones.
    prefix = re.sub(r"[^A-Za-z0-9_]+", "_", recording)[:28]
    camera_sum = zlib.crc32(camera.encode(errors="replace")) & 0xFFFF
    return f"{prefix}-{camera_sum:04x}-{max(stamp_ns, 0):019d}-{checksum}"


def image_checksum(data: np.ndarray) -> str:
    """A checksum of a few thousand bytes spread over an image message's data."""
    sample = data[:: len(data) >> 12 | 1].tobytes()
    return f"{zlib.crc32(sample) & 0xFFFFFF or 1:06x}"


def parse_frame_name(text: int | str) -> FrameName | None:
    """Find a frame's name within a file name."""
    found = _PATTERN.search(str(text))
    return FrameName(found[1], int(found[2]), found[3]) if found else None
