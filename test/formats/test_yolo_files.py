import json
from random import Random

import pytest
from command_line import fail, run, succeed
from PIL import Image

from ctx_perception.core.errors import InputError
from ctx_perception.formats.class_names import Numbering, read_class_names
from ctx_perception.formats.labels import read_labels
from ctx_perception.formats.sources import read_frames, read_labelled

BOX, CORNERS = "0.25 0.5 0.25 0.5", [25, 25, 75, 75]  # in a photo of 200 by 100
NAMES = "names: [cone, pallet]\n"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def photo(path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (200, 100)).save(path, **options)


@pytest.fixture
def data(tmp_path):
    """In val, `a` has a pallet, `b` an empty file and `c` none. In train, `t` has a cone."""
    for name in ("val/a", "val/b", "val/c", "train/t"):
        photo(tmp_path / "set/images" / f"{name}.jpg")
    for name, text in (("val/a", f"1 {BOX}\n"), ("val/b", ""), ("train/t", f"0 {BOX}\n")):
        write(tmp_path / "set/labels" / f"{name}.txt", text)
    write(tmp_path / "run/labels/a.txt", f"1 {BOX} 0.9\n0 0.8 0.5 0.1 0.1 0.2\n")
    return write(tmp_path / "set/data.yaml", f"train: images/train\nval: images/val\n{NAMES}")


def objects(labels):
    return {
        key: list(zip(truth.labels, truth.boxes_xyxy.round(3).tolist(), strict=True))
        for key, truth in labels.truths.items()
    }


def boxes(path, **options):
    found = next(iter(read_frames(path, **options))).detections
    corners = found.boxes_xyxy.round(3).tolist()
    return list(zip(found.best_labels, corners, found.best_scores, found.ids, strict=True))


@pytest.mark.parametrize(
    "text",
    [
        f"train: images/train\nval: images/val\n{NAMES}",
        "path: ../gone\ntrain: images/train\nval: [images/val]\nnames: {1: pallet, 0: cone}",
        f"train: ../images/train\r\nval: ../images/val\r\ntest: ../test/images\r\nnc: 2\r\n{NAMES}",
        f"\ufefftrain: C:\\me\\images\\train\nval: /content/set/images/val\n{NAMES}",
        f"path: .\ntrain: images/train\nval: val.txt\n{NAMES}",
    ],
)
def test_a_data_yaml_gives_the_split_that_was_predicted(data, tmp_path, text):
    write(data.with_name("val.txt"), "".join(f"./images/val/{name}.jpg\n" for name in "abc"))
    labels = read_labels(write(data, text), detections=tmp_path / "run")
    assert objects(labels) == {"a": [("pallet", CORNERS)], "b": [], "c": []}
    assert labels.classes == read_class_names(data) == ("cone", "pallet")
    on_train = write(tmp_path / "other/t.txt", "").parent
    assert objects(read_labels(data, detections=on_train)) == {"t": [("cone", CORNERS)]}


def test_polygons_and_keypoints_become_boxes(data):
    file = data.parent / "labels/val/a.txt"
    write(file, "1 0.125 0.25 0.375 0.5 0.2 0.75\n")
    assert objects(read_labels(data))["a"] == [("pallet", CORNERS)]
    write(data, data.read_text() + "kpt_shape: [2, 3]\n")
    write(file, f"1 {BOX} 0.1 0.1 2 0.9 0.9 2\n")
    assert objects(read_labels(data))["a"] == [("pallet", CORNERS)]


def test_a_turned_photo_has_its_upright_size(data):
    (exif := Image.Exif())[274] = 6
    photo(data.parent / "images/val/a.jpg", exif=exif)
    assert read_labels(data).images.find("a").size_wh == (100, 200)


def test_a_folder_of_labels_finds_its_names_and_sizes(data, tmp_path):
    folder = data.parent / "labels/val"
    assert objects(read_labels(folder)) == {"a": [("pallet", CORNERS)], "b": [], "c": []}
    data.unlink()
    assert objects(read_labels(folder))["a"] == [("1", CORNERS)]
    write(folder / "classes.txt", "cup\nbowl\n")
    images = (data.parent / "images").rename(tmp_path / "photos")
    with pytest.raises(InputError, match="--image-dir"):
        read_labels(folder)
    for option in ({"image_dir": images / "val"}, {"size_wh": (200, 100)}):
        assert objects(read_labels(folder, **option))["a"] == [("bowl", CORNERS)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"2 {BOX}", "class 2 has no name"),
        (f"cone {BOX}", "not numbers"),
        (f"0.5 {BOX}", "whole number"),
        ("0 50 50 20 20", "fractions"),
        ("0 nan 0.5 0.1 0.1", "fractions"),
        ("0 0.5 0.5 -0.1 0.1", "negative"),
        ("0 0.5 0.5", "neither a box"),
        (f"0 {BOX} 0.9", "prediction"),
    ],
)
def test_a_bad_label_is_named_by_file_and_line(data, line, message):
    write(data.parent / "labels/val/b.txt", f"\n{line}\n")
    with pytest.raises(InputError, match=rf"b\.txt, line 2: .*{message}"):
        read_labels(data)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("val: images/val\n", "`names`"),
        (f"val: images/val\nnc: 3\n{NAMES}", "nc: 3"),
        (f"val: elsewhere\n{NAMES}", "no images are at 'elsewhere'"),
        ("val: x\nnames:\n\t0: cone\n", "line 3"),
        ("names: !!python/name:os.system\n", "not valid YAML"),
    ],
)
def test_a_bad_data_yaml_is_explained(data, text, message):
    with pytest.raises(InputError, match=message):
        read_labels(write(data, text))


def test_predictions_are_boxes_or_polygons_with_or_without_tracks(data, tmp_path, caplog):
    polygon = "0.125 0.25 0.375 0.5 0.2 0.75"
    lines = f"1 {BOX} 0.9", f"1 {BOX} 0.8 7", f"0 {polygon} 0.7", f"0 {polygon} 0.6 8", "0 oops"
    write(tmp_path / "run/labels/a.txt", "\n".join(lines))
    assert boxes(tmp_path / "run", images=data) == [
        ("pallet", CORNERS, 0.9, ""),
        ("pallet", CORNERS, 0.8, "7"),
        ("cone", CORNERS, 0.7, ""),
        ("cone", CORNERS, 0.6, "8"),
    ]
    assert "a.txt, line 5" in caplog.text
    for option in ({"image_dir": data.parent / "images"}, {"size_wh": (200, 100)}):
        first = next(f for f in read_frames(tmp_path / "run/labels", **option) if f.key == "a")
        assert first.detections.best_labels[0] == "1"
        assert first.detections.boxes_xyxy[0].tolist() == CORNERS


@pytest.mark.parametrize(
    ("text", "message"),
    [(f"1 {BOX}\n", "save_conf=True"), (f"0 {BOX} {'0.5 ' * 12}0.9\n" * 2, "kpt_shape")],
)
def test_predictions_that_cannot_be_read_right_are_refused(data, tmp_path, text, message):
    write(tmp_path / "run/labels/a.txt", text)
    with pytest.raises(InputError, match=message):
        boxes(tmp_path / "run", images=data)


def test_save_json_counts_classes_from_one(data, tmp_path):
    row = {"image_id": "a", "category_id": 1, "bbox": [25, 25, 50, 50], "score": 0.9}
    path = write(tmp_path / "predictions.json", json.dumps([row | {"file_name": "a.jpg"}]))
    assert boxes(path, images=data)[0][0] == "cone"
    assert boxes(path, numbered=Numbering.of("names", str(data)))[0][0] == "0"
    assert boxes(write(path, json.dumps([row])), images=data)[0][0] == "pallet"


def test_a_data_yaml_and_predictions_are_all_that_a_report_needs(capsys, data, tmp_path):
    run_folder, page, refined = tmp_path / "run", tmp_path / "report.html", tmp_path / "out.json"
    options = "--labels", data, "--json"
    done = run(capsys, "evaluate", run_folder, *options, "--model", "generic", "--report", page)
    assert done.status == 0, done.err
    assert [result["AP"] for result in json.loads(done.out)["results"]] == [100, 100]
    assert "pallet" in page.read_text()

    succeed(capsys, "refine", run_folder, "--images", data, "-o", refined)
    assert json.loads(run(capsys, "evaluate", refined, *options).out)["results"][0]["AP"] == 100
    assert "--image-dir" in fail(capsys, "refine", run_folder, "-o", refined)


def test_damaged_files_are_read_or_refused(data, tmp_path):
    files = data, data.parent / "labels/val/a.txt", tmp_path / "run/labels/a.txt"
    pieces = [
        b"",
        b"\0",
        b"\xff",
        b"\n",
        b" ",
        b"-",
        b"e999",
        b"nan",
        b"[",
        b"&a",
        b"*a",
        b": ",
        b"{",
    ]
    random, outcomes = Random(0), set()
    for _ in range(300):
        file = random.choice(files)
        clean = file.read_bytes()
        at = random.randrange(len(clean))
        file.write_bytes(clean[:at] + random.choice(pieces) + clean[at + random.randrange(3) :])
        try:
            outcomes.add(bool(read_labelled(tmp_path / "run", data).frames))
        except InputError:
            outcomes.add(False)
        file.write_bytes(clean)
    assert outcomes == {True, False}


def test_advice_on_too_few_labels_fits_the_classes(capsys, data, tmp_path):
    command = "train", tmp_path / "run", "--labels", data, "-o", tmp_path / "model.onnx"
    assert "does not know most of these classes" in succeed(capsys, *command)
    write(data, data.read_text().replace("pallet", "sofa"))
    assert "use the generic model" in succeed(capsys, *command)
