"""What a node says about itself: throttled warnings, and its status on /diagnostics."""

import re
from collections import Counter, defaultdict
from threading import Lock
from time import monotonic

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.callback_groups import CallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from ctx_perception.core.errors import CtxError

RUNNING = "running"
_REPEAT = 10.0  # seconds before a warning of the same kind is logged again
_LINGER = 3.0  # seconds that a warning stays in the status
_MAX_KINDS = 50  # of warnings at a time
_NUMBERS = re.compile(r"-?\d[\d.e+-]*")


def describe(error: Exception) -> str:
    return str(error) if isinstance(error, CtxError) else f"{type(error).__name__}: {error}"


class Diagnostics:
    """Gathers figures and warnings from any thread, and publishes them once a second.

    Attributes:
        state: Opens the status message; RUNNING gives way to any warning.
        conditions: Warnings that last until their key is removed.
        facts: Further values for the status, such as the model's name.
        counts: Totals since the start. Those of frames have their own methods.
    """

    def __init__(self, node: Node, group: CallbackGroup, state: str) -> None:
        self.state = state
        self.conditions: dict[str, str] = {}
        self.facts: dict[str, str] = {}
        self.counts = Counter({"frames handled": 0, "frames skipped": 0, "frames failed": 0})
        self._node = node
        self._lock = Lock()
        self._handled_before = 0
        self._since = monotonic()
        self._seconds: defaultdict[str, list[float]] = defaultdict(list)
        self._logged: dict[str, float] = {}
        self._last_warning = ("", -_LINGER)
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        # A steady clock: the status must go on when simulated time stands still.
        node.create_timer(1.0, self._publish, group, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def handled(self, stamp_ns: int, **stage_seconds: float) -> None:
        """Count a finished frame."""
        now_ns = self._node.get_clock().now().nanoseconds
        with self._lock:
            self.counts["frames handled"] += 1
            if stamp_ns and now_ns:
                self._seconds["frame age"].append((now_ns - stamp_ns) / 1e9)
            for stage, seconds in stage_seconds.items():
                self._seconds[stage].append(seconds)

    def skipped(self, count: int) -> None:
        """Count frames that were dropped in favour of newer ones."""
        with self._lock:
            self.counts["frames skipped"] += count

    def failed(self, topic: str, error: Exception) -> None:
        """Count a frame that could not be handled, and say why."""
        with self._lock:
            self.counts["frames failed"] += 1
        self.warn(f"Skipped a message on {topic}. {describe(error)}")

    def warn(self, text: str) -> None:
        """Log a warning, unless one that differs only in its numbers was logged lately."""
        now, kind = monotonic(), _NUMBERS.sub("", text)
        text = text.encode(errors="backslashreplace").decode()  # it may quote a message's bytes
        with self._lock:
            self._last_warning = text, now
            if kind in self._logged or len(self._logged) >= _MAX_KINDS:
                return
            self._logged[kind] = now
        self._node.get_logger().warning(text)

    def _publish(self) -> None:
        now = monotonic()
        with self._lock:
            seconds, self._seconds = self._seconds, defaultdict(list)
            handled = self.counts["frames handled"]
            rate = (handled - self._handled_before) / (now - self._since)
            self._handled_before, self._since = handled, now
            self._logged = {kind: at for kind, at in self._logged.items() if now - at < _REPEAT}
        values = {
            "rate (Hz)": f"{rate:.1f}",
            **{f"{name} (ms)": f"{1e3 * sum(s) / len(s):.2f}" for name, s in seconds.items()},
            **self.counts,
            **self.facts,
        }
        warnings = list(self.conditions.values())
        warning, warned_at = self._last_warning
        if now - warned_at < _LINGER:
            warnings.append(warning)
        state = [] if warnings and self.state == RUNNING else [self.state]
        status = DiagnosticStatus(
            level=DiagnosticStatus.WARN if warnings else DiagnosticStatus.OK,
            name=self._node.get_fully_qualified_name(),
            message=". ".join([*state, " ".join(warnings)] if warnings else state),
            hardware_id="ctx_perception",
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)
