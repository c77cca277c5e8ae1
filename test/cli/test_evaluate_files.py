import json

import pytest
from command_line import fail, run, succeed
from ruamel.yaml import YAML
from scoring_scenes import (
    as_coco,
    boxes,
    pycocotools_figures,
    random_scenes,
    square,
    truth,
    write_coco,
)

from ctx_perception.refiner.settings import RefinerSettings

CAT, STRAY = (square(0), "cat"), (square(200), "cat")


def figures(capsys, *arguments):
    finished = run(capsys, "evaluate", *arguments, "--json")
    assert finished.status == 0, finished.err
    return json.loads(finished.out)


def write(folder, stem, detections, truths=None, **options):
    truths = truths or [truth(CAT)] * len(detections)
    return write_coco(folder, stem, *as_coco(detections, truths, **options))


@pytest.fixture
def crowded(tmp_path):
    return write(tmp_path, "raw", *random_scenes(1, frames=30))


def test_one_file_is_scored_as_pycocotools_scores_it(capsys, crowded):
    raw, labels = crowded
    [result] = figures(capsys, raw, "--labels", labels)["results"]
    expected = pycocotools_figures(*(json.loads(path.read_text()) for path in (labels, raw)))
    assert {name: result[name] for name in expected} == pytest.approx(expected)


def test_an_annotation_id_of_zero_is_an_ordinary_one(capsys, tmp_path):
    raw, labels = write(tmp_path, "raw", [boxes((*CAT, 0.9))], first_id=0)
    assert figures(capsys, raw, "--labels", labels)["results"][0]["AP"] == 100


def test_an_empty_result_file_scores_zero(capsys, tmp_path):
    raw, labels = write(tmp_path, "raw", [boxes()] * 3)
    results = figures(capsys, raw, "--labels", labels, "--model", "generic")["results"]
    assert [result["AP"] for result in results] == [0, 0]


def test_files_are_compared_with_the_first(capsys, tmp_path):
    raw, labels = write(tmp_path, "raw", [boxes((*CAT, 0.6), (*STRAY, 0.7))] * 10)
    better, _ = write(tmp_path, "better", [boxes((*CAT, 0.9), (*STRAY, 0.1))] * 10)
    worse, _ = write(tmp_path, "worse", [boxes((square(0), "dog", 0.6), (*STRAY, 0.7))] * 10)
    results = figures(capsys, raw, better, worse, "--labels", labels)["results"]
    assert [(r["name"], r["AP"]) for r in results] == [
        ("raw", 50),
        ("better.json", 100),
        ("worse.json", 0),
    ]
    assert [result["gain"]["verdict"] for result in results[1:]] == ["better", "worse"]
    assert results[2]["labels"] == {"changed": 10, "fixed": 0, "broken": 10}
    assert results[2]["false positives"] is None
    printed = run(capsys, "evaluate", raw, better, "--labels", labels).out
    assert "Its AP is 100.00 against raw's 50.00 (+50.00;" in printed


def test_refining_on_the_fly_ranks_every_box_whatever_min_score_is(capsys, crowded, tmp_path):
    raw, labels = crowded
    whole, cut = tmp_path / "whole.json", tmp_path / "cut.json"
    succeed(capsys, "refine", raw, "-o", whole, "--images", labels, "--min-score", 0)
    succeed(capsys, "refine", raw, "-o", cut, "--images", labels, "--min-score", 0.3)
    options = "--labels", labels, "--model", "generic", "--min-score", 0.3
    _, whole, cut, on_the_fly = figures(capsys, raw, whole, cut, *options)["results"]
    assert on_the_fly["AP"] == pytest.approx(whole["AP"], abs=0.01)
    assert on_the_fly["published"] == pytest.approx(cut["published"], abs=0.01)
    assert cut["published"]["false positives"] < whole["published"]["false positives"]
    assert on_the_fly["changes"] == cut["changes"]


def test_a_file_cut_at_a_threshold_is_not_called_worse_for_that(capsys, tmp_path):
    labels_of = [truth(CAT, STRAY)] * 10
    raw, labels = write(tmp_path, "raw", [boxes((*CAT, 0.9), (*STRAY, 0.1))] * 10, labels_of)
    cut, _ = write(tmp_path, "cut", [boxes((*CAT, 0.9))] * 10, labels_of)
    before, after = figures(capsys, raw, cut, "--labels", labels)["results"]
    assert after["AP"] < before["AP"]
    assert (after["gain"]["AP"], after["gain"]["raw cut to"]) == (0, 10)


def test_zero_iterations_change_nothing(capsys, crowded):
    raw, labels = crowded
    gain = figures(capsys, raw, "--labels", labels, "--iterations", 0)["results"][1]["gain"]
    assert (gain["AP"], gain["low"], gain["high"]) == (0, 0, 0)


def test_without_labels_changes_are_counted_by_class(capsys, tmp_path):
    frames = [boxes((*CAT, 0.9), (square(200), "cup", 0.6)), boxes((*CAT, 0.2))]
    names = ("person", "cat", "dog", "cup")
    raw, listing = write(tmp_path, "raw", frames, names=names)
    refined, _ = write(tmp_path, "refined", [boxes((square(0), "dog", 0.8)), boxes()], names=names)
    result = figures(capsys, raw, refined, "--images", listing)["results"][1]
    changed = {
        name: {change: count for change, count in counts.items() if count}
        for name, counts in result["changes by class"].items()
    }
    assert "AP" not in result
    assert changed == {
        "cat": {"boxes": 2, "removed": 1, "relabelled from": 1},
        "cup": {"boxes": 1, "removed": 1, "confident removed": 1},
        "dog": {"relabelled to": 1},
    }


def test_a_stream_is_refined_whole_and_scored_where_it_is_labelled(capsys, tmp_path):
    frames = [
        boxes((*CAT, 0.3 if f % 5 == 4 else 0.95), (square(200 + 60 * (f % 5)), "cat", 0.4))
        for f in range(40)
    ]
    listing, results = as_coco(frames, [truth(CAT, track_ids=[1])] * 40)
    listing["videos"] = [{"id": 1, "fps": 10}]
    for number, image in enumerate(listing["images"]):
        image.update(video_id=1, frame_id=number)
    raw, stream = write_coco(tmp_path, "raw", listing, results)
    listing["images"], listing["annotations"] = (
        listing["images"][4::5],
        listing["annotations"][4::5],
    )
    labels = write_coco(tmp_path, "sparse", listing, [])[1]
    refined = tmp_path / "refined.json"
    succeed(capsys, "refine", raw, "-o", refined, "--images", stream, "--min-score", 0)

    found = figures(
        capsys, raw, refined, "--images", stream, "--labels", labels, "--model", "generic"
    )
    before, from_file, on_the_fly = found["results"]
    assert (found["frames"], found["labelled frames"]) == (40, 8)
    assert (before["AP"], before["flicker"]["blinks"]) == (50, 7)
    assert on_the_fly["threshold"] == pytest.approx(from_file["threshold"], abs=1e-5)
    assert on_the_fly["dropouts"] == from_file["dropouts"]


def test_the_class_filter_narrows_raw_too(capsys, crowded):
    raw, labels = crowded
    [everything] = figures(capsys, raw, "--labels", labels)["results"]
    [dogs] = figures(capsys, raw, "--labels", labels, "--classes", "dog")["results"]
    assert dogs["AP"] == pytest.approx(everything["classes"]["dog"]["AP"])


def test_tuning_writes_the_settings_that_it_reports_on(capsys, crowded, tmp_path):
    raw, labels = crowded
    path = tmp_path / "robot.yaml"
    found = figures(capsys, raw, "--labels", labels, "--tune", path, "--protected-classes", "")
    written = YAML(typ="safe").load(path)["/**/context_node"]["ros__parameters"]
    assert RefinerSettings(**written) == RefinerSettings(**found["tuning"]["settings"])
    assert written["protected_classes"] == [""]
    assert found["tuning"]["frames"] == found["labelled frames"] == 15


def test_tuning_replaces_only_its_own_unedited_file(capsys, crowded, tmp_path):
    raw, labels = crowded
    command = "evaluate", raw, "--labels", labels, "--tune", (path := tmp_path / "robot.yaml")
    succeed(capsys, *command)
    succeed(capsys, *command, "--image-width", 416, "--image-height", 320)
    assert "    image_width: 416\n    image_height: 320\n" in path.read_text()
    for text in (path.read_text() + "    coast: 0.5\n", "/**:\n  ros__parameters: {coast: 0.5}\n"):
        path.write_text(text)
        assert "would be lost" in fail(capsys, *command)
        assert path.read_text() == text
    path.write_text("cat\n")
    assert "would replace the input" in fail(capsys, *command, "--label-file", path)


def test_mistakes_get_one_clear_line(capsys, crowded, tmp_path):
    raw, labels = crowded
    few, few_labels = write(tmp_path, "few", [boxes((*CAT, 0.9))] * 2)
    _, no_objects = write(tmp_path, "bare", [boxes()] * 2, [truth()] * 2)
    elsewhere = tmp_path / "elsewhere.json"
    elsewhere.write_text(json.dumps([json.loads(raw.read_text())[0] | {"image_id": 999}]))
    for arguments, message in [
        ((raw, "--tune", tmp_path / "p.yaml"), "needs --labels"),
        ((few, "--labels", few_labels, "--tune", tmp_path / "p.yaml"), "Label more frames"),
        ((raw, raw, "--labels", labels, "--tune", tmp_path / "p.yaml"), "raw detections only"),
        ((raw, "--labels", labels, "--tune", labels), "would replace the input"),
        ((raw, "--report", few), "is not a page"),
        ((raw, "--report", tmp_path / "sub" / ".."), "would replace the input"),
        ((few, "--labels", no_objects), "no object to find"),
        ((elsewhere, "--labels", labels), "share no image"),
        ((raw, elsewhere), "share no frame"),
        ((raw, raw, "--pool"), "--pool is for bags"),
        ((raw, "--model", "absent"), "no model 'absent'"),
        ((raw, "--labels", labels, "--classes", "zebra"), "none of the labelled classes"),
    ]:
        assert message in fail(capsys, "evaluate", *arguments)
    assert not (tmp_path / "p.yaml").exists()
