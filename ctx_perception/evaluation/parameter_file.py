"""The ROS 2 parameter file that `evaluate --tune` writes."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path

from ctx_perception.core.errors import InputError
from ctx_perception.formats.output import atomic_output

_MAX_BYTES = 2**20


def write_parameters(path: Path, values: Mapping[str, object], frames: int) -> None:
    """Write the values, chosen on so many labelled frames, for a context node in any namespace."""
    check_parameter_file(path)
    lines = [
        f"# Chosen by `ctx-perception evaluate` on {frames} labelled frames.",
        "/**/context_node:",
        "  ros__parameters:",
    ]
    for name, value in values.items():
        if name in ("model", "label_file", "second_label_file") and Path(str(value)).is_file():
            value = str(Path(str(value)).resolve())
        # JSON's values are YAML's too. ROS cannot tell the type of an empty list.
        lines.append(
            f"    {name}: {json.dumps([''] if value == () else value, ensure_ascii=False)}"
        )
    body = "\n".join([*lines, ""]).encode()
    with atomic_output(path) as draft:
        draft.write_bytes(body + _seal(body))


def check_parameter_file(path: Path) -> None:
    """Refuse to replace anything but an empty file, or one of ours that nobody has edited."""
    if not path.is_file():
        return
    with path.open("rb") as file:
        content = file.read(_MAX_BYTES)
    body = content[: -len(_seal(b""))]
    if content and content != body + _seal(body):
        raise InputError(
            f"{path} holds something that --tune did not write, which would be lost. Name a new "
            "file, and copy its values over."
        )


def _seal(body: bytes) -> bytes:
    return f"# Once edited, --tune will not replace this file ({zlib.crc32(body):08x}).\n".encode()
