"""The three executables: start a node, and end it quietly on a signal.

Python runs signal handlers in the main thread alone, and only between its bytecodes. So that
thread does nothing but wait, and a signal is heard at once even during a long import, a model's
export or an inference.
"""

import os
import signal
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from queue import SimpleQueue
from threading import Event, Thread

from ctx_perception.core.errors import CtxError

_GRACE = 2.0  # seconds for a node to leave the ROS graph and free its shared memory


def context_node() -> None:
    _run("context_node", "ContextNode")


def detector_node() -> None:
    _run("detector_node", "DetectorNode")


def overlay_node() -> None:
    _run("overlay_node", "OverlayNode")


def _run(module: str, node_class: str) -> None:
    outcomes: SimpleQueue[int] = SimpleQueue()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: outcomes.put(0))
    # NumPy's matrices are small here, and its idle threads would spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    stopping = Event()

    def serve() -> None:
        try:
            from ctx_perception.ros.spinning import spin

            spin(getattr(import_module(f"{__package__}.{module}"), node_class), module, stopping)
        except Exception as error:
            if not stopping.is_set():
                print(f"{module}: {_explain(error)}", file=sys.stderr)
        finally:
            outcomes.put(1)  # a node returns by itself only when it cannot go on

    thread = Thread(target=serve, daemon=True)
    thread.start()
    status = outcomes.get()
    stopping.set()
    _end_children()
    thread.join(_GRACE)
    sys.stdout.flush()
    os._exit(status)  # an ordinary exit would tear libraries down under a running inference


def _end_children() -> None:
    """A model's export runs as a child process, which would outlive the node. Linux only."""
    for listing in Path("/proc/self/task").glob("*/children"):
        with suppress(OSError):
            for pid in listing.read_text().split():
                os.kill(int(pid), signal.SIGTERM)


def _explain(error: Exception) -> str:
    if isinstance(error, CtxError):
        return str(error)
    if isinstance(error, ModuleNotFoundError):
        missing = (error.name or "").partition(".")[0]
        if missing == "rclpy" or missing.endswith("_msgs"):
            return f"{error}. Source ROS 2 and install vision_msgs; `ctx-perception doctor` checks."
        return f"{error}. Activate the venv of the install; `ctx-perception doctor` checks it."
    return traceback.format_exc()
