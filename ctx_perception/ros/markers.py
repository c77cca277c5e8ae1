"""A scene graph as RViz markers, on a plane in front of the camera."""

from collections.abc import Iterable

from builtin_interfaces.msg import Duration
from geometry_msgs.msg import Point
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from ctx_perception.core.camera import Intrinsics
from ctx_perception.core.scene_graph import SceneGraph
from ctx_perception.drawing.scene import LINK_COLOUR, Colour, select

_LIFETIME = 3  # seconds; the scene fades when input stops
_MAX_BOXES = 100


def scene_markers(
    scene_graph: SceneGraph, header: Header, camera: Intrinsics, distance: float
) -> MarkerArray:
    """`header` names the camera's optical frame: x right, y down, z forward."""
    width = camera.size_wh[0] * distance / camera.fx  # of the whole image, in metres
    markers = [Marker(header=header, action=Marker.DELETEALL)]

    def project(x: float, y: float) -> Point:
        return Point(
            x=(x - camera.cx) * distance / camera.fx,
            y=(y - camera.cy) * distance / camera.fy,
            z=distance,
        )

    def add(namespace: str, kind: int, colour: Colour) -> Marker:
        marker = add_marker(markers, namespace, kind, colour)
        marker.lifetime = Duration(sec=_LIFETIME)
        return marker

    def line(namespace: str, pixels: Iterable[tuple[float, float]], colour: Colour) -> None:
        marker = add(namespace, Marker.LINE_STRIP, colour)
        marker.points = [project(x, y) for x, y in pixels]
        marker.scale.x = width / 300

    def text(namespace: str, words: str, pixel: tuple[float, float], colour: Colour) -> None:
        marker = add(namespace, Marker.TEXT_VIEW_FACING, colour)
        set_text(marker, words, project(*pixel), width / 40)

    boxes, links = select(scene_graph)
    for box in boxes[:_MAX_BOXES]:
        x1, y1, x2, y2 = box.xyxy
        namespace = "removed" if box.removed else "objects"
        line(namespace, [(x1, y1), (x2, y1), (x2, y2), (x1, y2), (x1, y1)], box.colour)
        text(namespace, f"{box.caption} {box.details}".rstrip(), (box.centre[0], y1), box.colour)
    for link in links:
        line("relations", [link.start, link.end], LINK_COLOUR)
        text("relations", link.caption, link.middle, LINK_COLOUR)
    return MarkerArray(markers=markers)


def add_marker(markers: list[Marker], namespace: str, kind: int, colour: Colour) -> Marker:
    """Append a marker under the header of the first."""
    red, green, blue = (channel / 255 for channel in colour)
    marker = Marker(header=markers[0].header, ns=namespace, id=len(markers), type=kind)
    marker.color = ColorRGBA(r=red, g=green, b=blue, a=1.0)
    markers.append(marker)
    return marker


def set_text(marker: Marker, words: str, position: Point, height_m: float) -> None:
    marker.text, marker.pose.position, marker.scale.z = words, position, height_m
    marker.scale.x = height_m / 2  # a space's width; RViz's own is for text 1 m high
