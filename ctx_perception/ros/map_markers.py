"""The object map as RViz markers: labelled boxes, and what each is on or inside."""

import numpy as np
from geometry_msgs.msg import Point
from std_msgs.msg import Header
from visualization_msgs.msg import Marker, MarkerArray

from ctx_perception.core.object_map import EDGES, ObjectMap
from ctx_perception.drawing.scene import LINK_COLOUR, short_id
from ctx_perception.ros.markers import add_marker, set_text

_MAX_OBJECTS = 200
_BOX_COLOUR = (60, 220, 90)
_LINE_M, _TEXT_M = 0.006, 0.06


def map_markers(object_map: ObjectMap) -> MarkerArray:
    """Without a stamp, so that RViz places them by its latest transform."""
    markers = [Marker(header=Header(frame_id=object_map.frame_id), action=Marker.DELETEALL)]
    shown = {item.id: item for item in object_map.objects[:_MAX_OBJECTS]}
    for item in shown.values():
        box = add_marker(markers, "boxes", Marker.LINE_LIST, _BOX_COLOUR)
        box.points, box.scale.x = [_point(xyz) for xyz in item.corners()[np.ravel(EDGES)]], _LINE_M
        top = np.add(item.position, (0, 0, item.size[2] / 2 + _TEXT_M))
        label = add_marker(markers, "labels", Marker.TEXT_VIEW_FACING, _BOX_COLOUR)
        set_text(label, f"{item.label} {short_id(item.id)}", _point(top), _TEXT_M)
        for word, other_id in (("on", item.on), ("inside", item.inside)):
            if other := shown.get(other_id or ""):
                ends = np.array([item.position, other.position])
                line = add_marker(markers, "relations", Marker.LINE_LIST, LINK_COLOUR)
                line.points, line.scale.x = [_point(xyz) for xyz in ends], _LINE_M / 2
                text = add_marker(markers, "relations", Marker.TEXT_VIEW_FACING, LINK_COLOUR)
                set_text(text, word, _point(ends.mean(axis=0)), _TEXT_M)
    return MarkerArray(markers=markers)


def _point(xyz: np.ndarray) -> Point:
    x, y, z = xyz.tolist()
    return Point(x=x, y=y, z=z)
