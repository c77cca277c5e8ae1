import json

import bag_builders as build
import pytest
from bag_builders import PERIOD_NS, START_NS, recording, write_ros2
from command_line import fail, run, succeed

from ctx_perception.core.errors import InputError
from ctx_perception.formats.images import read_image
from ctx_perception.formats.labels import read_labels
from ctx_perception.formats.sources import read_frames, read_labelled


def export(capsys, bag, *flags):
    succeed(capsys, "frames", bag, "-o", bag.parent / "export", *flags)
    return json.loads((bag.parent / "export" / "draft.json").read_text())


def numbers(found, start_ns=START_NS):
    return [(frame.stamp_ns - start_ns) // PERIOD_NS for frame in found.frames]


def test_images_are_spaced_and_the_draft_holds_the_confident_boxes(tmp_path, capsys):
    draft = export(capsys, write_ros2(tmp_path / "run", recording(25)))
    files = [tmp_path / "export" / "images" / image["file_name"] for image in draft["images"]]
    assert [int(read_image(file)[0, 0, 0]) for file in files] == pytest.approx([0, 100, 200], abs=3)
    labels = read_labels(tmp_path / "export" / "draft.json")
    assert labels.truths[3].labels.tolist() == ["person", "dining table"]
    assert labels.truths[3].boxes_xyxy[0].tolist() == [2, 4, 20, 44]


def test_labels_are_called_a_draft_until_they_are_corrected(tmp_path, capsys):
    draft = export(capsys, bag := write_ros2(tmp_path / "run", recording(25)))
    labels = tmp_path / "export" / "draft.json"
    assert "compared with itself" in succeed(capsys, "evaluate", bag, "--labels", labels)
    first, *others = draft["annotations"]
    for annotations in (others, [first | {"bbox": [3, 4, 17, 40]}, *others]):
        labels.write_text(json.dumps(draft | {"annotations": annotations}))
        assert "draft" not in succeed(capsys, "evaluate", bag, "--labels", labels)


def test_a_yolo_draft_is_read_back_as_the_same_boxes(tmp_path, capsys):
    bag, folder = write_ros2(tmp_path / "run", recording(25)), tmp_path / "export"
    succeed(capsys, "frames", bag, "-o", folder, "--yolo")
    truth = read_labelled(bag, folder / "data.yaml").truths[2]
    assert truth.labels.tolist() == ["person", "dining table"]
    assert truth.boxes_xyxy[0].tolist() == pytest.approx([2, 4, 20, 44], abs=1e-3)
    assert "compared with itself" in run(capsys, "evaluate", bag, "--labels", folder).err


@pytest.mark.parametrize(
    "renamed",
    [
        "{}",
        "task 3/{}",
        "images\\0a1b2c3d-{}",
        "../../media/upload/1/12345678__0a1b2c3d-{}",
        "/data/local-files/?d=run%2F{}",
    ],
)
def test_a_coco_export_finds_its_frames_in_a_refined_and_renamed_bag(tmp_path, capsys, renamed):
    source = write_ros2(tmp_path / "run", recording(25))
    draft = export(capsys, source)
    images = [
        image | {"id": key, "file_name": renamed.format(image["file_name"])}
        for key, image in enumerate(draft["images"][:0:-1])
    ]
    (labels := tmp_path / "result.json").write_text(
        json.dumps({"images": images, "annotations": []})
    )
    succeed(capsys, "refine", source, "-o", tmp_path / "other name.mcap")
    assert numbers(read_labelled(tmp_path / "other name.mcap", labels)) == [10, 20]
    succeed(capsys, "refine", source, "-o", tmp_path / "rows.json", "--min-score", 0)
    assert [
        len(frame.detections) for frame in read_labelled(tmp_path / "rows.json", labels).frames
    ] == [3, 3]


def test_a_voc_export_of_a_bag_without_detections_finds_the_detections_own_bag(tmp_path, capsys):
    draft = export(capsys, write_ros2(tmp_path / "camera", recording(topic=None)), "--every", 0.2)
    assert (len(draft["images"]), draft["annotations"]) == (3, [])
    (voc := tmp_path / "voc" / "Annotations").mkdir(parents=True)
    (voc / f"0a1b2c3d-{draft['images'][1]['file_name'][:-4]}.xml").write_text("<annotation/>")
    boxes = write_ros2(tmp_path / "boxes", recording(image_as=None))
    assert numbers(read_labelled(boxes, voc.parent)) == [2]


def test_labels_do_not_stray_to_another_simulation_or_camera_with_the_same_stamps(tmp_path, capsys):
    export(capsys, write_ros2(tmp_path / "a", recording(3, start_ns=10**9)))
    labels = read_labels(tmp_path / "export" / "draft.json")
    assert numbers(read_labelled(tmp_path / "a", labels), 10**9) == [0]
    with pytest.raises(InputError, match="share no image"):
        read_labelled(write_ros2(tmp_path / "b", recording(3, start_ns=10**9, shade=1)), labels)
    rear = write_ros2(tmp_path / "c", [("/boxes", 1, build.detections(10**9, camera="rear"))])
    assert labels.truth(next(read_frames(rear))) is None


def test_numeric_classes_are_named_in_the_draft(tmp_path, capsys):
    source = write_ros2(tmp_path / "run", recording(1, scene=[("16", 0.9, (-5, 2, 30, 40))]))
    draft = export(capsys, source, "--class-ids", "coco_index")
    assert (draft["categories"][0]["name"], draft["annotations"][0]["bbox"]) == (
        "dog",
        [0, 2, 30, 38],
    )


def test_a_folder_that_may_hold_labels_is_not_replaced(tmp_path, capsys):
    export(capsys, source := write_ros2(tmp_path / "run", recording()))
    assert "not empty" in fail(capsys, "frames", source, "-o", tmp_path / "export")


def test_a_bag_without_images(tmp_path, capsys):
    source = write_ros2(tmp_path / "run", recording(image_as=None))
    assert "no image topic" in fail(capsys, "frames", source, "-o", tmp_path / "export")
    assert not (tmp_path / "export").exists()
