"""What the launch files start for a set of arguments."""

import json
import re

import pytest

from ctx_perception.core.errors import SettingError
from ctx_perception.ros.launch_plan import plan

CAMERA = {
    "namespace": "robot",
    "image": "/camera/color/image_raw/compressed",
    "depth": "/camera/aligned/image_raw/compressedDepth",
}
INPUTS = {
    *(CAMERA["image"], "/camera/color/camera_info"),
    *(CAMERA["depth"], "/camera/aligned/camera_info"),
    *("/tf", "/tf_static", "/robot/second_opinion"),
}


def planned(launch_file, has_rviz=False, **given):
    return plan(launch_file, {name: str(v) for name, v in given.items()}, has_rviz=has_rviz)


def parameters(wanted, node):
    return wanted.nodes[node].get(f"/**/{node}", {}).get("ros__parameters", {})


def test_each_file_starts_its_nodes(tmp_path):
    assert planned("context").nodes == {"context_node": {}}
    assert planned("context", has_rviz=True, rviz=True).node_names[1:] == ["/overlay_node"]
    pipeline = planned("pipeline", namespace="robot", overlay=False, autostart=False, iterations=2)
    assert pipeline.node_names == ["/robot/detector_node", "/robot/context_node"]
    assert parameters(pipeline, "detector_node") == {"autostart": False}
    assert parameters(pipeline, "context_node")["iterations"] == 2
    assert pipeline.record is pipeline.play is pipeline.rviz_frame is None
    replay = planned("replay", bag=tmp_path, detect=False)
    assert list(replay.nodes) == ["context_node", "overlay_node"]
    assert parameters(replay, "context_node") == {"use_sim_time": True}


def test_the_model_follows_the_detector_unless_one_is_named(tmp_path):
    def model(text="", **given):
        (tmp_path / "p.yaml").write_text(text)
        wanted = planned("pipeline", params_file=tmp_path / "p.yaml", **given)
        return parameters(wanted, "context_node").get("model")

    assert model() == "detr_resnet50"
    assert model(detector="best.onnx") == "generic"
    assert model("robot: {detector_node: {ros__parameters: {detector: best.onnx}}}") == "generic"
    assert model("/**: {ros__parameters: {model: mine.onnx}}") is None
    assert model(model="7") == "7"


def test_depth_and_transforms_are_recorded_and_played_but_results_are_not_played(tmp_path):
    command = planned("context", record=True, record_to="run 1", **CAMERA).record
    pattern = command[command.index("--regex") + 1]
    results = {"/robot/detections_raw", "/robot/detections"}
    others = {"/robot/detections/image", "/camera/color/image_raw", "/other/tf"}
    assert {t for t in INPUTS | results | others if re.search(pattern, t)} == INPUTS | results
    assert command[-2:] == ["--output", "run 1"]

    for detect, more in ((True, set()), (False, {"/robot/detections_raw"})):
        command = planned("replay", bag=tmp_path, detect=detect, **CAMERA).play
        assert set(command[command.index("--topics") + 1 :]) == INPUTS | more


def test_a_second_detector_is_capped_and_its_recorded_opinions_are_not_played(tmp_path):
    wanted = planned("replay", bag=tmp_path, detector="a.onnx", second_detector="b.onnx")
    capped = {"detector": "b.onnx", "max_rate": 1.0, "threads": 1, "use_sim_time": True}
    assert parameters(wanted, "second_detector_node") == capped
    outputs = {name: dict(wanted.remappings_of(name))["detections_raw"] for name in wanted.nodes}
    assert outputs["second_detector_node"] == "second_opinion" != outputs["detector_node"]
    assert "/second_opinion" not in wanted.play


def test_rviz_shows_the_world_when_there_is_depth():
    for given, frame in (({}, "camera"), (CAMERA, "odom"), ({"world_frame": "map"}, "map")):
        wanted = planned("context", has_rviz=True, rviz=True, **given)
        assert (wanted.rviz_frame, wanted.rviz_config == "objects.rviz") == (frame, bool(given))


def test_replay_does_without_rviz_where_it_is_not_installed(tmp_path):
    assert planned("replay", bag=tmp_path).rviz_frame is None
    assert planned("replay", has_rviz=True, bag=tmp_path, fixed_frame="map").rviz_frame == "map"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"rviz": True}, "RViz is not installed"),
        ({"bag": "nowhere"}, "bag nowhere does not exist"),
        ({"params_file": "nowhere"}, "params_file nowhere does not exist"),
        ({"params_file": "."}, "cannot be read"),
        ({"iterations": "many"}, "iterations must be a whole number"),
    ],
)
def test_mistakes_are_found_before_anything_starts(tmp_path, given, cause):
    with pytest.raises(SettingError, match=cause):
        planned("replay", **{"bag": tmp_path} | given)


def test_arguments_beat_every_section_of_the_parameter_file_in_a_real_node(rig, tmp_path):
    from node_tools import Running
    from rcl_interfaces.srv import GetParameters

    users, ours = tmp_path / "users.yaml", tmp_path / "ours.yaml"
    users.write_text(
        "/**/context_node: {ros__parameters: {iterations: 2, image_height: 7}}\n"
        "bot: {context_node: {ros__parameters: {iterations: 3}}}\n"
        "/**: {ros__parameters: {iterations: 4, image_width: 9}}\n"
    )
    wanted = planned("context", params_file=users, iterations=5, image_width=640)
    ours.write_text(json.dumps(wanted.nodes["context_node"]))
    files = "--params-file", str(users), "--params-file", str(ours)
    node = Running(rig, "context_node", *files, namespace="/bot")
    names = ["iterations", "image_width", "image_height"]
    values = node.call(GetParameters, "get_parameters", names=names).values
    assert [value.integer_value for value in values] == [5, 640, 7]
