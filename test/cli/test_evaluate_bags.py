import json

import pytest
from bag_builders import PERIOD_NS, SCENE, START_NS, recording, write_ros2
from command_line import fail, run, succeed

from ctx_perception.formats.sources import read_frames


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CTX_PERCEPTION_CACHE", str(tmp_path / "cache"))


def make_bag(path, hour=0, scene=SCENE, count=6):
    return write_ros2(path, recording(count, START_NS + hour * 3600 * 10**9, scene))


def label(path, *bags):
    """Label every second frame: the person and the table are there, and the cup is not."""
    names = [frame.key for bag in bags for frame in list(read_frames(bag))[::2]]
    annotations = [
        {"image_id": image, "category_id": category, "bbox": [x1, y1, x2 - x1, y2 - y1]}
        for image in range(len(names))
        for category, (_, _, (x1, y1, x2, y2)) in enumerate(SCENE[:2])
    ]
    content = {
        "images": [{"id": i, "file_name": f"{name}.jpg"} for i, name in enumerate(names)],
        "categories": [{"id": i, "name": name} for i, (name, _, _) in enumerate(SCENE)],
        "annotations": [row | {"id": i} for i, row in enumerate(annotations)],
    }
    path.write_text(json.dumps(content))
    return path


def figures(capsys, *arguments, status=0):
    finished = run(capsys, "evaluate", *arguments, "--json")
    assert finished.status == status, finished.err
    return json.loads(finished.out)


def test_frames_without_labels_are_not_scored_as_empty(capsys, tmp_path):
    bag = make_bag(tmp_path / "walk")
    found = figures(capsys, bag, "--labels", label(tmp_path / "labels.json", bag))
    assert (found["frames"], found["labelled frames"]) == (6, 3)
    assert (found["results"][0]["AP"], found["results"][0]["published"]["false positives"]) == (
        100,
        3,
    )


def test_every_way_to_give_a_refined_bag_agrees(capsys, tmp_path):
    bag, refined, rows = make_bag(tmp_path / "walk"), tmp_path / "refined", tmp_path / "rows.json"
    labels = "--labels", label(tmp_path / "labels.json", bag)
    succeed(capsys, "refine", bag, "-o", refined)
    succeed(capsys, "refine", bag, "-o", rows)
    expected = figures(capsys, bag, *labels, "--model", "generic")["results"][1]
    for inputs in ([refined], [bag, refined], [bag, refined, "--topic", "/boxes"], [bag, rows]):
        result = figures(capsys, *inputs, *labels)["results"][1]
        assert result["threshold"] == pytest.approx(expected["threshold"], abs=1e-5)
        assert (result["published"], result["changes"]) == (
            expected["published"],
            expected["changes"],
        )


def test_frames_that_the_node_skipped_are_left_out_of_both_sides(capsys, tmp_path):
    raw = list(recording(6, image_as=None, topic="/detections_raw"))
    answers = [("/detections", at + 1, message) for _, at, message in raw[:2] + raw[4:]]
    bag = write_ros2(tmp_path / "walk", sorted(raw + answers, key=lambda entry: entry[1]))
    found = figures(capsys, bag)
    assert (found["frames"], found["results"][1]["changes"]["removed"]) == (4, 0)
    assert "2 frames of walk have no refined version" in found["notes"][0]


def test_a_looped_recording_counts_each_label_once(capsys, tmp_path):
    once = list(recording(4))
    again = [(topic, at + 4 * PERIOD_NS, message) for topic, at, message in once]
    labels = label(tmp_path / "labels.json", write_ros2(tmp_path / "once", once))
    found = figures(capsys, write_ros2(tmp_path / "looped", once + again), "--labels", labels)
    assert (found["frames"], found["labelled frames"]) == (8, 2)


def test_numeric_classes_are_named_or_refused(capsys, tmp_path):
    numbered = [(number, *box[1:]) for number, box in zip(("0", "60", "41"), SCENE, strict=True)]
    bag = make_bag(tmp_path / "walk", scene=numbered)
    arguments = bag, "--labels", label(tmp_path / "labels.json", bag), "--model", "generic"
    assert "--class-ids" in fail(capsys, "evaluate", *arguments)
    results = figures(capsys, *arguments, "--class-ids", "coco_index")["results"]
    assert [result["AP"] for result in results] == [100, 100]


def test_a_fleet_gives_the_figures_of_one_process_and_survives_a_broken_bag(
    capsys, tmp_path, monkeypatch
):
    bags = [make_bag(tmp_path / "a"), make_bag(tmp_path / "b", 1, SCENE[1:])]
    broken = tmp_path / "broken.mcap"
    broken.write_bytes(b"not a bag")
    options = "--labels", label(tmp_path / "labels.json", *bags), "--model", "generic"
    alone = figures(capsys, *bags, *options, "--workers", 1)
    monkeypatch.setenv("CTX_PERCEPTION_CACHE", str(tmp_path / "other cache"))
    spread = figures(capsys, bags[0], broken, bags[1], *options, "--workers", 2, status=1)
    assert spread["results"] == alone["results"]
    assert list(spread["failed"]) == [str(broken)]
    assert alone["results"][0]["AP by stream"] == {"a front": 100, "b front": 50}


def test_a_rerun_skips_the_bags_that_have_not_changed(capsys, tmp_path):
    bags = [make_bag(tmp_path / "a"), make_bag(tmp_path / "b", 1)]
    labels = label(tmp_path / "labels.json", *bags)
    command = "evaluate", *bags, "--labels", labels, "--model", "generic", "--workers", 1, "--json"
    first, second = run(capsys, *command), run(capsys, *command)
    assert "evaluated before" not in first.err
    assert "2 of 2 bags were evaluated before" in second.err
    assert second.out == first.out

    next((tmp_path / "cache" / "evaluations").rglob("*.json")).write_text('{"names": ')
    repaired = run(capsys, *command)
    assert ("1 of 2 bags" in repaired.err, repaired.out) == (True, first.out)
    assert "evaluated before" not in succeed(capsys, *command, "--iterations", 2)
    label(labels, bags[0])
    assert json.loads(run(capsys, *command).out)["labelled frames"] == 3


def test_pooling_and_comparing_are_not_mixed_up_silently(capsys, tmp_path):
    bag, copy, other = (
        make_bag(tmp_path / name, hour) for name, hour in zip("abc", (0, 0, 1), strict=True)
    )
    labels = "--labels", label(tmp_path / "labels.json", bag)
    assert "--pool" in fail(capsys, "evaluate", bag, other)
    assert figures(capsys, bag, other, "--pool", "--workers", 1)["frames"] == 12
    twice = bag, copy, *labels, "--model", "generic", "--workers", 1
    assert "--compare" in fail(capsys, "evaluate", *twice)
    assert len(figures(capsys, *twice, "--compare")["results"]) == 3
