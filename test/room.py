"""A generated room of upright boxes: its depth images, and a perfect detector's boxes."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from ctx_perception import Detections

SIZE, INTRINSICS = (640, 480), (500.0, 500.0, 320.0, 240.0)
_SHRINK = 4  # the depth image is this many times smaller


@dataclass(frozen=True)
class Thing:
    """One without a label is never detected. `parts` are solid in its place, as (centre, size)."""

    label: str
    centre: tuple
    size: tuple
    yaw: float = 0.0
    score: float = 0.8
    parts: tuple = ()


FLOOR = Thing("", (0, 0, -0.5), (400, 400, 1))
WALL = Thing("", (4.5, 0, 1.5), (1, 400, 3))
TABLE = Thing("dining table", (2.2, 0, 0.72), (0.9, 1.6, 0.06))
CUP = Thing("cup", (2.1, 0.3, 0.8), (0.09, 0.09, 0.1))


def camera(position=(0, 0, 1.4), target=(2.2, 0, 0.75)):
    """The pose of a level camera that looks at a point."""
    forward = np.subtract(target, position) / np.linalg.norm(np.subtract(target, position))
    right = np.cross(forward, (0, 0, 1))
    right /= np.linalg.norm(right)
    pose = np.eye(4)
    pose[:3] = np.c_[right, np.cross(forward, right), forward, position]
    return pose


def _turn(yaw):
    return np.array([[np.cos(yaw), -np.sin(yaw), 0], [np.sin(yaw), np.cos(yaw), 0], [0, 0, 1]])


def _depth_of(thing, rays, origin):
    nearest, turn = np.full(rays.shape[:2], np.inf), _turn(thing.yaw)
    for centre, size in thing.parts or [((0, 0, 0), thing.size)]:
        start, half = (origin - thing.centre) @ turn - centre, np.divide(size, 2)
        with np.errstate(divide="ignore", invalid="ignore"):
            low, high = (-half - start) / (rays @ turn), (half - start) / (rays @ turn)
        enter, leave = np.minimum(low, high).max(axis=2), np.maximum(low, high).min(axis=2)
        nearest = np.minimum(nearest, np.where((enter <= leave) & (enter > 0), enter, np.inf))
    return nearest


def shoot(things, pose):
    """Return the depth in metres, and the boxes of the labelled things that can be seen."""
    fx, fy, cx, cy = INTRINSICS
    u, v = np.meshgrid(*((np.arange(side // _SHRINK) + 0.5) * _SHRINK for side in SIZE))
    rays = np.dstack([(u - cx) / fx, (v - cy) / fy, np.ones_like(u)]) @ pose[:3, :3].T
    layers = np.array([_depth_of(thing, rays, pose[:3, 3]) for thing in things])
    depth, boxes, seen = layers.min(axis=0), [], []
    for thing, layer in zip(things, layers, strict=True):
        if thing.label and (np.isfinite(layer) & (layer == depth)).sum() >= 6:
            corners = np.array(list(product((-0.5, 0.5), repeat=3))) * thing.size
            local = (corners @ _turn(thing.yaw).T + thing.centre - pose[:3, 3]) @ pose[:3, :3]
            pixels = local[:, :2] / np.maximum(local[:, 2:], 0.05) * (fx, fy) + (cx, cy)
            boxes.append(np.clip([pixels.min(axis=0), pixels.max(axis=0)], 0, SIZE).ravel())
            seen.append(thing)
    found = Detections(boxes, [t.label for t in seen], [t.score for t in seen])
    return depth.astype(np.float32), found


class Robot:
    """Shows a refiner one frame after another."""

    def __init__(self, refiner, hertz=10):
        self.refiner, self.stamp_ns, self._step_ns = refiner, 10**9, 10**9 // hertz

    def look(self, things, pose=None, frames=1, **changes):
        """`changes` replace arguments of `refine`. Returns the last frame's result."""
        pose = camera() if pose is None else pose
        depth, found = shoot([FLOOR, WALL, *things], pose)
        given = {"detections": found, "intrinsics": INTRINSICS, "depth": depth, "pose": pose}
        for _ in range(frames):
            self.stamp_ns += self._step_ns
            result = self.refiner.refine(size_wh=SIZE, stamp_ns=self.stamp_ns, **given | changes)
        return result

    def objects(self, label):
        return [item for item in self.refiner.object_map().objects if item.label == label]
