"""Turns a launch plan into `launch` actions."""

import atexit
import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from ament_index_python import get_package_share_path, has_resource
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    OpaqueFunction,
    Shutdown,
    TimerAction,
)
from launch.launch_description import LaunchDescription
from launch_ros.actions import Node

from ctx_perception.ros.launch_plan import SECOND_DETECTOR, Plan, arguments, plan

_PACKAGE = "ctx_perception"
_LAST_FRAMES_S = 2.0  # for the nodes to finish after the end of a bag


def description(launch_file: str) -> LaunchDescription:
    """Describe "context", "pipeline" or "replay"."""

    def start(context: Any) -> list[Any]:
        has_rviz = bool(has_resource("packages", "rviz2"))
        return _actions(plan(launch_file, context.launch_configurations, has_rviz=has_rviz))

    declared = [
        DeclareLaunchArgument(name, default_value=default, description=text, choices=choices)
        for name, default, text, choices in arguments(launch_file)
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=start)])


def _actions(wanted: Plan) -> list[Any]:
    folder = Path(tempfile.mkdtemp(prefix=f"{_PACKAGE}_"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    actions = [_node(wanted, name, folder) for name in wanted.nodes]
    if wanted.rviz_frame is not None:
        config = get_package_share_path(_PACKAGE) / "config" / wanted.rviz_config
        rviz = Node(
            package="rviz2",
            executable="rviz2",
            namespace=wanted.namespace or None,
            arguments=["-d", str(config), "-f", wanted.rviz_frame],
            parameters=[{"use_sim_time": wanted.use_sim_time}],
        )
        actions.append(rviz)
    if wanted.record:
        actions.append(ExecuteProcess(cmd=wanted.record, output="screen", on_exit=Shutdown()))
    if wanted.play:
        actions.append(_player(wanted))
    return actions


def _node(wanted: Plan, name: str, folder: Path) -> Node:
    second = name == SECOND_DETECTOR
    files = [wanted.params_file] if wanted.params_file else []
    if overrides := wanted.nodes[name]:
        files.append(folder / f"{name}.yaml")
        # JSON is YAML in which all text is quoted, so ROS cannot take a name for a number.
        files[-1].write_text(json.dumps(overrides, ensure_ascii=False), encoding="utf-8")
    return Node(
        package=_PACKAGE,
        executable="detector_node" if second else name,
        name=name,
        exec_name=name,
        # A tenth of a busy core. At the lowest priority, opinions can come too late to count.
        prefix="nice -n 10" if second else None,
        namespace=wanted.namespace or None,
        parameters=files,
        remappings=wanted.remappings_of(name),
        output="screen",
        # Half a pipeline would look alive and do nothing, but it can do without a second opinion.
        on_exit=None if second else Shutdown(),
    )


def _player(wanted: Plan) -> ExecuteProcess:
    """A detector may load for longer than the bag lasts, so the player waits for the nodes."""
    finish = [TimerAction(period=_LAST_FRAMES_S, actions=[Shutdown()])]
    player = ExecuteProcess(
        cmd=wanted.play, output="screen", on_exit=finish if wanted.rviz_frame is None else None
    )

    def play(event: Any, context: Any) -> Any:
        return player if event.returncode == 0 and not context.is_shutdown else Shutdown()

    command = [sys.executable, "-m", f"{__package__}.states", *wanted.node_names]
    return ExecuteProcess(cmd=command, name="wait_for_active", output="screen", on_exit=play)
