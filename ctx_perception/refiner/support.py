"""`on` and `inside` between the published boxes of one frame."""

import numpy as np

from ctx_perception.core import geometry
from ctx_perception.core.view import View
from ctx_perception.refiner.boxes import Boxes
from ctx_perception.tracking.surfaces import Surfaces, lattice_points, sample_pixels

MAX_RELATED = 100  # of the strongest published boxes
INSIDE_FRACTION = 0.9
LARGER = 3.0  # a carrier or container has this many times the area
LEVEL = 0.75  # the cosine between a level surface's normal and the vertical, at least
IN_PLANE_M, ABOVE_PLANE_M, MIN_IN_PLANE = 0.06, 0.15, 8
SURROUND = 0.5  # of an object's width: how far its carrier reaches to either side, and behind it
# Just in front of a box's foot: its middle and both sides, and one step further down.
_FOOT = np.array([[0.5, 0.0, 1.0, 0.5], [1.1, 1.1, 1.1, 1.5]], np.float32)
_USUAL_UP = np.array([0, -0.9, -0.44])  # for a camera that looks a little down


def spatial_relations(
    boxes: Boxes, kept: np.ndarray, view: View | None, surfaces: Surfaces | None
) -> dict[tuple[int, int], str]:
    """Return the relation of a source box to a target, by their rows. Each has at most one.

    From boxes alone, `inside` is containment in the image. With depth, the two must also be at
    one distance, and what stands on a level surface of the other is `on` it.
    """
    rows = np.flatnonzero(kept)
    rows = rows[np.argsort(-boxes.scores[rows, 0], kind="stable")[:MAX_RELATED]]
    if len(rows) < 2:
        return {}
    corners = boxes.raw.upright_xyxy[rows]
    areas = geometry.areas(corners)
    larger = (areas > LARGER * areas[:, None]) & (areas[:, None] > 0)
    inside = larger & (geometry.inside_fraction(corners, corners) >= INSIDE_FRACTION)
    on = np.zeros_like(inside)
    if view is not None and surfaces is not None:
        surfaces = surfaces[rows]
        distance, reach = surfaces.distance_m, surfaces.size_m.max(axis=1) / 2
        apart = np.abs(distance[:, None] - distance) > reach
        inside &= ~(apart & (distance > 0) & (distance[:, None] > 0))
        on = larger & _stands_on(corners, surfaces, view)
    relations = {}
    for source in np.flatnonzero((inside | on).any(axis=1)).tolist():
        name, targets = ("on", on[source]) if on[source].any() else ("inside", inside[source])
        relations[int(rows[source]), int(rows[np.where(targets, areas, np.inf).argmin()])] = name
    return relations


def _stands_on(corners: np.ndarray, surfaces: Surfaces, view: View) -> np.ndarray:
    """Return (N, N): box i touches a level surface, and that surface is of box j's object."""
    pixels = np.minimum(sample_pixels(corners.astype(np.float32), _FOOT), view.size - 1)
    depth = view.depth_at(pixels)
    foot, left, right, before = view.unproject(pixels, depth).transpose(2, 0, 1)
    normals = np.cross(before - foot, right - left)
    up = _USUAL_UP if view.pose is None else view.pose[2, :3]
    level = normals @ up > LEVEL * np.linalg.norm(normals, axis=1)
    touches = np.abs(depth[:, 0] - surfaces.distance_m) < 0.8 * surfaces.size_m.max(axis=1) + 0.03
    standing = (depth > 0).all(axis=1) & (surfaces.distance_m > 0) & level & touches

    spot = pixels[:, None, :, 0]
    in_box = ((spot > corners[:, :2]) & (spot < corners[:, 2:])).all(axis=2)
    on = standing[:, None] & in_box & (surfaces.distance_m > 0)
    item, base = on.nonzero()
    away = lattice_points(corners[base], surfaces.depth_m[base], view) - foot[item, :, None]
    normal, across = _unit(normals[item]), _unit((right - left)[item])
    axes = np.stack((across, np.cross(normal, across), normal), axis=1)
    sideways, onwards, height = (axes @ away).transpose(1, 0, 2)
    # The carrier's own points lie in that plane, as a table's do and a chair's on the floor do not.
    own = surfaces.on_object[base]
    in_plane = own & (np.abs(height) < IN_PLANE_M)
    count, above = in_plane.sum(axis=1), (own & (height > ABOVE_PLANE_M)).sum(axis=1)
    # A keyboard's box holds the desk around it too, but does not reach around a mouse beside it.
    reach = np.min([(in_plane * side).max(axis=1) for side in (sideways, -sideways, onwards)], 0)
    surrounds = reach > SURROUND * surfaces.size_m[item, 0]
    on[item, base] = (count >= MIN_IN_PLANE) & (count > above) & surrounds
    return on


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12)
