"""What every test shares: seeded property tests, and real ROS 2 processes."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

if (Path(sys.prefix) / "share" / "rclpy").is_dir():  # ROS was installed into this venv
    os.environ.setdefault("AMENT_PREFIX_PATH", sys.prefix)
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

if os.environ.get("CI") == "true" and not find_spec("rclpy"):
    raise pytest.UsageError("rclpy is missing, so CI would skip every node test. Run `make setup`.")


@pytest.fixture
def rig():
    """Starts node processes and talks to them, on this machine alone."""
    pytest.importorskip("rclpy")
    from ctx_perception.ros.rig import Rig

    with Rig() as rig:
        yield rig
