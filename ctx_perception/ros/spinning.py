"""Runs one node on rclpy's executor."""

import gc
from contextlib import suppress
from threading import Event

import rclpy
from rclpy.exceptions import InvalidHandle, NameValidationException
from rclpy.executors import SingleThreadedExecutor
from rclpy.signals import SignalHandlerOptions

from ctx_perception.core.errors import SettingError
from ctx_perception.ros.node import FrameNode
from ctx_perception.ros.transport import use_large_segment


def spin(node_class: type[FrameNode], name: str, stopping: Event) -> None:
    """Serve until `stopping` is set."""
    try:
        _serve(node_class, name, stopping)
    finally:
        # Fast DDS removes its segment from /dev/shm only once nothing refers to the node.
        gc.unfreeze()
        gc.collect()


def _serve(node_class: type[FrameNode], name: str, stopping: Event) -> None:
    warning = use_large_segment()
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        node = node_class(name)
    except (RuntimeError, NameValidationException) as error:
        raise SettingError(f"ROS refused the node's arguments: {error}") from error
    if warning:
        node.get_logger().warning(warning)
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    try:
        while not stopping.is_set():  # the node's timers end each wait
            # The executor can trip over a subscription that another thread has just closed.
            with suppress(InvalidHandle):
                executor.spin_once()
    finally:
        with suppress(Exception):
            executor.shutdown()
            node.destroy_node()
            rclpy.try_shutdown()
