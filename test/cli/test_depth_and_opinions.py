import json

import msgspec
import pytest
from command_line import fail, succeed
from PIL import Image
from room_files import BOWL_ID, CUP_ID, CUP_XYZ, write_room

from ctx_perception import Refiner
from ctx_perception.formats.bags.reader import Bag
from ctx_perception.formats.bags.writer import write_bag
from ctx_perception.formats.class_names import Numbering
from ctx_perception.formats.extras import Extras
from ctx_perception.formats.sources import open_results, read_frames


def load(path):
    return json.loads(path.read_text())


def refine(folder, *more, output="out.json"):
    listed = "--images", folder / "list.json", "--depth-dir", folder / "depth"
    return "refine", folder / "raw.json", *more, *listed, "-o", folder / output


def test_rows_get_their_place_and_the_map_its_object(capsys, tmp_path):
    write_room(tmp_path, 20)
    assert "1 mapped objects" in succeed(
        capsys, *refine(tmp_path, "--objects", tmp_path / "m.json")
    )
    rows, found = load(tmp_path / "out.json"), load(tmp_path / "m.json")
    assert rows[0]["position_xyz"] == pytest.approx([0, 0, 1], abs=0.08)
    assert rows[0]["size_xyz"][:2] == pytest.approx([0.1, 0.1], abs=0.03)
    [cup] = found["objects"]
    assert (found["version"], found["frame_id"], cup["label"]) == (1, "world 1", "cup")
    assert cup["position"] == pytest.approx(CUP_XYZ, abs=0.08)
    assert str(rows[-1]["track_id"]) == cup["id"]


def test_a_bag_made_from_a_list_gives_the_same_objects(capsys, tmp_path):
    for image in write_room(tmp_path, 25)["images"]:
        Image.new("RGB", (320, 240)).save(tmp_path / image["file_name"])
    second = "--second-opinion", second_file(tmp_path, [3]), "--second-opinion-delay", 0.5
    options = *second, "--image-dir", tmp_path, "--objects", tmp_path / "listed.json"
    succeed(capsys, *refine(tmp_path, *options, output="bag"))
    succeed(
        capsys,
        "refine",
        tmp_path / "bag",
        "-o",
        tmp_path / "again",
        "--objects",
        tmp_path / "m.json",
    )
    [listed], [again] = (load(tmp_path / name)["objects"] for name in ("listed.json", "m.json"))
    assert again["position"] == pytest.approx(listed["position"], abs=0.001)
    for name in ("bag", "again"):
        counts = {topic.name: count for topic, count in Bag(tmp_path / name).counts.items()}
        assert [counts[f"/{n}"] for n in ("depth", "tf", "detections_3d")] == [25] * 3
        assert (counts["/objects"], counts["/second_opinion"]) == (4, 1)
    frames = list(read_frames(tmp_path / "again", extras=Extras()))
    assert [number for number, frame in enumerate(frames) if frame.opinions] == [7]

    versions = tmp_path / "raw.json", tmp_path / "bag", "--images", tmp_path / "list.json"
    assert "left out" not in succeed(capsys, "evaluate", *versions)
    page = tmp_path / "report.html"
    succeed(capsys, "evaluate", tmp_path / "bag", "--model", "generic", "--report", page)
    assert "The best view of 1 of the 1 objects" in page.read_text()
    rows = "refine", tmp_path / "bag", "-o", tmp_path / "rows.json"
    for flags, placed in (((), True), (("--depth-topic", ""), False)):
        succeed(capsys, *rows, *flags)
        assert ("position_xyz" in load(tmp_path / "rows.json")[0]) == placed
    assert "odom" in succeed(capsys, *rows, "--world-frame", "map")
    assert "brings its own" in fail(capsys, *rows, "--depth-dir", tmp_path / "depth")


def test_a_bags_topics_may_have_other_names_and_uses(capsys, tmp_path):
    for image in write_room(tmp_path, 12)["images"]:
        Image.new("RGB", (320, 240)).save(tmp_path / image["file_name"])
    options = "--second-opinion", second_file(tmp_path, [3]), "--image-dir", tmp_path
    succeed(capsys, *refine(tmp_path, *options, output="first"))
    first, own = Bag(tmp_path / "first"), tmp_path / "own"
    renamed = {"/second_opinion": "/slow", "/camera_info": "/objects", "/objects": "/old"}
    names = {topic: renamed.get(topic.name, topic.name) for topic in first.counts}
    with write_bag(own) as writer:
        list(writer.copying(first.messages(names), names))

    slow = "--second-opinion", "/slow"
    frames = read_frames(own, extras=Extras(second_opinion="/slow"))
    assert sum(len(frame.opinions) for frame in frames) == 1
    assert "keeping its own /objects" in succeed(capsys, "refine", own, *slow, "-o", tmp_path / "b")
    [kept] = [topic for topic in Bag(tmp_path / "b").counts if topic.name == "/objects"]
    assert kept.msgtype == "sensor_msgs/msg/CameraInfo"
    succeed(capsys, "evaluate", own, *slow, "--report", tmp_path / "report.html")
    assert "The best view of 1" in (tmp_path / "report.html").read_text()


def test_each_video_and_each_input_gets_a_map_of_its_own(capsys, tmp_path):
    write_room(tmp_path, 20, videos=(1, 2))
    (tmp_path / "copy.json").write_bytes((tmp_path / "raw.json").read_bytes())
    options = "--objects", tmp_path / "out" / "map.json", "--workers", 1
    command = refine(tmp_path, tmp_path / "copy.json", *options, output="out")
    succeed(capsys, *command)
    files = sorted((tmp_path / "out").glob("map.*"))
    assert [file.name for file in files] == [
        f"map.{name}.world_{video}.json" for name in ("copy", "raw") for video in (1, 2)
    ]
    assert [len(load(file)["objects"]) for file in files] == [1] * 4
    files[0].unlink()
    assert "1 of 2 are done already" in succeed(capsys, *command)
    assert files[0].exists()


def test_a_map_replaces_only_a_map(capsys, tmp_path):
    write_room(tmp_path, 2)
    (tmp_path / "mine.json").write_text('{"objects": []}')
    for name, message in [
        ("list.json", "would replace the input"),
        ("out.json", "part of -o"),
        ("mine.json", "would be lost"),
        ("map.txt", ".json file"),
    ]:
        assert message in fail(capsys, *refine(tmp_path, "--objects", tmp_path / name))
    assert not (tmp_path / "out.json").exists()
    flat = "refine", tmp_path / "raw.json", "-o", tmp_path / "out.json"
    for _ in range(2):
        assert "the map is empty" in succeed(capsys, *flat, "--objects", tmp_path / "map.json")


def test_a_row_takes_a_class_that_it_never_proposed(tmp_path):
    write_room(tmp_path, 1)
    path = tmp_path / "raw.json"
    for numbered, name_of, label, expected in [
        (Numbering.NONE, str, "bowl", BOWL_ID),
        (Numbering.NONE, str, "pallet", "pallet"),
        (Numbering.GIVEN, str, "3", 3),
        (Numbering.GIVEN, lambda number: "bowl" if number == "5" else number, "Bowl", 5),
    ]:
        results = open_results(path, tmp_path / "list.json", None, numbered)
        own = next(iter(results)).frame.detections.best_labels[0]
        row = results.rewritten(0, [(label, 0.7), (own, 0.2)], "", results.row_maker(name_of), {})
        assert json.loads(row)["category_id"] == expected
        assert json.loads(row)["alternatives"] == [[CUP_ID, 0.2]]


def second_file(folder, image_ids):
    rows = [row for row in load(folder / "raw.json") if row["image_id"] in image_ids]
    (folder / "second.json").write_text(json.dumps([row | {"category_id": 51} for row in rows]))
    return str(folder / "second.json")


@pytest.mark.parametrize(("delay", "arrivals"), [(0, [1, 4, 5]), (0.3, [4]), (0.11, [3])])
def test_an_opinion_arrives_after_its_delay_and_stays_in_its_video(tmp_path, delay, arrivals):
    write_room(tmp_path, 5, videos=(1, 2))
    extras = Extras(None, second_file(tmp_path, (1, 4, 5)), delay)
    options = {"images": tmp_path / "list.json", "extras": extras, "numbered": Numbering.GIVEN}
    frames = [frame for frame in read_frames(tmp_path / "raw.json", **options) if frame.opinions]
    assert [frame.key for frame in frames] == arrivals
    [first] = frames[0].opinions
    assert (first.stamp_ns, first.size_wh) == (0, (320, 240))
    assert (frames[0].detections.best_labels[0], first.detections.best_labels[0]) == ("47", "bowl")


def test_a_still_comes_with_its_own_opinion(tmp_path):
    write_room(tmp_path, 2)
    extras = Extras(None, second_file(tmp_path, [2]), 1.0).numbered_by("coco_id", "")
    first, second = read_frames(tmp_path / "raw.json", extras=extras)
    [opinion] = second.opinions
    assert (first.opinions, opinion.stamp_ns, opinion.detections.best_labels[0]) == ((), None, "51")


def test_a_second_opinion_that_cannot_be_used_is_refused(capsys, tmp_path):
    write_room(tmp_path, 2)
    second = second_file(tmp_path, [1])
    (tmp_path / "other.json").write_text(
        json.dumps([load(tmp_path / "raw.json")[0] | {"image_id": 9}])
    )
    command = "refine", tmp_path / "raw.json", "-o"
    for arguments, message in [
        ((second, "--second-opinion", second), "would replace the input"),
        (("x.json", "--second-opinion", tmp_path / "other.json"), "share no image"),
        (("x.json", "--second-opinion", "/slow"), "must be a result file"),
        (("x.json", "--second-opinion-delay", 1), "needs --second-opinion"),
        (("x.json", "--second-opinion", second, "--second-opinion-delay", "nan"), "from 0 to 5"),
    ]:
        assert message in fail(capsys, *command, tmp_path / arguments[0], *arguments[1:])


def test_a_large_map_is_written_less_often(capsys, tmp_path, monkeypatch):
    write_room(tmp_path, 75)
    real = Refiner.object_map

    def large(refiner):
        found = real(refiner)
        return msgspec.structs.replace(found, objects=found.objects * 150)

    monkeypatch.setattr(Refiner, "object_map", large)
    succeed(capsys, *refine(tmp_path, output="bag"))
    counts = {topic.name: count for topic, count in Bag(tmp_path / "bag").counts.items()}
    assert counts["/objects"] == 5  # at 0 s while it is empty, then at 1, 4 and 7 s, and at the end
