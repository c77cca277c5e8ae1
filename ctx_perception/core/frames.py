"""A frame of a recording or data set, and the labels that go with it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ctx_perception.core.camera import Intrinsics
from ctx_perception.core.detections import Detections
from ctx_perception.core.opinion import Opinion


@dataclass(frozen=True)
class Frame:
    """Detections with what is known about their image.

    Attributes:
        key: Identifies the frame in its file: a COCO image id, or a bag frame's name.
        stamp_ns: None for a still. Frames with a stamp and the same camera form a stream.
        load_image: Returns (H, W, 3) uint8 RGB. None where there is no image.
        intrinsics: None for an uncalibrated camera. Their `size_wh` may differ from the frame's.
        pose: (4, 4), from the camera's optical frame to a world whose z points up.
        world: That world's name. Frames of one world share a map.
        depth: (H, W) uint16 millimetres or float metres, registered, at any resolution.
        depth_pose: The pose at the depth image's own stamp, if that differs.
        opinions: A second detector's, of this camera, that have arrived since its last frame.
    """

    key: int | str
    detections: Detections
    size_wh: tuple[int, int] | None = None
    stamp_ns: int | None = None
    camera: str = ""
    load_image: Callable[[], np.ndarray] | None = None
    intrinsics: Intrinsics | None = None
    pose: np.ndarray | None = None
    world: str = ""
    depth: np.ndarray | None = None
    depth_pose: np.ndarray | None = None
    opinions: tuple[Opinion, ...] = ()


@dataclass(frozen=True)
class GroundTruth:
    """The labelled objects of one frame.

    Attributes:
        boxes_xyxy: (M, 4) float64.
        labels: (M,) object array of class names.
        crowd: (M,) bool. A detection that falls inside one is neither right nor wrong.
        difficult: (M,) bool, from VOC. A detection that matches one is neither right nor wrong.
        areas: (M,) float64, for COCO's size ranges.
        track_ids: (M,) int64; -1 where an object belongs to no track.
    """

    boxes_xyxy: np.ndarray
    labels: np.ndarray
    crowd: np.ndarray
    difficult: np.ndarray
    areas: np.ndarray
    track_ids: np.ndarray

    @classmethod
    def plain(cls, boxes_xyxy: np.ndarray, labels: np.ndarray) -> "GroundTruth":
        """Ordinary objects: no crowds, none difficult, no tracks."""
        boxes = np.asarray(boxes_xyxy, np.float64).reshape(-1, 4)
        areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
        crowd, difficult = np.zeros((2, len(boxes)), bool)
        return cls(
            boxes, np.asarray(labels, object), crowd, difficult, areas, np.full(len(boxes), -1)
        )


@dataclass(frozen=True)
class LabelledSet:
    """Frames that have labels, in stream order, with the classes that the labels declare."""

    classes: tuple[str, ...]
    frames: list[Frame]
    truths: list[GroundTruth]
