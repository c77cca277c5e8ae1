"""What to show of a scene graph, and in which words and colours. Images and markers share it."""

from math import hypot
from typing import NamedTuple

from ctx_perception.core.scene_graph import Node, SceneGraph

Colour = tuple[int, int, int]
Point = tuple[float, float]

# From Okabe and Ito's palette, which readers with a colour deficiency can tell apart.
STATE_COLOURS: dict[str, Colour] = {
    "relabelled": (240, 228, 66),
    "kept": (0, 158, 115),
    "coasted": (86, 180, 233),
    "removed": (213, 94, 0),
}
LINK_COLOUR: Colour = (255, 255, 255)
MAP_COLOUR: Colour = (204, 121, 167)

MIN_REMOVED_SCORE = 0.25  # a detector with a low threshold gives dozens that nobody would miss
_MAX_REMOVED = 10
_MAX_LINKS = 4
_MIN_EFFECT = 0.1  # in log-odds
_TELLING_RELATIONS = ("above", "below", "left", "right", "near", "far")
_SPATIAL_RELATIONS = ("on", "inside")
_ID_CHARACTERS = 4  # a node's ids have 16 digits, and count up in the last


class Box(NamedTuple):
    """A box to draw.

    Attributes:
        details: Its id and distance, such as "#0042 1.3 m", as far as it has them.
        relation: Such as "on dining table", or empty.
    """

    xyxy: tuple[float, float, float, float]
    caption: str
    colour: Colour
    removed: bool
    details: str
    relation: str

    @property
    def centre(self) -> Point:
        return (self.xyxy[0] + self.xyxy[2]) / 2, (self.xyxy[1] + self.xyxy[3]) / 2

    def holds(self, other: "Box") -> bool:
        """Whether the other's centre is in this box. An arrow between them would be unreadable."""
        (x, y), (x1, y1, x2, y2) = other.centre, self.xyxy
        return x1 < x < x2 and y1 < y < y2


class Link(NamedTuple):
    """An arrow from a neighbour to the box whose score it moved."""

    start: Point
    end: Point
    caption: str

    @property
    def middle(self) -> Point:
        return (self.start[0] + self.end[0]) / 2, (self.start[1] + self.end[1]) / 2


def select(
    scene_graph: SceneGraph, min_removed_score: float = MIN_REMOVED_SCORE
) -> tuple[list[Box], list[Link]]:
    """Return the boxes, the most important first, and the strongest relations between them.

    A removed box is shown only if the detector gave it at least `min_removed_score`.
    """
    nodes = scene_graph.nodes
    shown = [node for node in nodes if node.state != "removed"]
    shown.sort(key=lambda node: (node.state != "relabelled", -node.score))
    removed = [n for n in nodes if n.state == "removed" and n.old_score >= min_removed_score]
    shown += sorted(removed, key=lambda node: -node.old_score)[:_MAX_REMOVED]
    relations = spatial_relations(scene_graph)
    boxes = {
        node.index: Box(
            node.box_xyxy,
            caption(node),
            STATE_COLOURS[node.state],
            node.state == "removed",
            "" if node.state == "removed" else details(node),
            relations.get(node.index, ""),
        )
        for node in shown
    }

    links: dict[int, Link] = {}  # at most one into each box
    for edge in sorted(scene_graph.edges, key=lambda edge: -abs(edge.effect)):
        if len(links) == _MAX_LINKS or abs(edge.effect) < _MIN_EFFECT:
            break
        moved, neighbour = boxes.get(edge.source), boxes.get(edge.target)
        if moved and neighbour and not (moved.holds(neighbour) or neighbour.holds(moved)):
            relation = next((name for name in _TELLING_RELATIONS if name in edge.relations), "")
            text = f"{relation} {edge.effect:+.2f}".strip()
            links.setdefault(edge.source, Link(neighbour.centre, moved.centre, text))
    return list(boxes.values()), list(links.values())


def caption(node: Node) -> str:
    """Describe one box. The arrow is ASCII because the fonts of OpenCV 4 and RViz have no other."""
    if node.state == "removed":
        reason = "removed" if node.duplicate_of is None else "duplicate"
        return f"{node.old_label} {node.old_score:.2f} {reason}"
    text = f"{node.label} {node.score:.2f}"
    if node.state == "relabelled":
        text = f"{node.old_label} -> {text}"
    if node.state == "coasted":
        text += " coasted"
    return f"{text} (out of context)" if node.out_of_context else text


def details(node: Node) -> str:
    """Give a box's id, and its straight-line distance from the camera."""
    distance = f"{hypot(*node.position):.1f} m" if node.position else ""
    return f"{short_id(node.id)} {distance}".strip()


def short_id(object_id: str) -> str:
    return f"#{object_id[-_ID_CHARACTERS:]}" if object_id else ""


def spatial_relations(scene_graph: SceneGraph) -> dict[int, str]:
    """Say what carries or encloses each box, by its index."""
    labels = {node.index: node.label for node in scene_graph.nodes}
    return {
        edge.source: f"{name} {labels[edge.target]}"
        for edge in scene_graph.edges
        for name in _SPATIAL_RELATIONS
        if name in edge.relations and edge.target in labels
    }
