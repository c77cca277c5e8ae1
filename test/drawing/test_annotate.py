from pathlib import Path

import msgspec
import numpy as np
import pytest

from ctx_perception.core.scene_graph import Edge, Node, SceneGraph
from ctx_perception.drawing.annotate import annotate, draw_boxes
from ctx_perception.drawing.scene import LINK_COLOUR, STATE_COLOURS, select


def node(index, box, state="kept", old=("cup", 0.5), new=("cup", 0.75), odd=False):
    return Node(index, "", tuple(box), *old, *new, state, out_of_context=odd)


def graph_of(nodes, edges=()):
    return SceneGraph(model="test", size_wh=None, nodes=nodes, edges=list(edges))


def scene(scale=1.0):
    boxes = np.array([[40, 60, 200, 200], [300, 60, 500, 200], [40, 300, 200, 440]]) * scale
    nodes = [
        node(0, boxes[0].tolist(), odd=True),
        node(1, boxes[1].tolist(), "relabelled", old=("vase", 0.3)),
        node(2, boxes[2].tolist(), "removed"),
    ]
    edges = [
        Edge(1, 2, ["co_occurs", "above"], 0.1),
        Edge(1, 0, ["co_occurs", "right", "near"], 0.2),
        Edge(0, 1, ["left"], 0.001),
    ]
    return graph_of(nodes, edges)


def painted(rgb, colour):
    return (rgb == colour).all(axis=2)


def test_a_stored_graph_of_version_1_opens_whole():
    text = Path(__file__).with_name("scene_graph_1.json").read_bytes()
    stored, graph = msgspec.json.decode(text), msgspec.json.decode(text, type=SceneGraph)
    read = msgspec.json.decode(msgspec.json.encode(graph))
    assert read["edges"] == stored["edges"] and read["size_wh"] == stored["size_wh"]
    for old, new in zip(stored["nodes"], read["nodes"], strict=True):
        assert old.items() <= new.items()
    assert "cup 0.44" in [box.caption for box in select(graph)[0]]


def test_captions_say_what_happened_and_only_telling_relations_are_shown():
    boxes, links = select(scene())
    assert [box.caption for box in boxes] == [
        "vase -> cup 0.75",
        "cup 0.75 (out of context)",
        "cup 0.50 removed",
    ]
    assert links == [((120, 130), (400, 130), "right +0.20")]


def test_a_duplicate_is_called_one():
    graph = scene()
    graph.nodes[2].duplicate_of = 0
    assert select(graph)[0][-1].caption == "cup 0.50 duplicate"


def test_no_arrow_is_drawn_within_a_box():
    nodes = [node(0, [0, 0, 400, 400]), node(1, [20, 20, 60, 60])]
    assert not select(graph_of(nodes, [Edge(1, 0, ["near"], 0.5), Edge(0, 1, ["near"], 0.5)]))[1]


def test_only_the_strongest_removed_boxes_are_shown():
    nodes = [node(i, [0, 0, 9, 9], "removed", old=("cup", i / 100)) for i in range(50)]
    boxes, _ = select(graph_of(nodes))
    assert [box.caption[4:8] for box in boxes] == [f"0.{i}" for i in range(49, 39, -1)]
    boxes, _ = select(graph_of(nodes[:27]))
    assert [box.caption[4:8] for box in boxes] == ["0.26", "0.25"]


@pytest.mark.parametrize("scale", [1, 3, 6])
def test_each_state_has_its_colour_and_captions_grow_with_the_image(scale):
    rgb = np.full((480 * scale, 640 * scale, 3), 90, np.uint8)
    rgb.flags.writeable = False
    drawn = annotate(rgb, scene(scale))
    for state, (x, y) in {
        "kept": (40, 180),
        "relabelled": (500, 180),
        "removed": (40, 400),
    }.items():
        assert painted(drawn, STATE_COLOURS[state])[y * scale, x * scale]
    assert painted(drawn, LINK_COLOUR)[125 * scale : 135 * scale, 280 * scale].any()
    caption = painted(drawn, STATE_COLOURS["relabelled"])[: 58 * scale].any(axis=1)
    assert 0.02 < caption.sum() / len(drawn) < 0.06


def test_captions_do_not_cover_each_other():
    colours = [(200, 0, 0), (0, 0, 200)]
    blank, box = np.zeros((480, 640, 3), np.uint8), [100, 100, 400, 400]
    alone = draw_boxes(blank, [box], ["first"], colours[:1])
    both = draw_boxes(blank, [box, box], ["first", "second"], colours)
    assert (both[:98, :200] == alone[:98, :200]).all() and painted(both[:98], colours[1]).any()


@pytest.mark.parametrize("shape", [(1, 1), (7, 901), (33, 21)])
def test_any_image_box_and_name_can_be_drawn(shape):
    graph = scene(10_000)
    graph.nodes.append(node(3, [-1e7, -5, 0, 0], new=("café 杯\udcc8\0" * 9, 1.0)))
    drawn = annotate(np.zeros((*shape, 3), np.uint8), graph)
    assert drawn.shape == (*shape, 3) and drawn.any()
    assert not draw_boxes(np.zeros((*shape, 3), np.uint8), [], [], []).any()


def test_ids_distances_and_relations_are_given_for_published_boxes():
    graph = scene()
    graph.nodes[0].id, graph.nodes[0].position = "1799076300000042", (0.3, 0.0, 0.4)
    graph.nodes[1].id, graph.nodes[1].label, graph.nodes[2].id = "7", "dining table", "8"
    graph.edges = [Edge(0, 1, ["smaller", "on"], 0.0), Edge(1, 99, ["inside"], 0.0)]
    boxes, _ = select(graph)
    said = [(box.details, box.relation) for box in boxes]
    assert said == [("#7", ""), ("#0042 0.5 m", "on dining table"), ("", "")]
    blank = np.zeros((480, 640, 3), np.uint8)
    above = [painted(annotate(blank, g), STATE_COLOURS["kept"])[:58] for g in (scene(), graph)]
    assert above[1].any(axis=1).sum() > 2 * above[0].any(axis=1).sum()


@pytest.mark.parametrize("seed", range(20))
def test_captions_keep_off_small_objects(seed):
    low = np.random.default_rng(seed).integers(0, (300, 200), (6, 2))
    boxes = np.hstack([low, low + 20])
    blank, colours = np.zeros((480, 640, 3), np.uint8), [(200, 0, 0)] * len(boxes)
    bare = draw_boxes(blank, boxes, [""] * len(boxes), colours)
    written = (draw_boxes(blank, boxes, ["cell phone 0.99"] * len(boxes), colours) != bare).any(2)
    assert written.sum() > 5000
    assert all(written[y1:y2, x1:x2].mean() < 0.25 for x1, y1, x2, y2 in boxes)
