"""What can be wrong with a valid frame, and the note that tells the user."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ctx_perception.core.camera import Intrinsics
from ctx_perception.core.detections import Detections
from ctx_perception.core.frames import Frame
from ctx_perception.core.notes import Note, NoteKind
from ctx_perception.core.scene import MAX_SCENE_BOXES
from ctx_perception.core.view import MAX_DEPTH_M, MIN_DEPTH_M, View
from ctx_perception.refiner.box_pixels import BoxPixels
from ctx_perception.refiner.boxes import Boxes
from ctx_perception.refiner.class_map import ClassMap, is_number
from ctx_perception.refiner.settings import RefinerSettings

_OUTSIDE_FRACTION = 0.25  # of the image's side, before a box is taken not to fit it


def with_usable_size(frame: Frame, notes: list[Note]) -> Frame:
    """Drop the frame's size, with a note, if its boxes were not made for it."""
    if frame.size_wh is None:
        return frame
    width, height = map(int, frame.size_wh)
    if min(width, height) <= 0:
        return replace(frame, size_wh=None)
    if not fits(frame.detections, (width, height)):
        notes.append(NoteKind.BOXES_DO_NOT_FIT.note(width=width, height=height))
        return replace(frame, size_wh=None)
    return replace(frame, size_wh=(width, height))


def view_of(frame: Frame, pixels: BoxPixels, notes: list[Note]) -> View | None:
    """Return what places the boxes of a frame `with_usable_size` in space, if it can be trusted."""
    camera, depth = frame.intrinsics, frame.depth
    if depth is None and frame.pose is None:
        return None
    if camera is None:
        notes.append(NoteKind.UNCALIBRATED.note())
        return None
    size_wh = frame.size_wh or camera.size_wh
    foreign = pixels.are_foreign(frame.detections.boxes_xyxy, frame.camera, size_wh)
    if foreign or not (frame.size_wh or fits(frame.detections, size_wh)):
        notes[:] = [note for note in notes if note.kind != NoteKind.BOXES_DO_NOT_FIT]
        notes.append(NoteKind.FOREIGN_PIXELS.note(camera=_text(size_wh)))
        return None
    if frame.size_wh and frame.size_wh != camera.size_wh:
        if not _same_shape(frame.size_wh, camera.size_wh):
            sizes = {"boxes": _text(frame.size_wh), "camera": _text(camera.size_wh)}
            notes.append(NoteKind.OTHER_PIXELS.note(**sizes))
            return None
        x, y = np.divide(frame.size_wh, camera.size_wh).tolist()
        camera = Intrinsics(
            camera.fx * x, camera.fy * y, camera.cx * x, camera.cy * y, frame.size_wh
        )
    if depth is not None and not _same_shape(depth_wh := depth.shape[::-1], camera.size_wh):
        notes.append(NoteKind.DEPTH_SHAPE.note(depth=_text(depth_wh), camera=_text(camera.size_wh)))
        depth = None
    if depth is not None and (note := _wrong_units(depth)):
        notes.append(note)
        depth = None
    return View(camera, frame.pose, depth, frame.depth_pose)


def _wrong_units(depth: np.ndarray) -> Note | None:
    """Metres in an integer image, or millimetres in one of floats."""
    readings = depth[:: depth.shape[0] // 16 + 1, :: depth.shape[1] // 16 + 1]
    readings = readings[np.isfinite(readings) & (readings > 0)]
    if len(readings) < 20:
        return None
    if depth.dtype.kind == "f" and (nearest := float(readings.min())) > 2 * MAX_DEPTH_M:
        return NoteKind.DEPTH_UNITS.note(kind="float", unit="metres", distance=round(nearest))
    if depth.dtype.kind != "f" and (farthest := readings.max() / 1000) < MIN_DEPTH_M:
        return NoteKind.DEPTH_UNITS.note(kind="integer", unit="millimetres", distance=farthest)
    return None


def _same_shape(size_wh: tuple[int, ...], other_wh: tuple[int, ...]) -> bool:
    return (
        abs(size_wh[0] * other_wh[1] - size_wh[1] * other_wh[0]) < 0.02 * size_wh[0] * other_wh[1]
    )


def _text(size_wh: tuple[int, ...]) -> str:
    return "x".join(map(str, size_wh))


def fits(detections: Detections, size_wh: tuple[int, int]) -> bool:
    """False if the boxes were plainly not made for an image of this size."""
    if not len(detections):
        return True
    left, top, right, bottom = detections.boxes_xyxy.max(axis=0).tolist()
    (width, height), slack = size_wh, 1 + _OUTSIDE_FRACTION
    outside = left > width or top > height or right > width * slack or bottom > height * slack
    return not (outside or (0 < max(right, bottom) <= 1.5 and min(size_wh) > 16))


def notes_on_boxes(boxes: Boxes, class_map: ClassMap, settings: RefinerSettings) -> Iterator[Note]:
    for reason in boxes.raw.left_out[:1]:
        yield NoteKind.BOXES_LEFT_OUT.note(reason=reason)
    if not len(boxes):
        return
    yield from class_map.unseen_names()
    known = class_map.of_model(boxes.classes[:, 0]) >= 0
    if (count := np.count_nonzero(known)) > MAX_SCENE_BOXES:
        yield NoteKind.TOO_MANY_BOXES.note(limit=MAX_SCENE_BOXES)
    if count == len(boxes):
        return
    numbers = any(is_number(class_map.name(label)) for label in set(boxes.labels[~known, 0]))
    if numbers and (settings.class_ids != "names" or settings.label_file):
        yield NoteKind.OUTSIDE_NUMBERING.note()
    elif not count:
        yield (NoteKind.NUMERIC_CLASSES if numbers else NoteKind.UNKNOWN_CLASSES).note()
