"""The objects that are known in a world. The JSON form is described in docs/objects.md."""

import msgspec

VERSION = 1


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


class ObjectMap(msgspec.Struct, kw_only=True):
    """`frame_id` names the world, whose z is up. The objects are in order of falling score."""

    version: int = VERSION
    frame_id: str
    objects: list[MappedObject]
