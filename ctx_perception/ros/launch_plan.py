"""What the launch files' arguments ask for, worked out without `launch`.

Every mistake is found here, before a process starts: `launch` leaves running what it has started
when a later action fails.
"""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from ctx_perception.core.errors import SettingError
from ctx_perception.core.spatial_inputs import DEFAULT_WORLD_FRAME
from ctx_perception.detectors.settings import DetectorSettings
from ctx_perception.models.catalog import DEFAULT_DETECTOR, model_for
from ctx_perception.refiner.settings import RefinerSettings
from ctx_perception.ros.settings import ContextNodeSettings, DetectorNodeSettings, LifecycleSettings

TOPICS = ("image", "camera_info", "depth", "detections_raw", "second_opinion", "detections")
SECOND_DETECTOR = "second_detector_node"
_TRANSFORMS = ("/tf", "/tf_static")
_BOOLEAN = ("true", "false", "True", "False")
_VALUES = "ros__parameters"

# The parameters that are launch arguments too.
_SHARED_SPECS = LifecycleSettings.specs()
_SPECS = {
    "detector_node": {name: DetectorSettings.specs()[name] for name in ("detector", "device")},
    "context_node": {
        name: (RefinerSettings.specs() | ContextNodeSettings.specs())[name]
        for name in (
            "model",
            "iterations",
            "class_ids",
            "label_file",
            "image_width",
            "image_height",
            "world_frame",
            "second_class_ids",
        )
    },
    "overlay_node": {},
}


class Argument(NamedTuple):
    """A launch argument. One whose default is None is required."""

    name: str
    default: str | None
    description: str
    choices: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Plan:
    """The processes to start.

    Attributes:
        nodes: For each node, the contents of a parameter file to pass after `params_file`.
        rviz_frame: RViz's fixed frame; None for no RViz.
        rviz_config: Its file: a view of the map, or one along the camera's axis.
        record: The recorder's command, if any.
        play: The player's command, if any, for when the nodes are active.
    """

    namespace: str
    remappings: list[tuple[str, str]]
    params_file: Path | None
    nodes: dict[str, dict[str, Any]]
    use_sim_time: bool
    rviz_frame: str | None
    rviz_config: str
    record: list[str] | None
    play: list[str] | None

    @property
    def node_names(self) -> list[str]:
        return [posixpath.join("/", self.namespace, name) for name in self.nodes]

    def remappings_of(self, node: str) -> list[tuple[str, str]]:
        topics = dict(self.remappings)
        if node == SECOND_DETECTOR:
            topics["detections_raw"] = topics["second_opinion"]
        return list(topics.items())


def arguments(launch_file: str) -> list[Argument]:
    """Return the arguments of "context", "pipeline" or "replay"."""
    replay, detector = launch_file == "replay", launch_file != "context"
    specs = (_SPECS["detector_node"] if detector else {}) | _SPECS["context_node"] | _SHARED_SPECS
    playing = [
        Argument("bag", None, "The ROS 2 bag to play."),
        _flag("detect", True, "Run the detector. false plays the bag's detections_raw."),
        _flag("loop", False, "Start again at the end."),
        Argument("rate", "1.0", "Speed of play; lower it for a slow detector."),
    ]
    second = [
        Argument("second_detector", "", "A slower, stronger detector to run for second opinions."),
        Argument("second_rate", "1.0", "Most frames a second that it takes."),
    ]
    rviz = "Start RViz; auto does so where it is installed."
    return [
        *(playing if replay else []),
        Argument("namespace", "", "Namespace of the nodes and of relative topics."),
        Argument("image", "image", "The camera's Image or CompressedImage topic."),
        Argument("camera_info", "", "Its CameraInfo topic; by default the one beside the image."),
        Argument("depth", "depth", "Its depth image topic, registered to the colour image."),
        Argument("detections_raw", "detections_raw", "The detector's output."),
        Argument("second_opinion", "second_opinion", "A second detector's output."),
        *(second if detector else []),
        Argument("detections", "detections", "The refined output."),
        *(Argument(name, "", spec.description) for name, spec in specs.items()),
        Argument("params_file", "", "A file like config/params.yaml. Arguments override it."),
        _flag("overlay", detector, "Start the overlay node. RViz starts it too."),
        Argument("rviz", "auto" if replay else "false", rviz, (*_BOOLEAN, "auto")),
        Argument("fixed_frame", "", "RViz's fixed frame. With depth, world_frame; or else camera."),
        _flag("record", False, "Record the inputs, the transforms and the detections."),
        Argument("record_to", "", "The new bag's folder; by default rosbag2 names it."),
        _flag("use_sim_time", replay, "Follow /clock."),
    ]


def plan(launch_file: str, given: Mapping[str, str], *, has_rviz: bool) -> Plan:
    """Turn the arguments of "context", "pipeline" or "replay" into processes."""
    values = {
        item.name: given.get(item.name, item.default or "") for item in arguments(launch_file)
    }
    values["camera_info"] = values["camera_info"] or _camera_info_beside(values["image"])
    on = {name for name, text in values.items() if text.lower() == "true"}
    if "rviz" in on and not has_rviz:
        raise SettingError("RViz is not installed. Install ros-$ROS_DISTRO-rviz2, or drop rviz:=.")
    rviz = "rviz" in on or (values["rviz"] == "auto" and has_rviz)
    detect = launch_file == "pipeline" or "detect" in on
    wanted = {
        "detector_node": detect,
        "context_node": True,
        "overlay_node": rviz or "overlay" in on,
    }
    params_file = _existing("params_file", values["params_file"]) if values["params_file"] else None
    sections = _read(params_file) if params_file else {}

    nodes = {name: _parameters(name, values) for name in wanted if wanted[name]}
    if detect and not values["model"] and not _find(sections, "model"):
        detector = values["detector"] or _find(sections, "detector") or DEFAULT_DETECTOR
        nodes["context_node"]["model"] = model_for(detector)
    if values.get("second_detector"):
        nodes[SECOND_DETECTOR] = _second_detector(values)
    shared = {"use_sim_time": True} if "use_sim_time" in on else {}  # or else params_file decides

    def topics(*names: str) -> list[str]:
        relative = *(values[name] for name in names), _camera_info_beside(values["depth"])
        absolute = (posixpath.join("/", values["namespace"], name) for name in relative)
        return [*dict.fromkeys(absolute), *_TRANSFORMS]

    # Only the inputs are played: the bag's own results would mix with the live ones.
    made = {
        "detections_raw": detect,
        "second_opinion": SECOND_DETECTOR in nodes,
        "detections": True,
    }
    inputs = topics(*(name for name in TOPICS if not made.get(name)))
    world = values["world_frame"] or _find(sections, "world_frame") or DEFAULT_WORLD_FRAME
    mapping = values["world_frame"] or values["depth"] != "depth"
    fixed_frame = values["fixed_frame"] or (world if mapping else "camera")
    return Plan(
        values["namespace"],
        [(name, values[name]) for name in TOPICS],
        params_file,
        {name: _overrides(name, own | shared, sections) for name, own in nodes.items()},
        "use_sim_time" in on,
        fixed_frame if rviz else None,
        "objects.rviz" if fixed_frame == world else "ctx_perception.rviz",
        _record_command(topics(*TOPICS), values["record_to"]) if "record" in on else None,
        _play_command(inputs, values, "loop" in on) if launch_file == "replay" else None,
    )


def _flag(name: str, default: bool, description: str) -> Argument:
    return Argument(name, str(default).lower(), description, _BOOLEAN)


def _camera_info_beside(image: str) -> str:
    camera = posixpath.dirname(re.sub(r"/compressed(Depth)?$", "", image))
    return posixpath.join(camera, "camera_info")


def _existing(argument: str, name: str) -> Path:
    if not (path := Path(name).expanduser()).exists():
        raise SettingError(f"{argument} {name} does not exist.")
    return path


def _read(path: Path) -> Any:
    try:
        return yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise SettingError(f"params_file {path} cannot be read as YAML: {error}") from error


def _parameters(node: str, values: dict[str, str]) -> dict[str, Any]:
    return {
        name: spec.check(name, text if spec.kind is str else yaml.safe_load(text))
        for name, spec in (_SPECS[node] | _SHARED_SPECS).items()
        if (text := values[name])
    }


def _second_detector(values: dict[str, str]) -> dict[str, Any]:
    """One thread, so that the first detector keeps the other cores."""
    rate = DetectorNodeSettings.specs()["max_rate"].check(
        "second_rate", yaml.safe_load(values["second_rate"])
    )
    own = {"detector": values["second_detector"], "max_rate": rate, "threads": 1}
    return _parameters("detector_node", values) | own


def _find(section: Any, parameter: str) -> Any:
    """Return a parameter's value in a parameter file, for any node."""
    if not isinstance(section, dict):
        return None
    found = (_find(inner, parameter) for inner in section.values())
    return (section.get(_VALUES) or {}).get(parameter) or next(filter(None, found), None)


def _overrides(node: str, parameters: dict[str, Any], sections: Any) -> dict[str, Any]:
    """Return a parameter file that beats an earlier one with these `sections`.

    ROS merges sections of one name, and ranks different names by rules that vary with its release.
    So the values are repeated under every name that the earlier file uses.
    """

    def repeat(section: Any) -> dict[str, Any]:
        items = section.items() if isinstance(section, dict) else ()
        return {key: parameters if key == _VALUES else repeat(inner) for key, inner in items}

    return repeat(sections) | {f"/**/{node}": {_VALUES: parameters}} if parameters else {}


def _record_command(topics: list[str], folder: str) -> list[str]:
    # A pattern, since the way to list topics changed between ROS releases.
    pattern = f"^({'|'.join(map(re.escape, topics))})$"
    return ["ros2", "bag", "record", "--regex", pattern, *(["--output", folder] if folder else [])]


def _play_command(topics: list[str], values: dict[str, str], loop: bool) -> list[str]:
    bag = str(_existing("bag", values["bag"]))
    options = "--clock", "--delay", "2", "--rate", values["rate"], *(["--loop"] if loop else [])
    return ["ros2", "bag", "play", bag, *options, "--topics", *topics]
