"""The arguments of `Refiner.refine`, checked and made into a Frame."""

from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from ctx_perception.core.arrays import as_floats
from ctx_perception.core.camera import Intrinsics
from ctx_perception.core.detections import Detections
from ctx_perception.core.errors import InputError
from ctx_perception.core.frames import Frame
from ctx_perception.core.opinion import Opinion
from ctx_perception.core.view import is_rigid


def frame_of(
    detections: Any,
    size_wh: Any,
    stamp_ns: Any,
    camera: str,
    image: Any,
    intrinsics: Any,
    depth: Any,
    pose: Any,
    opinion: Any,
) -> Frame:
    _check_detections("detections", detections)
    if opinion is not None:
        opinion = opinion if isinstance(opinion, Opinion) else Opinion(opinion)
        _check_detections("second_opinion", opinion.detections)
    if stamp_ns is not None and not isinstance(stamp_ns, Integral):
        raise InputError(
            f"stamp_ns must be whole nanoseconds, such as time.time_ns(): {stamp_ns!r}."
        )
    image = None if image is None else _image(image)
    size = _size(size_wh, image)
    return Frame(
        "",
        detections,
        size,
        None if stamp_ns is None else int(stamp_ns),
        camera,
        None if image is None else partial(np.asarray, image),
        None if intrinsics is None else _intrinsics(intrinsics, size),
        pose=None if pose is None else _pose(pose),
        depth=None if depth is None else _depth(depth),
        opinions=() if opinion is None else (opinion,),
    )


def _check_detections(name: str, detections: Any) -> None:
    if not isinstance(detections, Detections):
        kind = type(detections)
        raise InputError(
            f"{name} must be ctx_perception's Detections, not {kind.__module__}.{kind.__name__}"
            ". Build it from arrays, or convert with from_ultralytics, from_supervision or "
            "from_torchvision: see docs/python.md."
        )


def _described(value: Any) -> str:
    return f"{value.shape} {value.dtype}" if isinstance(value, np.ndarray) else type(value).__name__


def _image(image: Any) -> np.ndarray:
    is_rgb = isinstance(image, np.ndarray) and image.shape[2:] == (3,) and image.dtype == np.uint8
    if not is_rgb or not image.size:
        raise InputError(f"image must be an (H, W, 3) uint8 RGB array, not {_described(image)}.")
    return image


def _size(size_wh: Any, image: np.ndarray | None) -> tuple[int, int] | None:
    own = None if image is None else (image.shape[1], image.shape[0])
    if size_wh is None:
        return own
    size = as_floats(size_wh)
    swapped = own is not None and own[0] != own[1] and size.tolist() == list(own[::-1])
    if size.shape != (2,) or not np.isfinite(size).all() or swapped:
        raise InputError(
            f"size_wh must be (width, height), not {size_wh!r}. An array's shape has the height "
            "first: give image.shape[1::-1]."
        )
    return round(size[0]), round(size[1])


def _intrinsics(given: Any, size_wh: tuple[int, int] | None) -> Intrinsics:
    values = as_floats(given)
    if values.shape != (4,) or not np.isfinite(values).all() or values[:2].min() <= 0:
        raise InputError(
            f"intrinsics must be (fx, fy, cx, cy) with fx and fy over 0, not {given!r}."
        )
    if size_wh is None or min(size_wh) <= 0:
        raise InputError("intrinsics need the size of their image. Give size_wh too.")
    fx, fy, cx, cy = values.tolist()
    return Intrinsics(fx, fy, cx, cy, size_wh)


def _pose(given: Any) -> np.ndarray:
    pose = as_floats(given)
    if not is_rigid(pose):
        raise InputError(
            "pose must be a 4x4 rigid transform from the camera's optical frame to the world: a "
            "rotation, the position in its last column, and the last row 0, 0, 0, 1."
        )
    return pose


def _depth(depth: Any) -> np.ndarray:
    is_image = isinstance(depth, np.ndarray) and depth.ndim == 2 and depth.size
    if not is_image or not (depth.dtype == np.uint16 or depth.dtype.kind == "f"):
        raise InputError(
            f"depth must be (H, W) uint16 millimetres or float metres, not {_described(depth)}."
        )
    return depth
