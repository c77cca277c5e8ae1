"""The objects that are known in a world. The JSON form is described in docs/objects.md."""

from itertools import combinations, product

import msgspec
import numpy as np

VERSION = 1
_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
# Among a box's corners:
EDGES = [(a, b) for a, b in combinations(range(8), 2) if (_CORNERS[a] != _CORNERS[b]).sum() == 1]
FOOTPRINT = [0, 2, 6, 4]


class MappedObject(msgspec.Struct):
    """An upright box around an object's body.

    Attributes:
        label: Its `class_id`, as the detector spells it.
        position, size: Metres. The size is along the box's own axes, of which x is the longer.
        yaw: Radians from the world's x axis to the box's, about z, within a quarter turn.
        on, inside: The id of the object that carries it, and of the one that encloses it.
    """

    id: str
    label: str
    score: float
    position: tuple[float, float, float]
    size: tuple[float, float, float]
    yaw: float
    on: str | None = None
    inside: str | None = None

    def corners(self) -> np.ndarray:
        """Return (8, 3), in the world."""
        sin, cos = np.sin(self.yaw), np.cos(self.yaw)
        return (_CORNERS * self.size) @ [[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]] + self.position


class ObjectMap(msgspec.Struct, kw_only=True):
    """`frame_id` names the world, whose z is up. The objects are in order of falling score."""

    version: int = VERSION
    frame_id: str
    objects: list[MappedObject]
