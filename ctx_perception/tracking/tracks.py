"""What is remembered of each object, as tables with a named column for each field."""

from typing import Annotated, Any, ClassVar, TypeVar, get_type_hints

import numpy as np

CLASS_SLOTS = 4  # classes that a track keeps evidence for
POINTS = 64

T = TypeVar("T", bound="Table")


class Table:
    """Rows of one NumPy record type. A subclass lists its fields with their types and shapes."""

    _dtype: ClassVar[np.dtype]

    def __init_subclass__(cls) -> None:
        hints = get_type_hints(cls, include_extras=True)
        columns = [(name, *hint.__metadata__) for name, hint in hints.items() if name != "_dtype"]
        cls._dtype = np.dtype(columns, align=True)

    def __init__(self, records: np.ndarray) -> None:
        self.records = records

    def __getattr__(self, name: str) -> np.ndarray:
        if name not in (self._dtype.fields or ()):
            raise AttributeError(name)
        column = self.__dict__[name] = self.records[name]
        return column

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

    # Evidence: the mean score of each class, over the frames in which it was in view.
    classes: Annotated[np.ndarray, np.int64, CLASS_SLOTS]
    fast: Annotated[np.ndarray, np.float32, CLASS_SLOTS]
    slow: Annotated[np.ndarray, np.float32, CLASS_SLOTS]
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
    seen_from: Annotated[np.ndarray, np.float32, 3]  # the camera's position when last seen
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
