"""Waits for lifecycle nodes to be active: `python -m ctx_perception.ros.states NODE...`."""

import sys
from contextlib import suppress
from time import monotonic
from typing import Any

import rclpy
from lifecycle_msgs.msg import State
from lifecycle_msgs.srv import GetState
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node

_ASK_AGAIN_S = 0.05
LOST_AFTER_S = 2.0  # an answer is lost if it is sent before discovery has finished


class ActiveCheck:
    """Call it while `node` is spun; it gives True once the node called `name` has been active.

    It asks, since transition events are not latched and a late listener would miss them.
    """

    def __init__(self, node: Node, name: str) -> None:
        self.client = node.create_client(GetState, f"{name}/get_state")
        self._answer: Any = None
        self._asked_at = 0.0

    def __call__(self) -> bool:
        answered = self._answer is not None and self._answer.done()
        if answered and self._answer.result().current_state.id == State.PRIMARY_STATE_ACTIVE:
            return True
        pause = _ASK_AGAIN_S if answered else LOST_AFTER_S
        if monotonic() > self._asked_at + pause and self.client.service_is_ready():
            self._answer, self._asked_at = self.client.call_async(GetState.Request()), monotonic()
        return False


def main(names: list[str]) -> int:
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.init(args=[])
        node = rclpy.create_node("wait_for_active", start_parameter_services=False)
        for is_active in [ActiveCheck(node, name) for name in names]:
            while not is_active():
                rclpy.spin_once(node, timeout_sec=_ASK_AGAIN_S)
        return 0
    return 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
