import gzip
import json
import random

import cv2
import numpy as np
import pytest

from ctx_perception.core.errors import InputError
from ctx_perception.formats.labels import read_labels
from ctx_perception.formats.sources import read_frames, read_labelled
from ctx_perception.formats.text import read_bytes


def row(image_id=1, category_id=1, **fields):
    return {
        "image_id": image_id,
        "category_id": category_id,
        "bbox": [1, 2, 3, 4],
        "score": 0.5,
    } | fields


def image(key, name=None, **fields):
    return {"id": key, "file_name": name or f"{key}.jpg", "width": 64, "height": 48} | fields


def labels(**fields):
    return {
        "images": [image(1), image(2)],
        "categories": [{"id": 1, "name": "café table"}, {"id": 0, "name": "pallet"}],
        "annotations": [{"id": 0, "image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4]}],
    } | fields


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        (tmp_path / name).unlink(missing_ok=True)  # far quicker than overwriting, on ext4
        (tmp_path / name).write_text(json.dumps(content))
        return tmp_path / name

    return save


def test_without_a_list_ids_are_cocos_and_the_size_is_unknown(save):
    rows = [row(7, 18, alternatives=[[17, 0.6], [12, 0.1]]), row(3, bbox=[5, 5, 0, 0]), row("7")]
    first, second = read_frames(save("d.json", rows))
    assert (first.key, first.size_wh, first.stamp_ns, second.key) == (7, None, None, 3)
    assert first.detections.labels.tolist() == [
        ["dog", "cat", "category 12"],
        ["person", None, None],
    ]
    assert first.detections.scores.tolist() == [[0.5, 0.6, 0.1], [0.5, 0, 0]]
    assert first.detections.boxes_xyxy[0].tolist() == [1, 2, 4, 6]


def test_a_list_gives_names_sizes_streams_and_empty_frames(save):
    images = [
        image(1, video_id=5, frame_id=2),
        image(2),
        image(3, video_id=6, frame_id=1),
        image(4, video_id=5, frame_id=0),
    ]
    listing = labels(images=images, videos=[{"id": 5, "fps": 4}, {"id": 6, "fps": 10}])
    frames = list(read_frames(save("d.json", [row(1, 0), row(9)]), images=save("l.json", listing)))
    assert [(f.key, f.stamp_ns, f.camera, len(f.detections)) for f in frames] == [
        (4, 0, "video 5", 0),
        (1, 500_000_000, "video 5", 1),
        (2, None, "", 0),
        (3, 100_000_000, "video 6", 0),
        (9, None, "", 1),
    ]
    assert (frames[1].size_wh, frames[1].detections.best_labels[0]) == ((64, 48), "pallet")


def test_a_stream_without_its_rate_is_refused(save):
    listing = save("l.json", labels(images=[image(1, video_id=5, frame_id=2)]))
    with pytest.raises(InputError, match=r"l\.json.*`fps`"):
        list(read_frames(save("d.json", [row()]), images=listing))


def test_only_labelled_images_are_paired_and_those_without_objects_count(save):
    found = read_labelled(save("d.json", [row(1), row(3)]), save("l.json", labels()))
    assert [frame.key for frame in found.frames] == [1, 2]
    assert [truth.labels.tolist() for truth in found.truths] == [["café table"], []]
    assert found.classes == ("café table", "pallet")
    assert found.truths[0].areas.tolist() == [12]


def test_crowds_areas_and_tracks(save):
    box = {"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4]}
    annotations = [
        box | {"iscrowd": 1, "area": 5, "track_id": 0},
        box | {"attributes": {"track_id": 3}},
        box,
    ]
    truth = read_labels(save("l.json", labels(annotations=annotations))).truths[1]
    assert truth.crowd.tolist() == [True, False, False]
    assert truth.areas.tolist() == [5, 12, 12]
    assert truth.track_ids.tolist() == [0, 3, -1]


def test_files_that_share_no_image(save):
    with pytest.raises(InputError, match="share no image"):
        read_labelled(save("d.json", [row(8)]), save("l.json", labels()))


@pytest.mark.parametrize(
    "exported", ["2.jpg", "images/0a1b2c3d-2.jpg", "C:\\x\\0a1b2c3d__0a1b2c3d-2.png"]
)
def test_rows_made_without_a_list_find_a_labelling_tools_ids_by_name(save, exported):
    listing = labels(images=[image(1, exported), image(2, "other.jpg")])
    rows = [row(2, 1, image_file="2.jpg"), row(1, 1, image_file="1.jpg")]
    found = read_labelled(save("d.json", rows), save("l.json", listing))
    assert [frame.detections.best_labels.tolist() for frame in found.frames] == [["person"], []]


def test_a_rows_file_name_outranks_its_id(save):
    listing = labels(images=[image(0, "0001.jpg"), image(1, "0002.jpg"), image(3, "0009.jpg")])
    rows = [row(n, 0, file_name=f"000{n}.jpg", score=n / 10) for n in (1, 2, 3)]
    found = read_labelled(save("d.json", rows), save("l.json", listing))
    assert [frame.detections.best_scores.tolist() for frame in found.frames] == [[0.1], [0.2], []]
    assert found.frames[0].detections.best_labels[0] == "pallet"


def test_the_id_decides_where_names_cannot(save, caplog):
    listing = save("l.json", labels(images=[image(1, "a/1.jpg"), image(2, "b/1.jpg")]))
    for name, warned in (("1.jpg", False), ("renamed.jpg", True)):
        found = read_labelled(save("d.json", [row(2, file_name=name)]), listing)
        assert [len(frame.detections) for frame in found.frames] == [0, 1]
        assert ("go by `image_id`" in caplog.text) == warned


def test_equal_names_in_other_folders_are_other_images(save, tmp_path):
    listing = save("l.json", labels(images=[image(1, "a/1.jpg"), image(2, "b/1.jpg")]))
    images = read_labels(listing).images
    assert [getattr(images.by_name(name), "id", None) for name in ("b/1", "c/1", "1")] == [
        2,
        None,
        None,
    ]
    (tmp_path / "b").mkdir()
    cv2.imwrite(str(tmp_path / "b" / "1.jpg"), np.zeros((4, 4), np.uint8))
    for folder in (tmp_path, tmp_path / "b"):
        frames = read_frames(save("d.json", []), images=listing, image_dir=folder)
        assert [bool(frame.load_image) for frame in frames] == [False, True]


def test_a_list_cannot_reach_outside_the_image_folder(save, tmp_path):
    (tmp_path / "photos").mkdir()
    (tmp_path / "private.jpg").touch()
    listing = labels(images=[image(1, "../private.jpg"), image(2, str(tmp_path / "private.jpg"))])
    frames = read_frames(
        save("d.json", []), images=save("l.json", listing), image_dir=tmp_path / "photos"
    )
    assert [frame.load_image for frame in frames] == [None, None]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("zipped", [False, True])
def test_boms_crlf_blank_lines_and_accents(tmp_path, encoding, zipped):
    text = "\n\n" + json.dumps(labels(), indent=1, ensure_ascii=False) + "\n\n"
    data = text.replace("\n", "\r\n").encode(encoding)
    path = tmp_path / ("L.JSON.GZ" if zipped else "l.json")
    path.write_bytes(gzip.compress(data) if zipped else data)
    assert read_labels(path).truths[1].labels.tolist() == ["café table"]


def annotation(**fields):
    return {"annotations": [labels()["annotations"][0] | fields]}


@pytest.mark.parametrize(
    ("change", "field"),
    [
        (annotation(bbox=[1, 2, 3]), "annotations[0].bbox"),
        (annotation(bbox=[1, 2, -3, 4]), "annotations[0].bbox[2]"),
        (annotation(bbox=["nan", 2, 3, 4]), "annotations[0].bbox[0]"),
        (annotation(category_id=9), "annotations[0].category_id"),
        (annotation(image_id=9), "annotations[0].image_id"),
        ({"images": [image(1), image(1, "other.jpg")]}, "images[1].id"),
        ({"images": [image(1, width="wide")]}, "images[0].width"),
        ({"categories": [{"id": 1}]}, "`name`"),
    ],
)
def test_an_error_in_labels_names_the_file_and_the_field(save, change, field):
    with pytest.raises(InputError, match=r"l\.json") as caught:
        read_labels(save("l.json", labels(**change)))
    assert field in str(caught.value)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ([row(bbox=[float("nan"), 0, 1, 1])], "NaN"),
        ([row(bbox=[0, 0, -1, 1])], "negative"),
        ([row(score=50)], "between 0 and 1"),
        ([row(alternatives=[[1]])], "alternatives"),
        ([{"image_id": 1}], "category_id"),
        (labels(), "not a COCO result file"),
        ([row()] * 20_001, "limits"),
    ],
)
def test_bad_results(save, content, cause):
    with pytest.raises(InputError, match=rf"d\.json.*{cause}"):
        list(read_frames(save("d.json", content)))


def test_deep_nesting_is_refused(tmp_path):
    (path := tmp_path / "d.json").write_text('[{"extra": ' + "[" * 1_000_000)
    with pytest.raises(InputError, match="nested too deeply"):
        read_frames(path)


def test_gzip_bombs_cut_archives_and_huge_files_are_refused(tmp_path):
    (path := tmp_path / "d.json.gz").write_bytes(gzip.compress(b" " * 2**22) * 1000)
    with pytest.raises(InputError, match="limit for its size"):
        read_bytes(path, 2**24)
    with pytest.raises(InputError, match="larger than the limit"):
        read_bytes(path, 2**20)
    path.write_bytes(gzip.compress(b" " * 2**22) * 8)
    with pytest.raises(InputError, match="limit for its size"):
        read_bytes(path)
    path.write_bytes(gzip.compress(b"[]")[:-5])
    with pytest.raises(InputError, match="Cannot read"):
        read_bytes(path)


ROUNDS = 1000
ODD_VALUES = [
    None,
    True,
    -1,
    0,
    2**64,
    10**400,
    1e308,
    0.5,
    "",
    "x",
    "inf",
    "\0",
    "9" * 5000,
    [],
    {},
    [[]],
]


def mutated(value, choose):
    if choose.random() < 0.02:
        return choose.choice(ODD_VALUES)
    if isinstance(value, dict):
        return {key: mutated(item, choose) for key, item in value.items() if choose.random() > 0.01}
    return [mutated(item, choose) for item in value] if isinstance(value, list) else value


def test_fuzzed_files_are_read_or_refused(save, tmp_path):
    choose, outcomes = random.Random(0), set()
    listing = labels(images=[image(1, video_id=1, frame_id=0)], videos=[{"id": 1, "fps": 30}])
    rows = [row(alternatives=[[0, 0.2]], track_id=1, image_file="1.jpg")]
    for _ in range(ROUNDS):
        paths = save("d.json", mutated(rows, choose)), save("l.json", mutated(listing, choose))
        if choose.random() < 0.2:
            data = bytearray((path := choose.choice(paths)).read_bytes())
            data[choose.randrange(len(data))] = choose.randrange(256)
            path.write_bytes(data)
        try:
            outcomes.add(bool(read_labelled(*paths, image_dir=tmp_path).frames))
        except InputError:
            outcomes.add(False)
    assert outcomes == {True, False}
