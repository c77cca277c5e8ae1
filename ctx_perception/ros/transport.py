"""Keeps a stalled subscriber from starving the others under Fast DDS; fastdds.xml says how."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from ctx_perception.core.scratch import try_lock

_PROFILE = Path(__file__).with_name("fastdds.xml")
_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")  # from Kilted on
_SHARED_MEMORY = Path("/dev/shm")
_MIN_FREE_BYTES = 128 * 2**20  # three nodes that start at once, and room for others
_SEGMENT_BYTES = range(24 * 2**20, 26 * 2**20)  # the profile's, with Fast DDS's overhead
_STARTING_S = 1.0  # a younger lock file may not have been locked yet


def use_large_segment() -> str | None:
    """Choose the profile, unless the user has one. Call it before `rclpy.init`.

    Returns a warning if the profile is needed and cannot be used.
    """
    if any(map(os.environ.get, _VARIABLES)) or not _SHARED_MEMORY.is_dir():
        return None
    if "fast" not in (os.environ.get("RMW_IMPLEMENTATION") or "rmw_fastrtps_cpp"):
        return None
    _remove_abandoned_segments()
    if shutil.disk_usage(_SHARED_MEMORY).free < _MIN_FREE_BYTES:
        return (
            f"{_SHARED_MEMORY} has under {_MIN_FREE_BYTES >> 20} MiB free, so Fast DDS keeps its "
            "small segment, in which one stalled subscriber can starve the others. In Docker, "
            "raise --shm-size."
        )
    os.environ.update(dict.fromkeys(_VARIABLES, str(_PROFILE)))
    return None


def _remove_abandoned_segments() -> None:
    """Free what killed nodes left. Fast DDS holds the lock of a segment that is in use."""
    for lock in _SHARED_MEMORY.glob(f"fast*_{'?' * 16}_el"):
        segment = lock.with_name(lock.name.removesuffix("_el"))
        with suppress(OSError), lock.open("rb") as file:
            is_old = time.time() - lock.stat().st_mtime > _STARTING_S
            if is_old and segment.stat().st_size in _SEGMENT_BYTES and try_lock(file):
                segment.unlink()
                lock.unlink()
