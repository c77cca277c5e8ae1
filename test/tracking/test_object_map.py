"""Objects in generated rooms, where what is true is known."""

from dataclasses import replace

import numpy as np
import pytest
from room import CUP, FLOOR, TABLE, WALL, Robot, Thing, camera, shoot

from ctx_perception import Detections, Refiner
from ctx_perception.core.notes import NoteKind
from ctx_perception.tracking import store

pytestmark = pytest.mark.filterwarnings("error")
AWAY = camera(target=(-2, 0.5, 1))


@pytest.fixture
def robot():
    return Robot(Refiner())


def walk_round(robot, things, centre=(2.2, 0, 0.75), angles=None):
    for angle in np.linspace(-1.2, 1.2, 40) if angles is None else angles:
        position = centre[0] - 2 * np.cos(angle), centre[1] + 2 * np.sin(angle), 1.5
        robot.look(things, camera(position, centre))


def id_of(result, label):
    (name,) = result.detections.ids[result.detections.best_labels == label]
    return name


@pytest.mark.parametrize("names", [("dining table", "cup"), ("workbench", "beaker")])
def test_a_cup_is_mapped_on_its_table_whatever_they_are_called(robot, names):
    things = [replace(t, label=name) for t, name in zip((TABLE, CUP), names, strict=True)]
    walk_round(robot, things)
    (table,), (cup,) = map(robot.objects, names)
    assert cup.position == pytest.approx(CUP.centre, abs=0.04)
    assert (cup.on, cup.inside, table.on) == (table.id, None, None)
    assert table.position[:2] == pytest.approx(TABLE.centre[:2], abs=0.12)


def test_size_and_yaw_describe_the_body(robot):
    couch = Thing("couch", (2.2, 0, 0.4), (1.6, 0.7, 0.8), yaw=0.5)
    walk_round(robot, [couch], couch.centre, np.linspace(-2, 2, 60))
    (found,) = robot.objects("couch")
    assert found.yaw == pytest.approx(0.5, abs=0.15)
    assert found.size == pytest.approx(couch.size, abs=0.25)
    assert found.position == pytest.approx(couch.centre, abs=0.12)


def test_a_table_top_is_not_shrunk_to_what_stands_on_it(robot):
    top = replace(TABLE, size=(0.9, 0.9, 0.02))
    crate = Thing("", (2.2, 0, 0.83), (0.3, 0.3, 0.2))
    robot.look([top, crate], camera((1.9, 0, 1.4)), frames=5)
    (table,) = robot.objects("dining table")
    assert min(table.size[:2]) > 0.6


def test_what_stands_beside_a_table_or_hangs_over_it_is_not_on_it(robot):
    below = Thing("backpack", (1.65, 0.3, 0.2), (0.25, 0.3, 0.4))
    above = Thing("clock", (2.3, -0.3, 1.2), (0.05, 0.25, 0.25))
    walk_round(robot, [TABLE, below, above])
    assert [item.on for label in ("backpack", "clock") for item in robot.objects(label)] == [
        None
    ] * 2


def test_a_bottle_in_an_open_fridge_is_inside_it(robot):
    sides = [((0, y, 0), (0.6, 0.04, 1.4)) for y in (-0.33, 0.33)]
    sides += [((0, 0, z), (0.6, 0.7, 0.04)) for z in (-0.68, 0.68)]
    back = (0.28, 0, 0), (0.04, 0.7, 1.4)
    fridge = Thing("refrigerator", (2.6, 0, 0.7), (0.6, 0.7, 1.4), parts=(*sides, back))
    bottle = Thing("bottle", (2.6, 0, 0.8), (0.08, 0.08, 0.25))
    walk_round(robot, [fridge, bottle], fridge.centre, np.linspace(-0.4, 0.4, 20))
    assert robot.objects("bottle")[0].inside == robot.objects("refrigerator")[0].id


@pytest.mark.parametrize("without", [{}, {"depth": None}])
def test_an_object_keeps_its_id_while_the_camera_looks_away(robot, without):
    first = id_of(robot.look([TABLE, CUP], frames=10, **without), "cup")
    robot.look([TABLE, CUP], AWAY, frames=100, **without)
    turned = camera(target=(2.2, 0.6, 0.75))
    assert id_of(robot.look([TABLE, CUP], turned, **without), "cup") == first
    assert len(robot.objects("cup")) == (not without)


def test_the_map_outlives_a_pause_and_is_shared_by_cameras(robot):
    first = id_of(robot.look([TABLE, CUP], frames=10), "cup")
    robot.stamp_ns += 60 * 10**9
    assert id_of(robot.look([TABLE, CUP]), "cup") == first
    assert id_of(robot.look([TABLE, CUP], camera((0.4, 0.8, 1.4)), camera="rear"), "cup") == first


def test_a_cup_that_was_taken_leaves_once_its_place_is_seen_empty(robot):
    cup = id_of(robot.look([TABLE, CUP], frames=100), "cup")
    robot.look([TABLE], AWAY, frames=30)
    assert len(robot.objects("cup")) == 1
    lost = [name for _ in range(15) for name in robot.look([TABLE]).graph.lost]
    assert (robot.objects("cup"), lost) == ([], [cup])


def test_a_flat_thing_that_was_taken_leaves_by_being_missed(robot):
    book = Thing("book", (2.1, 0, 0.755), (0.3, 0.2, 0.01))
    robot.look([TABLE, book], frames=100)
    assert robot.objects("book")
    robot.look([TABLE], frames=100)
    assert not robot.objects("book")


def test_a_cup_that_is_hidden_stays(robot):
    cup = id_of(robot.look([TABLE, CUP], frames=10), "cup")
    screen = Thing("", (1.5, 0.2, 0.8), (0.02, 0.5, 1.6))
    assert "cup" not in robot.look([TABLE, CUP, screen], frames=300).detections.best_labels
    assert [item.id for item in robot.objects("cup")] == [cup]


@pytest.mark.parametrize("hertz", [5, 30])
@pytest.mark.parametrize("velocity", [(0, 1.0), (-0.5, 0), (0.2, 0.4)])
@pytest.mark.parametrize("label", ["person", "forklift"])
def test_a_walker_keeps_one_id_and_leaves_no_trail(hertz, velocity, label):
    robot, pose, ids = Robot(Refiner(), hertz), camera((-1, 0, 1.2), (3, 0, 0.9)), set()
    for time in np.arange(0, 3, 1 / hertz):
        x, y = np.multiply(velocity, time - 1.5) + np.array([2.8, 0])
        ids.add(id_of(robot.look([Thing(label, (x, y, 0.85), (0.3, 0.5, 1.7))], pose), label))
    (found,) = robot.objects(label)
    assert len(ids) == 1 and found.position[:2] == pytest.approx((x, y), abs=0.3)
    robot.look([], AWAY, frames=2 * hertz)
    assert not robot.objects(label)


def mislocated(pose):
    """The table and the cup from the usual place, under another pose."""
    depth, found = shoot([FLOOR, WALL, TABLE, CUP], camera())
    return {"things": [], "detections": found, "depth": depth, "pose": pose}


def test_a_still_thing_outlives_a_jump_to_its_occluders_depth():
    robot = Robot(Refiner(), 15)
    vase = Thing("vase", (2.4, 0, 1), (0.1, 0.1, 0.2))
    found = robot.look([vase], frames=30).raw
    screen = Thing("", (1.92, 0, 1.08), (0.05, 0.09, 0.18))
    robot.look([vase, screen], frames=2, detections=found)
    robot.look([], AWAY, frames=45)
    assert len(robot.objects("vase")) == 1


@pytest.mark.parametrize("turn_m", [0.02, 0.08, 0.6])
def test_between_keyframes_an_object_that_comes_into_view_is_recognised(turn_m):
    robot = Robot(Refiner(), 60)
    first, ids = id_of(robot.look([TABLE, CUP], frames=10), "cup"), set()
    robot.look([TABLE, CUP], camera(target=(2.2, -2.4, 0.75)), frames=60)
    for y in np.arange(-2.4, 0.1, turn_m):
        found = robot.look([TABLE, CUP], camera(target=(2.2, y, 0.75))).detections
        ids.update(found.ids[found.best_labels == "cup"])
    assert ids == {first}


def test_two_tracks_of_one_object_merge(robot):
    first = id_of(robot.look([TABLE, CUP], frames=40), "cup")
    robot.look([TABLE, CUP], AWAY, frames=5)
    only_cup = {"detections": shoot([CUP], camera())[1]}
    drifted = mislocated(camera(target=(2.2, 0.12, 0.75))) | only_cup
    assert id_of(robot.look(**drifted, frames=2), "cup") != first
    assert id_of(robot.look(**drifted, frames=10), "cup") == first
    assert [item.id for item in robot.objects("cup")] == [first]


def test_the_map_follows_a_pose_that_jumps(robot):
    before = robot.look([TABLE, CUP], frames=10)
    jumped = camera((5, 5, 1.4), (7.2, 5, 0.75))
    after = robot.look(**mislocated(jumped))
    assert [note.kind for note in after.notes] == [NoteKind.POSE_JUMPED]
    (cup,) = robot.objects("cup")
    assert cup.id == id_of(before, "cup") == id_of(after, "cup")
    assert cup.position == pytest.approx(np.add(CUP.centre, (5, 5, 0)), abs=0.08)


def test_a_looped_recording_starts_a_new_map(robot):
    robot.look([TABLE, CUP], frames=30)
    robot.stamp_ns = 10**9
    robot.look([TABLE], frames=5)
    assert [item.label for item in robot.refiner.object_map().objects] == ["dining table"]


def test_coasting_places_a_missed_object_by_the_pose():
    robot = Robot(Refiner(coast=1))
    robot.look([TABLE, CUP], frames=10)
    robot.look([TABLE, CUP], AWAY, frames=30)
    elsewhere = camera((0.3, -0.4, 1.4), (2.2, 0.4, 0.75))
    coasted = robot.look([TABLE, replace(CUP, label="")], elsewhere).detections[-1]
    true = Robot(Refiner()).look([CUP], elsewhere).raw
    assert coasted.best_labels == ["cup"] and coasted.iou(true) > 0.5


def test_the_same_view_again_raises_no_score_and_new_views_do(robot):
    faint = replace(CUP, score=0.25)
    first = robot.look([TABLE, faint]).scores[1]
    assert robot.look([TABLE, faint], frames=100).scores[1] == pytest.approx(first, abs=0.01)
    for y in np.linspace(0, 1, 30):
        result = robot.look([TABLE, faint], camera((0, y, 1.4), (2.2, y, 0.75)))
    assert result.scores[1] > first + 0.1


def test_a_faint_box_where_a_person_stood_is_not_published(robot):
    person = Thing("person", (3.9, 0, 0.85), (0.3, 0.5, 1.7), score=0.9)
    pose = camera((0, 0, 1.2), (4, 0, 0.9))
    box = robot.look([person], pose, frames=30).raw.boxes_xyxy
    residue = Detections(box, ["person"], [0.03])
    assert not any(len(robot.look([], pose, detections=residue).detections) for _ in range(20))


def test_a_full_store_gives_up_tracks_and_goes_on(monkeypatch):
    monkeypatch.setattr(store, "MAX_TRACKS", 256)
    robot = Robot(Refiner())
    for stop in range(80):
        y = 5.0 * stop
        cups = [replace(CUP, centre=(2.1, y + 0.3 * n, 0.8)) for n in range(-2 - stop % 2, 3, 1)]
        robot.look([], camera((0, y, 1.4), (2.2, y, 0.75)))
        robot.look(cups, camera((0, y, 1.4), (2.2, y, 0.75)), frames=3)
    found = robot.objects("cup")
    assert 200 < len(found) <= 256
    assert sum(item.position[1] > y - 2 for item in found) == len(cups)


def test_ids_survive_the_first_pose_and_frames_without_depth(robot):
    first = id_of(robot.refiner.refine(shoot([TABLE, CUP], camera())[1], stamp_ns=10**9), "cup")
    for step in range(30):
        pose = camera((0, 0.03 * step, 1.4))
        result = robot.look([TABLE, CUP], pose, **({"depth": None} if step % 3 else {}))
        assert id_of(result, "cup") == first
    assert robot.objects("cup")[0].position == pytest.approx(CUP.centre, abs=0.05)
