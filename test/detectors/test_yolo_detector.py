from unittest import mock

import numpy as np
import pytest
from tiny_detectors import ANCHORS, ultralytics_output, yolo_file

from ctx_perception.core.errors import CtxError, InputError, ModelError, SettingError
from ctx_perception.detectors.loading import back_end, load_detector
from ctx_perception.detectors.settings import DetectorSettings

NAMES = {"names": "{0: 'cup', 1: 'vase', 2: 'bowl'}"}
WIDE = np.zeros((320, 640, 3), np.uint8)  # a tenth of it fills half the input


def load(path, **settings):
    return load_detector(DetectorSettings(detector=path, precision="fp32", threads=1, **settings))


@pytest.fixture
def cups(tmp_path):
    rows = [
        [20, 32, 10, 8, 0.3, 0.6, 0.0005],
        [20, 32, 10, 8.5, 0.1, 0.5, 0],  # the same vase again
        [20, 32, 10, 8.5, 0.9, 0, 0],  # the same place, another class
        [62, 32, 10, 8, 0, 0, 0.2],  # over the edge
        [40, 32, 4, 4, 0.004, 0, 0],
    ]
    return yolo_file(tmp_path / "cups.onnx", ultralytics_output(rows, 3), metadata=NAMES)


def test_ultralytics_boxes_come_in_the_images_pixels_with_their_hypotheses(cups):
    found = load(cups).detect(WIDE)
    assert found.labels.tolist() == [
        ["cup", None, None],
        ["vase", "cup", None],
        ["bowl", None, None],
    ]
    np.testing.assert_allclose(found.scores[1], [0.6, 0.3, 0], atol=1e-6)
    np.testing.assert_allclose(found.boxes_xyxy[1:], [[150, 120, 250, 200], [570, 120, 640, 200]])


def test_min_score_and_max_boxes(cups):
    assert len(load(cups, min_score=0.003).detect(WIDE)) == 4
    assert load(cups, max_boxes=1).detect(WIDE).best_labels.tolist() == ["cup"]
    assert len(load(cups, min_score=1).detect(WIDE)) == 0


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (901, 3), (481, 641)])
def test_boxes_stay_inside_an_image_of_any_shape(cups, shape):
    boxes = load(cups).detect(np.zeros((*shape, 3), np.uint8)).boxes_xyxy
    assert len(boxes) == 3 and boxes.min() >= 0 and (boxes <= np.tile(shape[::-1], 2)).all()


@pytest.mark.parametrize("decoded", [False, True])
def test_yolox_takes_bgr_and_may_leave_its_boxes_in_cells(tmp_path, decoded):
    output, blue = np.zeros((2, 1, 16**2 + 8**2 + 4**2, 85))
    anchor = 16**2 + 8 + 6  # stride 16, row 1, column 6
    output[0, anchor, :5] = [104, 20, 16, 8, 0.5] if decoded else [0.5, 0.25, 0, np.log(0.5), 0.5]
    blue[0, anchor, 5 + 16] = 0.8 / 255
    detector = load(yolo_file(tmp_path / "x.onnx", output, red=blue, side=128))
    found = detector.detect(np.full_like(WIDE, (0, 0, 255)))
    assert found.best_labels.tolist() == ["dog"]
    np.testing.assert_allclose(found.best_scores, [0.4], atol=1e-6)
    np.testing.assert_allclose(found.boxes_xyxy, [[480, 80, 560, 120]], atol=1e-3)
    assert len(detector.detect(np.full_like(WIDE, (255, 0, 0)))) == 0


def test_yolov5_multiplies_by_objectness(tmp_path):
    output = np.zeros((1, 3 * ANCHORS, 8))
    output[0, 200] = [20, 32, 10, 8, 0.5, 0.2, 0, 0.8]
    found = load(yolo_file(tmp_path / "v5.onnx", output, metadata=NAMES)).detect(WIDE)
    assert found.labels.tolist() == [["bowl", "cup", None]]
    np.testing.assert_allclose(found.scores, [[0.4, 0.1, 0]], atol=1e-6)
    np.testing.assert_allclose(found.boxes_xyxy, [[150, 120, 250, 200]])


def test_end_to_end_rows_are_read_as_corners(tmp_path):
    output = np.zeros((1, 300, 6))
    output[0, 0] = [15, 28, 25, 36, 0.7, 2]
    found = load(yolo_file(tmp_path / "e.onnx", output, metadata=NAMES), min_score=0).detect(WIDE)
    assert found.labels.tolist() == [["bowl"]]
    np.testing.assert_allclose(found.boxes_xyxy, [[150, 120, 250, 200]])


@pytest.mark.parametrize("head", [{"head": "RTDETRDecoder"}, {}])
@pytest.mark.parametrize(
    "rows",
    [
        [[0.5, 0.25, 0.25, 0.25, 0.2, 0.7], [0.1, 0.1, 0.1, 0.1, 0.001, 0.002]],
        [[0.5, 0.25, 0.25, 0.25, 0.7, 1], [0.5, 0.25, 0.25, 0.25, 0.2, 0]],
    ],
    ids=["a score for each class", "top k"],
)
def test_rt_detr_gives_fractions_of_a_stretched_image(tmp_path, rows, head):
    metadata = {"names": "{0: 'cup', 1: 'vase'}", **head}
    found = load(yolo_file(tmp_path / "rtdetr.onnx", [rows], metadata=metadata)).detect(WIDE)
    assert found.labels.tolist() == [["vase", "cup"]]
    np.testing.assert_allclose(found.scores, [[0.7, 0.2]], atol=1e-6)
    np.testing.assert_allclose(found.boxes_xyxy, [[240, 40, 400, 120]])


@pytest.mark.parametrize(
    ("content", "classes"),
    [
        ("???\nmug\n???\njar\ndish", ("mug", "jar", "dish")),
        ("1  mug\n2  jar\n5  dish", ("mug", "jar", "dish")),
        ("mug\n???\ndish", ("mug", "class 1", "dish")),
        ("__background__\nmug\n???\ndish", ("mug", "class 1", "dish")),
    ],
)
def test_a_label_maps_gaps_count_only_if_the_detector_has_them(cups, tmp_path, content, classes):
    (tmp_path / "map.txt").write_text(content)
    assert load(cups, label_file=str(tmp_path / "map.txt")).classes == classes


@pytest.mark.parametrize(
    ("shape", "input_shape", "box"),
    [
        ((320, 640), (32, 64), [150, 120, 250, 200]),
        ((240, 640), (32, 64), [150, 80, 250, 160]),
        ((640, 300), (64, 32), [140, 120, 240, 200]),
        ((640, 640), (64, 64), [150, 120, 250, 200]),
    ],
)
def test_a_model_with_free_sides_is_padded_only_to_its_stride(tmp_path, shape, input_shape, box):
    output = ultralytics_output([[20, 16, 10, 8, 0.5]], 1)
    path = yolo_file(tmp_path / "free.onnx", output, metadata={"imgsz": "[64, 64]"}, side=None)
    detector = load(path)
    with mock.patch.object(detector._engine, "run", wraps=detector._engine.run) as run:
        found = detector.detect(np.zeros((*shape, 3), np.uint8))
    assert run.call_args.args[0].shape == (1, 3, *input_shape)
    assert found.best_labels.tolist() == ["0"]
    np.testing.assert_allclose(found.boxes_xyxy, [box])


def test_a_label_file_as_windows_saves_it_renames_the_classes(cups, tmp_path):
    path = tmp_path / "names.txt"
    path.write_bytes("\ufefftasse \r\n\r\n# a note\r\nvase à fleurs\r\nbol".encode())
    found = load(cups, label_file=str(path)).detect(WIDE)
    assert found.best_labels.tolist() == ["tasse", "vase à fleurs", "bol"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"cup\nvase\n", "lists 2 names but .* has 3 classes"),
        (b"background\ncup\nvase\nbowl", "delete any line for the background"),
        (b"", "lists 0 names"),
        (b"names:\n  0: cup\n  1: vase\n", "not a class name"),
        ("a\nb\nc".encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_wrong_label_file_is_refused(cups, tmp_path, content, message):
    (tmp_path / "names.txt").write_bytes(content)
    with pytest.raises(CtxError, match=message):
        load(cups, label_file=str(tmp_path / "names.txt"))


def test_files_that_are_no_yolo_detector_are_refused(cups, tmp_path):
    (tmp_path / "text.onnx").write_text("not a model")
    output = ultralytics_output([[0] * 7], 3)
    cases = {
        str(tmp_path / "absent.onnx"): "There is no file",
        str(tmp_path / "text.onnx"): "not a usable ONNX file",
        yolo_file(tmp_path / "a.onnx", np.zeros((1, 1000))): "neither Ultralytics' layout",
        yolo_file(tmp_path / "b.onnx", output, metadata={"task": "pose"}): "is a pose model",
        yolo_file(tmp_path / "c.onnx", output, metadata={"names": "{0: 'a'}"}): "names 1 classes",
    }
    for path, message in cases.items():
        with pytest.raises(ModelError, match=message):
            load(path)
    with pytest.raises(ModelError, match="exported for 64x64 only"):
        load(cups, input_size=320)
    with pytest.raises(ModelError, match="torchvision's detectors only"):
        load(cups, weights="some.pth")


def test_nan_from_the_network_is_reported(tmp_path):
    path = yolo_file(tmp_path / "nan.onnx", ultralytics_output([[20, 32, 10, 8, np.nan]], 1))
    with pytest.raises(ModelError, match="gave NaN"):
        load(path).detect(WIDE)


@pytest.mark.parametrize("image", [WIDE[..., 0], WIDE[:0], WIDE.astype(float)])
def test_what_is_not_an_rgb_image_is_refused(cups, image):
    with pytest.raises(InputError, match="uint8 image"):
        load(cups).detect(image)


@pytest.mark.parametrize("name", ["yolo11n.pt", "detr", "./no/such/folder", "/no/such"])
def test_an_unknown_name_says_what_to_give(name):
    with pytest.raises(ModelError, match="YOLO"):
        back_end(name)


@pytest.mark.parametrize("bad", [{"device": "gpu"}, {"detector": " "}, {"input_size": 8}])
def test_bad_settings_are_refused(bad):
    with pytest.raises(SettingError, match=next(iter(bad))):
        DetectorSettings(**bad)
