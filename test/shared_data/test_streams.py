"""The figures of docs/accuracy.md on streams, as means over the two YOLOs. They must not fall."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import msgspec
import numpy as np
import pytest

from benchmarks.stream_data import DETR, YOLOS, read_stream
from benchmarks.streams import INPUTS
from ctx_perception import Refiner

pytestmark = pytest.mark.shared
SHARED = Path(__file__).parents[3] / "shared"
DATA = SHARED / "data"


@cache
def figures(name, inputs="depth and poses", second=False):
    """Returns the means, and the first detector's map."""
    found, maps = [], []
    for detector in YOLOS:
        stream, refiner = INPUTS[inputs](read_stream(DATA, name, detector)), Refiner(min_score=0)
        if second:
            stream = stream.one_hypothesis().with_second(read_stream(DATA, name, DETR))
        found.append(stream.figures(stream.refined(refiner)))
        maps.append(refiner.object_map())
    return {key: np.mean([item[key] for item in found]) for key in found[0]}, maps[0]


def in_rooms(figure, *variant):
    return np.mean([figures(room, *variant)[0][figure] for room in ("kitchen", "desk")])


def test_depth_and_poses_beat_the_tuned_detector():
    assert in_rooms("F1 gain") >= 15.3 and in_rooms("IDF1") >= 57 and in_rooms("AP gain") >= 4.5


@pytest.mark.parametrize("room", ["kitchen", "desk"])
def test_the_default_threshold_is_near_the_best(room):
    assert figures(room)[0]["default F1 under best"] <= 3


@pytest.mark.parametrize("inputs", ["drifting", "renamed"])
def test_most_of_the_gain_is_kept(inputs):
    assert in_rooms("F1 gain", inputs) >= 0.75 * in_rooms("F1 gain")


def test_poses_alone_keep_ids():
    assert figures("desk", "poses")[0]["IDF1"] >= 53.5


def map_figures(room, folder):
    (folder / "map.json").write_bytes(msgspec.json.encode(figures(room)[1]))
    labels = DATA / "streams" / room / "labels.json.gz"
    command = [sys.executable, SHARED / "tools" / "score_map.py", labels, folder / "map.json"]
    return json.loads(subprocess.check_output(command))


def test_the_map(tmp_path):
    kitchen, desk = (map_figures(room, tmp_path) for room in ("kitchen", "desk"))
    assert (kitchen["F1"] + desk["F1"]) / 2 >= 58
    assert kitchen["on, found"] == kitchen["on, findable"] >= 4
    objects = {item.id: item for item in figures("kitchen")[1].objects}
    resting = [item for item in objects.values() if item.on]
    assert {objects[item.on].label for item in resting} == {"dining table"}
    assert {item.label for item in resting} == {"cup", "book"}
    assert all(abs(item.position[2] + 0.73) < 0.08 for item in resting)  # the table's top


@pytest.mark.parametrize(("name", "idf1", "f1_gain"), [("mot15", 63.4, 0), ("davis", 81.6, 5)])
def test_boxes_alone_beat_the_stock_trackers(name, idf1, f1_gain):
    found = figures(name)[0]
    assert found["IDF1"] >= idf1 and found["F1 gain"] >= f1_gain
    assert found["AP gain"] > 0.2 and found["ECE"] <= found["raw ECE"]


def test_depth_helps_on_stills():
    assert figures("nyu")[0]["AP gain"] - figures("nyu", "boxes")[0]["AP gain"] >= 0.15


def test_a_late_second_opinion_helps():
    assert in_rooms("F1 gain", "depth and poses", True) >= 20
    stream = read_stream(DATA, "davis", "yolox_nano").one_hypothesis()
    stream = stream.with_second(read_stream(DATA, "davis", DETR))
    assert stream.figures(stream.refined())["AP gain"] >= 4
