"""A small convolutional detector with random weights, through the real quantiser."""

import platform
import shutil

import numpy as np
import onnx
import pytest
from command_line import run
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from skimage import data
from tiny_detectors import SIDE, person_and_skis

from ctx_perception.core.errors import InputError, ModelError
from ctx_perception.detectors.loading import load_detector
from ctx_perception.detectors.settings import DetectorSettings
from ctx_perception.jobs.calibration import MAX_IMAGES, read_calibration
from ctx_perception.runtime.engines import X86, import_openvino

pytestmark = pytest.mark.skipif(platform.machine() not in X86, reason="int8 is for x86")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CTX_PERCEPTION_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def convolutional_yolo(path):
    """Three levels in Ultralytics' layout, with one class and boxes that never overlap."""
    random, node = np.random.default_rng(0), helper.make_node
    places = 4.0 + 6 * np.indices((9, 10)).reshape(2, -1)[:, :84]
    tables = {"boxes": np.vstack([places, np.full((2, 84), 4)])[None].astype("f4")}
    tables["flat"], nodes, last, inputs = np.array([1, 2, -1]), [], "images", 3
    for level in range(5):
        tables[f"w{level}"] = random.normal(0, 0.7 / inputs**0.5, (8, inputs, 3, 3)).astype("f4")
        nodes += [
            node("Conv", [last, f"w{level}"], [f"c{level}"], strides=[2, 2], pads=[1] * 4),
            node("Sigmoid", [f"c{level}"], [f"s{level}"]),
            node("Mul", [f"c{level}", f"s{level}"], [last := f"x{level}"]),
        ]
        inputs = 8
        if level >= 2:
            tables[f"h{level}"] = random.normal(0, 0.5, (2, 8, 1, 1)).astype("f4")
            nodes.append(node("Conv", [last, f"h{level}"], [f"head{level}"]))
            nodes.append(node("Reshape", [f"head{level}", "flat"], [f"row{level}"]))
    nodes += [
        node("Concat", ["row2", "row3", "row4"], ["logits"], axis=2),
        node("Sigmoid", ["logits"], ["scores"]),
        node("Concat", ["boxes", "scores"], ["output"], axis=1),
    ]
    graph = helper.make_graph(
        nodes,
        "convolutional",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, [1, 3, SIDE, SIDE])],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, [1, 6, 84])],
        [numpy_helper.from_array(table, name) for name, table in tables.items()],
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path
    )
    return str(path)


def photo_folder(folder, count):
    folder.mkdir()
    for index in range(count):
        rgb = data.coffee()[::4, index : index + 400 : 4].copy()
        rgb[0, 0] = index
        Image.fromarray(rgb).save(folder / f"{index:03}.png")
    return folder


def scores_by_place(detector):
    found = detector.detect(data.coffee()[:, 100:500])
    order = np.lexsort(found.boxes_xyxy.round().T)
    return found.boxes_xyxy[order], found.best_scores[order]


def test_int8_agrees_with_floats_and_keeps_its_calibration(tmp_path, cache, capsys, monkeypatch):
    monkeypatch.setenv("HOME", str(home := tmp_path / "home"))
    home.mkdir()
    path = convolutional_yolo(tmp_path / "net.onnx")
    settings = {"device": "cpu", "threads": 1}
    exact = load_detector(DetectorSettings(path, precision="fp32", **settings))
    first = load_detector(DetectorSettings(path, precision="int8", **settings))
    assert "int8" in first.description and "scikit-image's photos" in first.description
    (boxes, scores), (int8_boxes, int8_scores) = map(scores_by_place, (exact, first))
    np.testing.assert_allclose(int8_boxes, boxes, atol=0.01)
    assert np.ptp(scores) > 0.2 and 0 < np.abs(int8_scores - scores).mean() < 0.01
    [network] = cache.glob("int8-*/int8.xml")
    kinds = [op.get_type_name() for op in import_openvino().Core().read_model(network).get_ops()]
    assert kinds.count("FakeQuantize") >= 5 and not list(network.parent.glob("*.npy"))

    photos = photo_folder(tmp_path / "kitchen", 9)
    options = "--detector", path, "--device", "cpu", "--precision", "int8"
    assert "9 images of kitchen" in run(capsys, "prepare", *options, "--calibrate-on", photos).err
    assert not (home / "intel").exists()  # where the usage reports keep their client id

    (photos / "004.png").write_text("not a photo")
    failed = run(capsys, "prepare", *options, "--calibrate-on", photos)
    assert failed.status and "004.png" in failed.err
    monkeypatch.setenv("CTX_PERCEPTION_CACHE", str(shutil.copytree(cache, tmp_path / "robot")))
    copied = str(shutil.copy(path, tmp_path / "copy.onnx"))
    on_robot = load_detector(DetectorSettings(copied, precision="int8", **settings))
    assert "9 images of kitchen" in on_robot.description


def test_images_are_taken_evenly_from_the_whole_recording(tmp_path):
    images, origin = read_calibration(photo_folder(tmp_path / "long", 150))
    numbers = [int(rgb[0, 0, 0]) for rgb in images]
    assert numbers == list(range(0, 150, 4)) and len(numbers) <= MAX_IMAGES
    assert origin == "38 images of long"


def test_what_cannot_be_calibrated_or_quantised_is_refused(tmp_path, capsys):
    with pytest.raises(InputError, match="has 2 images"):
        read_calibration(photo_folder(tmp_path / "few", 2))
    with pytest.raises(InputError, match="not a bag, a video or a folder"):
        read_calibration(tmp_path / "few" / "000.png")
    assert "--precision int8" in run(capsys, "prepare", "--calibrate-on", tmp_path / "few").err
    with pytest.raises(ModelError, match="only for DETR"):
        load_detector(DetectorSettings("fasterrcnn_resnet50_fpn", "cpu", "int8"))
    with pytest.raises(ModelError, match="no layers to quantise"):
        load_detector(DetectorSettings(person_and_skis(tmp_path / "tiny.onnx"), "cpu", "int8"))
