import re
import subprocess
import sys

import numpy as np
import pytest
from command_line import run
from PIL import Image
from tiny_detectors import ultralytics_output, yolo_file

from ctx_perception import Detections, Refiner
from ctx_perception.demo.showcase import Showcase
from ctx_perception.drawing.scene import STATE_COLOURS
from ctx_perception.models.catalog import DEFAULT_DETECTOR

PHOTOS = ["astronaut.png", "camera.png", "coffee.png"]


@pytest.fixture
def detector(tmp_path):
    """Sees one person in every image, where the garage has its motorcycle."""
    output = ultralytics_output([[32, 32, 16, 24, 0.9]], 1)
    return yolo_file(tmp_path / "tiny.onnx", output, metadata={"names": "{0: 'person'}"})


def panels_with(path, state):
    painted = (np.asarray(Image.open(path)) == STATE_COLOURS[state]).all(axis=2)
    return [bool(panel.any()) for panel in np.hsplit(painted, 2)]


def assert_shows_the_person(said, folder):
    assert said.count("1 from the detector alone at 0.25, 1 with context") == len(PHOTOS) + 2
    assert said.count("kept       person 0.90 -> person") == len(PHOTOS) + 2
    assert sorted(path.name for path in folder.glob("*.png")) == [
        *PHOTOS,
        "garage.png",
        "table.png",
    ]
    # One in each map: the first is cleared before the second clip.
    at_the_cup, at_the_motorcycle = map(float, re.findall(r"mapped     person .* x (\S+),", said))
    assert 0.25 < at_the_cup < 0.4 and 2 < at_the_motorcycle < 3
    assert all(panels_with(folder / name, "kept") == [True, True] for name in PHOTOS)


def test_the_demo_without_ros(detector, tmp_path, capsys):
    finished = run(capsys, "demo", "--detector", detector, "-o", tmp_path / "out")
    assert finished.status == 0, finished.err
    assert_shows_the_person(finished.out, tmp_path / "out")


@pytest.mark.usefixtures("rig")  # for its check that ROS 2 is there
def test_the_demo_on_real_nodes(detector, tmp_path):
    command = [sys.executable, "-m", "ctx_perception.ros.demo", "--detector", detector]
    done = subprocess.run([*command, "-o", tmp_path / "out"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert_shows_the_person(done.stdout, tmp_path / "out")
    assert all(any(panels_with(tmp_path / "out/overlay" / name, "kept")) for name in PHOTOS[:2])


def test_context_gets_no_credit_for_what_the_detectors_own_threshold_removes(tmp_path):
    found = Detections([[50, 50, 200, 300], [300, 50, 400, 150]], ["cup", "bowl"], [0.99, 0.6])
    graph = Refiner(model="detr_resnet50", min_score=0.6).refine(found, (600, 400)).graph
    assert [node.state for node in graph.nodes] == ["kept", "removed"]
    said = Showcase(tmp_path, DEFAULT_DETECTOR).show("coffee", graph)
    assert "1 from the detector alone at 0.88, 1 with context" in said and "bowl" not in said
    assert panels_with(tmp_path / "coffee.png", "removed") == [False, False]
    assert "removed    1 bowl" in Showcase(tmp_path, "other.onnx").show("coffee", graph)
    assert panels_with(tmp_path / "coffee.png", "removed") == [False, True]
