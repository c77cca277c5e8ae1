"""Positions, sizes and relations from one depth image."""

from dataclasses import replace

import numpy as np
import pytest
from room import CUP, FLOOR, INTRINSICS, SIZE, TABLE, WALL, Thing, camera, shoot

from ctx_perception import CtxError, Detections, Refiner
from ctx_perception.core.camera import Intrinsics
from ctx_perception.core.frames import Frame
from ctx_perception.core.notes import NoteKind

pytestmark = pytest.mark.filterwarnings("error")
LEVEL = camera((0, 0, 0.8), (4, 0, 0.8))
SLATS = tuple(((0, y, 0), (0.03, 0.03, 0.9)) for y in (-0.22, -0.07, 0.07, 0.22))


def refine(found, depth, **more):
    return Refiner(min_score=0).refine(found, SIZE, intrinsics=INTRINSICS, depth=depth, **more)


def relations(result):
    labels = result.labels
    return {
        (labels[edge.source], name, labels[edge.target])
        for edge in result.graph.edges
        for name in {"on", "inside"} & set(edge.relations)
    }


@pytest.mark.parametrize(
    ("thing", "before_it"),
    [
        (Thing("suitcase", (2, 0.3, 0.5), (0.1, 0.4, 0.6)), []),
        (Thing("chair", (2, 0, 0.6), (0.03, 0.47, 0.9), parts=SLATS), []),
        (Thing("skis", (2, 0, 0.9), (0.03, 0.3, 1.6), parts=(((0, 0, 0), (0.03, 0.05, 1.6)),)), []),
        (Thing("person", (3, 0, 0.85), (0.1, 0.5, 1.7)), [Thing("", (2, 0, 0.5), (0.1, 2, 1))]),
        (Thing("clock", (3.98, 0, 1.2), (0.04, 0.3, 0.3)), []),
    ],
    ids=["solid", "slatted", "thin", "half hidden", "on the wall"],
)
@pytest.mark.parametrize("millimetres", [False, True])
def test_the_position_is_on_the_object(thing, before_it, millimetres):
    depth, found = shoot([FLOOR, WALL, thing, *before_it], LEVEL)
    depth[np.random.default_rng(0).random(depth.shape) < 0.2] = 0
    if millimetres:
        depth = np.nan_to_num(depth * 1000, posinf=0).astype(np.uint16)
    boxes = refine(found, depth).boxes_3d
    assert (LEVEL @ [*boxes.centres[0], 1])[:3] == pytest.approx(thing.centre, abs=0.1)
    assert boxes.sizes[0, :2] == pytest.approx(thing.size[1:], rel=0.15)


@pytest.mark.parametrize("nothing", [0, np.nan, np.inf, -np.inf, -1])
def test_a_box_whose_object_gives_no_reading_gets_no_position(nothing):
    screen = Thing("tv", (2, 0, 0.8), (0.03, 0.8, 0.5))
    depth, found = shoot([FLOOR, WALL, screen, replace(CUP, centre=(2, 0.8, 0.8))], LEVEL)
    depth[:, 50:][np.abs(depth[:, 50:] - 2) < 0.1] = nothing
    loose = Detections(
        np.add(found.boxes_xyxy, [[-8, -8, 8, 8], [0] * 4]), found.labels, found.scores
    )
    result = refine(loose, depth)
    assert result.boxes_3d.rows.tolist() == [1] and len(result.detections) == 2


def test_depth_from_another_instant_is_turned_back_by_its_pose():
    earlier = camera((0, 0, 0.8), (4, 0.4, 0.8))
    _, found = shoot([CUP], LEVEL)
    depth, _ = shoot([FLOOR, WALL, CUP], earlier)
    frame = Frame(
        "", found, SIZE, intrinsics=Intrinsics(*INTRINSICS, SIZE), pose=LEVEL, depth=depth
    )
    distances = [
        Refiner().refine_frame(replace(frame, depth_pose=pose)).boxes_3d.centres[0, 2]
        for pose in (earlier, None)
    ]
    assert distances == pytest.approx([2.06, 4], abs=0.1)


@pytest.mark.parametrize(("label", "absurd"), [("car", 0.2), ("couch", 0.3), ("cup", 0.9)])
def test_an_absurd_size_counts_against_a_box(label, absurd):
    found = Detections([[270, 200, 370, 280]], [label], [0.5])
    usual = {"car": 3.0, "couch": 2.0, "cup": 0.12}[label]
    odd, fine = (refine(found, np.full((48, 64), size * 5.0)).scores[0] for size in (absurd, usual))
    assert fine == pytest.approx(refine(found, None).scores[0], abs=0.01) and odd < fine / 2


@pytest.mark.parametrize("with_pose", [False, True])
def test_one_frame_says_what_is_on_what(with_pose):
    on_the_floor = Thing("backpack", (1.9, -0.5, 0.2), (0.25, 0.3, 0.4))
    hanging = Thing("clock", (2.0, -0.3, 0.98), (0.05, 0.15, 0.15))
    pose = camera((0.5, 0, 1.5))
    depth, found = shoot([FLOOR, WALL, TABLE, CUP, on_the_floor, hanging], pose)
    found = relations(refine(found, depth, pose=pose if with_pose else None))
    assert {item for item in found if item[1] == "on"} == {("cup", "on", "dining table")}


def test_a_mouse_beside_a_keyboard_is_not_on_it_though_their_boxes_overlap():
    keyboard = Thing("keyboard", (2.1, 0, 0.76), (0.16, 0.5, 0.02), yaw=0.6)
    mouse = Thing("mouse", (2.22, -0.24, 0.765), (0.08, 0.06, 0.03))
    pose = camera((1.3, 0, 1.4))
    depth, found = shoot([FLOOR, WALL, TABLE, keyboard, mouse], pose)
    assert found[1].iou(found[2]) > 0
    on = {item for item in relations(refine(found, depth, pose=pose)) if item[1] == "on"}
    assert on == {("keyboard", "on", "dining table"), ("mouse", "on", "dining table")}


def test_inside_comes_from_boxes_alone_unless_depth_parts_them():
    found = Detections([[100, 100, 500, 400], [200, 150, 260, 250]], ["car", "person"], [0.9, 0.9])
    assert relations(refine(found, None)) == {("person", "inside", "car")}
    depth = np.full((480, 640), 6.0)
    depth[150:250, 200:260] = 3
    depth[:100] = depth[400:] = 20
    assert not relations(refine(found, depth))


@pytest.mark.parametrize(
    ("changes", "kind"),
    [
        ({"intrinsics": None}, NoteKind.UNCALIBRATED),
        ({"size_wh": (640, 640)}, NoteKind.OTHER_PIXELS),
        ({"depth": np.ones((480, 848))}, NoteKind.DEPTH_SHAPE),
        ({"depth": np.full((48, 64), 2000.0)}, NoteKind.DEPTH_UNITS),
        ({"depth": np.full((48, 64), 2, np.uint16)}, NoteKind.DEPTH_UNITS),
    ],
)
def test_depth_that_cannot_be_trusted_is_named_and_costs_only_the_positions(changes, kind):
    found, calibration = (
        Detections([[10, 10, 60, 60]], ["cup"], [0.9]),
        Intrinsics(*INTRINSICS, SIZE),
    )
    frame = Frame("", found, SIZE, intrinsics=calibration, depth=np.ones((48, 64)))
    result = Refiner().refine_frame(replace(frame, **changes))
    assert [note.kind for note in result.notes] == [kind]
    assert result.boxes_3d is None and len(result.detections) == 1


def test_boxes_in_a_scaled_image_are_placed_as_in_the_cameras():
    depth, found = shoot([FLOOR, WALL, CUP], LEVEL)
    half = Detections(found.boxes_xyxy / 2, found.labels, found.scores)
    frame = Frame("", half, (320, 240), intrinsics=Intrinsics(*INTRINSICS, SIZE), depth=depth)
    centres = Refiner().refine_frame(frame).boxes_3d.centres
    assert centres == pytest.approx(refine(found, depth).boxes_3d.centres, abs=1e-4)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"detections": [[0, 0, 5, 5]]}, "not builtins.list"),
        ({"size_wh": (480, 640, 3)}, "width, height"),
        ({"size_wh": (48, 64), "image": np.zeros((48, 64, 3), np.uint8)}, "height first"),
        ({"stamp_ns": 1.5}, "nanoseconds"),
        ({"image": "photo.jpg"}, "uint8 RGB"),
        ({"intrinsics": np.eye(3)}, "fx, fy, cx, cy"),
        ({"intrinsics": INTRINSICS, "size_wh": None}, "size_wh"),
        ({"pose": np.ones((4, 4))}, "rigid"),
        ({"depth": np.zeros((4, 4), np.uint8)}, "millimetres"),
    ],
)
def test_a_wrong_argument_is_told_what_is_wanted(arguments, cause):
    with pytest.raises(CtxError, match=cause):
        Refiner().refine(**{"detections": Detections.empty(), "size_wh": SIZE} | arguments)


def test_random_depth_and_poses_never_give_a_position_that_is_not_a_number():
    rng, refiner = np.random.default_rng(0), Refiner(min_score=0, coast=1)
    for index in range(120):
        count = rng.integers(0, 12)
        low = rng.integers(-1, 6, (count, 2)) * 90
        boxes = np.c_[low, low + rng.choice([0, 1, 40, 200], (count, 2))]
        found = Detections(boxes, rng.choice(["cup", "person", "crate"], count), rng.random(count))
        depth = rng.choice([0, 0.3, 2, 2, 2, 50, 1e30, np.nan, np.inf], (6, 8))
        pose = camera(rng.normal(size=3) * rng.choice([0.01, 1, 1e5]))
        given = {"depth": depth if index % 7 else None, "pose": pose if index % 11 else None}
        result = refiner.refine(found, SIZE, stamp_ns=index * 10**8, intrinsics=INTRINSICS, **given)
        numbers = [node.position or 0 for node in result.graph.nodes] + [result.detections.scores]
        numbers += [(*item.position, *item.size) for item in refiner.object_map().objects]
        assert all(np.isfinite(values).all() for values in numbers)
        assert len(set(result.detections.ids)) == len(result.detections)


@pytest.mark.parametrize(("side", "refused"), [(416, True), (640, True), (None, False)])
def test_boxes_in_a_networks_pixels_come_to_be_refused(side, refused):
    rng, refiner, placed = np.random.default_rng(0), Refiner(), []
    limits = (side, side) if side else SIZE
    for _ in range(60):
        low = rng.uniform(0, 0.9, (3, 2)) * limits
        found = Detections(np.c_[low, np.minimum(low + 90, limits)], ["tv"] * 3, [0.9] * 3)
        result = refiner.refine(found, SIZE, intrinsics=INTRINSICS, depth=np.full((48, 64), 3.0))
        placed.append(result.boxes_3d is not None)
    assert placed[30:] == [not refused] * 30
    assert [note.kind for note in result.notes] == [NoteKind.FOREIGN_PIXELS] * refused
