"""Keeps a stalled subscriber from starving the others under Fast DDS; fastdds.xml says how."""

import os
import shutil
from pathlib import Path

_PROFILE = Path(__file__).with_name("fastdds.xml")
_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")  # from Kilted on
_SHARED_MEMORY = Path("/dev/shm")
_MIN_FREE_BYTES = 128 * 2**20  # three nodes that start at once, and room for others


def use_large_segment() -> str | None:
    """Choose the profile, unless the user has one. Call it before `rclpy.init`.

    Returns a warning if the profile is needed and cannot be used.
    """
    if any(map(os.environ.get, _VARIABLES)) or not _SHARED_MEMORY.is_dir():
        return None
    if "fast" not in (os.environ.get("RMW_IMPLEMENTATION") or "rmw_fastrtps_cpp"):
        return None
    if shutil.disk_usage(_SHARED_MEMORY).free < _MIN_FREE_BYTES:
        return (
            f"{_SHARED_MEMORY} has under {_MIN_FREE_BYTES >> 20} MiB free, so Fast DDS keeps its "
            "small segment, in which one stalled subscriber can starve the others. In Docker, "
            "raise --shm-size."
        )
    os.environ.update(dict.fromkeys(_VARIABLES, str(_PROFILE)))
    return None
