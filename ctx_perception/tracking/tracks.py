"""What is remembered of each object, as tables with a named column for each field."""

from typing import Annotated, Any, ClassVar, TypeVar, get_type_hints

import numpy as np

CLASS_SLOTS = 4  # classes that a track keeps evidence for
POINTS = 64

T = TypeVar("T", bound="Table")


class _Column:
    """Gives a table's field as an array, and leaves it on the table for the next use."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, table: "Table", _: type) -> np.ndarray:
        column = table.__dict__[self._name] = table.records[self._name]
        return column


class Table:
    """Rows of one NumPy record type. A subclass lists its fields with their types and shapes."""

    _dtype: ClassVar[np.dtype]

    def __init_subclass__(cls) -> None:
        hints = get_type_hints(cls, include_extras=True)
        columns = [(name, *hint.__metadata__) for name, hint in hints.items() if name != "_dtype"]
        cls._dtype = np.dtype(columns, align=True)
        for name, *_ in columns:
            setattr(cls, name, _Column(name))

    def __init__(self, records: np.ndarray) -> None:
        self.records = records

    @classmethod
    def blank(cls: type[T], count: int) -> T:
        return cls(np.zeros(count, cls._dtype))

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self: T, rows: Any) -> T:
        """A slice shares its memory with this table; an array of rows is a copy."""
        return type(self)(
            self.records[rows] if isinstance(rows, slice) else self.records.take(rows)
        )

    def put(self: T, rows: np.ndarray, other: T) -> None:
        self.records.put(rows, other.records)

    def clear(self, rows: np.ndarray) -> None:
        self.records.put(rows, np.zeros(1, self._dtype))

    def grown(self: T, count: int) -> T:
        larger = self.blank(count)
        larger.records[: len(self)] = self.records
        return larger


class Tracks(Table):
    """One row for each object. A row whose `number` is 0 is free."""

    number: Annotated[np.ndarray, np.int64]  # the id that it is published under
    given_id: Annotated[np.ndarray, np.int64]  # the hash of the detector's id; 0 for none
    camera: Annotated[np.ndarray, np.int64]  # the one that saw it last

    # In that camera's image.
    box_xyxy: Annotated[np.ndarray, np.float32, 4]  # where it should be now
    velocity: Annotated[np.ndarray, np.float32, 2]  # pixels a second, beyond the camera's motion
    unseen_s: Annotated[np.ndarray, np.float32]  # since the last sighting
    missed_s: Annotated[np.ndarray, np.float32]  # the part of that in which it was in view
    hits: Annotated[np.ndarray, np.float32]  # sightings so far

    # In the image in hand, before its boxes were seen. A box that is not expected has no area.
    holds: Annotated[np.ndarray, bool]  # `box_xyxy` is in this image, and recent
    expected_xyxy: Annotated[np.ndarray, np.float32, 4]  # that box, or else the projected one
    expected_m: Annotated[np.ndarray, np.float32]  # its distance; 0 if unknown
    visibility: Annotated[np.ndarray, np.float32]  # how much of it the detector has a fair view of

    # Its points, as the last keyframe showed them. These hold only while it is `projected`.
    projected: Annotated[np.ndarray, bool]
    projected_xyxy: Annotated[np.ndarray, np.float32, 4]  # around the visible ones, moved on since
    projected_m: Annotated[np.ndarray, np.float32]
    shown: Annotated[np.ndarray, np.float32]  # the fraction of them that is in fair view
    gone: Annotated[np.ndarray, np.float32]  # that the depth image sees past
    there: Annotated[np.ndarray, np.float32]  # that the depth image finds

    # Evidence: the mean score of each class, over the frames in which it was in view.
    classes: Annotated[np.ndarray, np.int64, CLASS_SLOTS]
    fast: Annotated[np.ndarray, np.float32, CLASS_SLOTS]
    slow: Annotated[np.ndarray, np.float32, CLASS_SLOTS]
    usual: Annotated[np.ndarray, np.float32]  # the highest of `slow`
    second: Annotated[np.ndarray, np.float32, CLASS_SLOTS]  # its support in second opinions
    opinions: Annotated[np.ndarray, np.float32]  # how many of those, fading
    novelty: Annotated[np.ndarray, np.float32]  # 1 when it appears in a running stream, fading
    fast_weight_s: Annotated[np.ndarray, np.float32]
    slow_weight_s: Annotated[np.ndarray, np.float32]
    presence: Annotated[np.ndarray, np.float32]  # the fraction of those frames with a sighting
    views: Annotated[np.ndarray, np.float32]  # how many different views it has been seen from
    view_box_xyxy: Annotated[np.ndarray, np.float32, 4]  # its box in the last of those
    label: Annotated[np.ndarray, np.int64]
    score: Annotated[np.ndarray, np.float32]  # of the object, whatever this frame shows
    protected: Annotated[np.ndarray, bool]
    confirmed: Annotated[np.ndarray, bool]

    # In the world.
    anchored: Annotated[np.ndarray, bool]  # it has points, if only as directions
    placed: Annotated[np.ndarray, bool]  # its points come from depth
    centre: Annotated[np.ndarray, np.float32, 3]
    radius_m: Annotated[np.ndarray, np.float32]
    distance_m: Annotated[np.ndarray, np.float32]  # from the camera when last seen; 0 if unknown
    range_m: Annotated[np.ndarray, np.float32]  # the farthest that it has been seen from
    uncarved_s: Annotated[np.ndarray, np.float32]  # since its last sighting in a keyframe
    seen_from: Annotated[np.ndarray, np.float32, 3]  # the camera's position then
    last_point: Annotated[np.ndarray, np.float32, 3]  # the middle of its last whole sighting
    travel: Annotated[np.ndarray, np.float32, 3]  # how that has moved lately
    slack_m: Annotated[np.ndarray, np.float32]  # how much of that the camera's own travel explains
    moving_s: Annotated[np.ndarray, np.float32]  # how much longer it counts as a thing that moves
    empty_s: Annotated[np.ndarray, np.float32]  # how long its place has been seen empty
    twin: Annotated[np.ndarray, np.int64]  # the number of a track that may be the same object
    twin_s: Annotated[np.ndarray, np.float32]  # how long that has looked so


class Clouds(Table):
    """The points of each track's object, in the world. A point whose `seen` is 0 is free."""

    points: Annotated[np.ndarray, np.float32, (3, POINTS)]
    seen: Annotated[np.ndarray, np.float32, POINTS]  # sightings in which it was visible, fading
    inside: Annotated[np.ndarray, np.float32, POINTS]  # those in which it lay in the object's box
    key: Annotated[np.ndarray, np.int32, POINTS]  # the hash of its voxel
    # The box around them, kept from when it was last asked for.
    body_centre: Annotated[np.ndarray, np.float32, 3]
    body_size: Annotated[np.ndarray, np.float32, 3]  # 0 once the points have changed
    body_yaw: Annotated[np.ndarray, np.float32]
