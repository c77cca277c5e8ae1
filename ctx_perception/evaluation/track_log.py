"""The published ids of a recording and its maps, which need no labels."""

from dataclasses import dataclass, field
from math import dist

from ctx_perception.core.detections import Detections
from ctx_perception.core.frames import Frame
from ctx_perception.core.geometry import areas
from ctx_perception.core.object_map import ObjectMap

_LONGEST_STEP_NS = 10 * 10**9  # a longer one is a pause in the recording
_PATH_STEP_M = 0.1


@dataclass(slots=True)
class View:
    """A box in a frame that has an image. A larger and surer one has the higher `quality`."""

    key: int | str
    box_xyxy: list[float]
    size_wh: tuple[int, int] | None
    quality: float


@dataclass(slots=True)
class Track:
    """One id of one camera, with its latest label and its best view.

    Most ids of a long recording are false boxes of one frame, so a view is kept from the second.
    """

    recording: str
    world: str
    id: str
    label: str
    first_ns: int
    last_ns: int
    view: View | None = None

    @property
    def seconds(self) -> float:
        return (self.last_ns - self.first_ns) / 1e9


@dataclass
class TrackLog:
    """`seconds` adds up the time that each camera ran."""

    tracks: list[Track] = field(default_factory=list)
    seconds: float = 0.0
    _by_camera: dict[str, dict[str, Track]] = field(default_factory=dict, repr=False)
    _stamps: dict[str, int] = field(default_factory=dict, repr=False)

    def add(self, recording: str, frame: Frame, stamp_ns: int, published: Detections) -> None:
        step_ns = stamp_ns - self._stamps.get(frame.camera, stamp_ns)
        self._stamps[frame.camera] = stamp_ns
        self.seconds += step_ns / 1e9 if 0 < step_ns <= _LONGEST_STEP_NS else 0
        boxes, known = published[published.ids != ""], self._by_camera.setdefault(frame.camera, {})
        qualities = boxes.best_scores**2 * areas(boxes.boxes_xyxy) ** 0.5
        for key, label, box, quality in zip(
            boxes.ids, boxes.best_labels, boxes.boxes_xyxy, qualities.tolist(), strict=True
        ):
            if (track := known.get(key)) is None:
                known[key] = Track(recording, frame.world, key, label, stamp_ns, stamp_ns)
                self.tracks.append(known[key])
                continue
            track.label, track.world = label, frame.world or track.world
            track.last_ns = max(track.last_ns, stamp_ns)
            if frame.load_image and (track.view is None or quality > track.view.quality):
                track.view = View(frame.key, box.tolist(), frame.size_wh, quality)

    def absorb(self, other: "TrackLog") -> None:
        self.tracks += other.tracks
        self.seconds += other.seconds


@dataclass
class RecordedMap:
    """A world's final map, and the (x, y) that the cameras passed through."""

    recording: str
    map: ObjectMap
    paths: list[list[list[float]]]


class CameraPaths:
    """Where each camera went, seen from above."""

    def __init__(self) -> None:
        self._paths: dict[tuple[str, str], list[list[float]]] = {}

    def add(self, frame: Frame) -> None:
        if frame.pose is not None and frame.stamp_ns is not None:
            path = self._paths.setdefault((frame.world, frame.camera), [])
            place = frame.pose[:2, 3].tolist()
            if not path or dist(path[-1], place) >= _PATH_STEP_M:
                path.append(place)

    def of(self, world: str) -> list[list[list[float]]]:
        return [path for (own, _), path in self._paths.items() if own == world]
