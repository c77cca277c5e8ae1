"""Real node processes, and a node to talk to them: for the demo, the tests and the benchmarks."""

import os
import subprocess
import sysconfig
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header

from ctx_perception.core.errors import CtxError
from ctx_perception.ros.states import LOST_AFTER_S, ActiveCheck

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Child(subprocess.Popen):
    """A process whose output is kept in a file."""

    def __init__(self, command: Sequence[str], log_path: Path) -> None:
        self._log_path = log_path
        with log_path.open("wb") as log:
            super().__init__(command, stdout=log, stderr=subprocess.STDOUT)

    @property
    def log(self) -> str:
        return self._log_path.read_text(errors="replace")

    def stop(self) -> None:
        self.terminate()
        try:
            self.wait(10)
        except subprocess.TimeoutExpired:
            self.kill()


class Rig(ExitStack):
    """Ends its processes on exit. Its traffic stays on this machine, in a domain of its own."""

    def __init__(self) -> None:
        super().__init__()
        os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
        os.environ.pop("ROS_STATIC_PEERS", None)
        os.environ.pop("ROS_DISCOVERY_SERVER", None)
        if os.environ.get("ROS_DISTRO") == "humble":
            os.environ["ROS_LOCALHOST_ONLY"] = "1"
        os.environ["ROS_DOMAIN_ID"] = str(1 + os.getpid() % 100)
        self._logs = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._children: list[Child] = []
        context = rclpy.Context()
        context.init(args=[])
        self.callback(context.try_shutdown)
        self.node = rclpy.create_node("rig", context=context, start_parameter_services=False)
        self.callback(self.node.destroy_node)
        self.executor = SingleThreadedExecutor(context=context)
        self.executor.add_node(self.node)
        self.callback(self.executor.shutdown)

    def start(self, executable: str, *ros_arguments: str, **parameters: object) -> Child:
        """Start one of the package's nodes."""
        command = [str(Path(sysconfig.get_path("scripts"), executable)), "--ros-args"]
        for name, value in parameters.items():
            command += "-p", f"{name}:={value!r}"
        return self.spawn([*command, *ros_arguments])

    def spawn(self, command: Sequence[str]) -> Child:
        child = Child(command, self._logs / f"{len(self._children)}.log")
        self._children.append(child)
        self.callback(child.stop)
        return child

    def publisher(self, kind: type, topic: str, qos: Any = 10, subscribers: int = 1) -> Any:
        """Return a publisher, once it has that many subscribers."""
        publisher = self.node.create_publisher(kind, topic, qos)
        self.wait(lambda: publisher.get_subscription_count() >= subscribers, f"a reader of {topic}")
        return publisher

    def collect(self, kind: type, topic: str, *, raw: bool = False, qos: Any = 100) -> list[Any]:
        """Return a list that gains the topic's messages while the rig waits."""
        messages: list[Any] = []
        self.node.create_subscription(kind, topic, messages.append, qos, raw=raw)
        return messages

    def wait(self, condition: Callable[[], Any], what: str, seconds: float = 60) -> Any:
        """Serve the rig's node until the condition gives something true, and return that."""
        deadline = monotonic() + seconds
        while not (outcome := condition()):
            crashed = [child for child in self._children if (child.poll() or 0) > 0]
            if crashed or monotonic() > deadline:
                logs = "".join(child.log[-2000:] for child in crashed or self._children)
                raise CtxError(f"Gave up waiting for {what}. The nodes said:\n{logs}")
            self.executor.spin_once(timeout_sec=0.02)
        return outcome

    def wait_until_active(self, *names: str, seconds: float = 60) -> None:
        """Wait for lifecycle nodes, such as `context_node` or `/robot/detector_node`."""
        for name in names:
            is_active = ActiveCheck(self.node, name)
            self.wait(is_active, f"{name} to be active", seconds)
            self.node.destroy_client(is_active.client)

    def ask(self, kind: Any, service: str, **fields: Any) -> None:
        """Call a service until it answers. The request must be one that does no harm twice."""
        client, answers, again_at = self.node.create_client(kind, service), [], 0.0
        self.wait(client.service_is_ready, service)

        def answered() -> bool:
            nonlocal again_at
            if monotonic() > again_at:
                answers.append(client.call_async(kind.Request(**fields)))
                again_at = monotonic() + LOST_AFTER_S
            return any(answer.done() for answer in answers)

        self.wait(answered, f"an answer from {service}")
        self.node.destroy_client(client)

    def idle(self, seconds: float) -> None:
        deadline = monotonic() + seconds
        while (left := deadline - monotonic()) > 0:
            self.executor.spin_once(timeout_sec=left)


def nominal_camera_info(header: Header, width: int, height: int) -> CameraInfo:
    """A pinhole camera that sees 53 degrees across."""
    matrix = np.array([width, 0, width / 2, 0, width, height / 2, 0, 0, 1], float)
    return CameraInfo(header=header, width=width, height=height, k=matrix)
