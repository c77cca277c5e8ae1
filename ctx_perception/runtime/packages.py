"""Which optional packages are installed, and the command that installs the others."""

import importlib.util
import os
from importlib import metadata

from ctx_perception.core.errors import ModelError

_ROS_BUILT_FOR_NUMPY_1 = ("humble", "iron", "jazzy", "kilted")


def installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def pip_hint(requirement: str) -> str:
    """Return the command that installs a requirement without breaking ROS.

    Left alone, pip upgrades NumPy, and modules that were compiled for NumPy 1 then crash.
    """
    keep_numpy_1 = (
        metadata.version("numpy").startswith("1.")
        or os.environ.get("ROS_DISTRO") in _ROS_BUILT_FOR_NUMPY_1
    )
    return f'pip install "{requirement}"' + (' "numpy<2"' if keep_numpy_1 else "")


def require(what: str, *modules: str, extra: str = "detect") -> None:
    """Raise ModelError, with the command that installs them, unless the modules are there."""
    if missing := [module for module in modules if not installed(module)]:
        raise ModelError(
            f"{what} needs {', '.join(missing)}. Run: {pip_hint(f'ctx-perception[{extra}]')}"
        )
