"""A calibrated camera at one instant: between its pixels, its own axes and the world's."""

from dataclasses import dataclass
from functools import cached_property
from math import asin, dist, sqrt

import numpy as np

from ctx_perception.core.camera import Intrinsics

MIN_DEPTH_M, MAX_DEPTH_M = 0.05, 60.0  # what lies outside is a sensor's mark for "no reading"
_NEAR_PLANE_M = 0.01


@dataclass(frozen=True)
class View:
    """Points are arrays (..., 3, P), and pixels (..., 2, P) in the image that the boxes lie in.

    Attributes:
        pose: (4, 4) from the optical frame to a world whose z is up.
        depth: (H, W) registered to that image, at any resolution: uint16 mm or floats in metres.
        depth_pose: The pose at the depth image's own stamp, where that differs.
    """

    intrinsics: Intrinsics
    pose: np.ndarray | None = None
    depth: np.ndarray | None = None
    depth_pose: np.ndarray | None = None

    @cached_property
    def focal(self) -> np.ndarray:
        return np.array([[self.intrinsics.fx], [self.intrinsics.fy]], np.float32)

    @cached_property
    def size(self) -> np.ndarray:
        return np.array(self.intrinsics.size_wh, np.float32)[:, None]

    @cached_property
    def matrix(self) -> np.ndarray:
        return self.intrinsics.matrix.astype(np.float32)

    def unproject(self, pixels: np.ndarray, z: np.ndarray) -> np.ndarray:
        """Return the points in the camera's frame that lie at these pixels and depths (..., P)."""
        points = np.ones((*pixels.shape[:-2], 3, pixels.shape[-1]), np.float32)
        points[..., :2, :] = (pixels - self.matrix[:2, 2:]) / self.focal
        return points * z[..., None, :]

    def project(self, points: np.ndarray, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the pixels and depths of points, given the camera's pose among them.

        The pixel of a point behind the camera lies far outside the image.
        """
        turn = self.matrix @ pose[:3, :3].T
        seen = turn.astype(np.float32) @ points - (turn @ pose[:3, 3:]).astype(np.float32)
        z = seen[..., 2:, :]
        behind = (z < _NEAR_PLANE_M) * np.float32(1e6)
        return seen[..., :2, :] / np.maximum(z, _NEAR_PLANE_M) + behind, z[..., 0, :]

    def contains(self, pixels: np.ndarray) -> np.ndarray:
        within = (pixels >= 0) & (pixels < self.size)
        return within[..., 0, :] & within[..., 1, :]

    def depth_at(self, pixels: np.ndarray) -> np.ndarray:
        """Return (..., P) metres along the optical axis; 0 where there is no reading."""
        assert self.depth is not None
        if self.depth_pose is None or self.pose is None:
            return self._read(pixels)
        # Between two stamps so close, the camera's turning is what moves the image.
        turned = np.eye(4)
        turned[:3, :3] = self.pose[:3, :3].T @ self.depth_pose[:3, :3]
        there, stretch = self.project(self.unproject(pixels, np.ones(pixels.shape[-1])), turned)
        return self._read(there) / np.maximum(stretch, _NEAR_PLANE_M)

    def _read(self, pixels: np.ndarray) -> np.ndarray:
        assert self.depth is not None
        (height, width), inside = self.depth.shape, self.contains(pixels)
        cells = pixels * (np.array([[width], [height]], np.float32) / self.size)
        cells = (cells * inside[..., None, :]).astype(np.intp)
        values = self.depth.take(cells[..., 1, :] * width + cells[..., 0, :], mode="clip")
        if values.dtype.kind == "f":
            metres = np.fmin(np.fmax(values, 0), MAX_DEPTH_M).astype(np.float32)
        else:
            metres = values.astype(np.float32) * 1e-3
        return metres * (inside & (metres > MIN_DEPTH_M) & (metres < MAX_DEPTH_M))


def transform(pose: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply a (4, 4) rigid transform to points (..., 3, P)."""
    return pose[:3, :3].astype(np.float32) @ points + pose[:3, 3:].astype(np.float32)


def inverse(pose: np.ndarray) -> np.ndarray:
    *axes, (x, y, z) = pose[:3].T.tolist()
    return np.array([*((a, b, c, -a * x - b * y - c * z) for a, b, c in axes), (0, 0, 0, 1.0)])


def separation(pose: np.ndarray, other: np.ndarray) -> tuple[float, float]:
    """Return the distance between two poses in metres, and the angle in radians."""
    ours, theirs = pose[:3].T.tolist(), other[:3].T.tolist()
    chord = dist(ours[0] + ours[1] + ours[2], theirs[0] + theirs[1] + theirs[2])
    return dist(ours[3], theirs[3]), 2 * asin(min(chord / sqrt(8), 1))


def is_rigid(pose: np.ndarray) -> bool:
    """Whether it is a (4, 4) rotation and translation, to the digits that files keep."""
    if pose.shape != (4, 4) or not np.isfinite(pose).all() or pose[3].tolist() != [0, 0, 0, 1]:
        return False
    turn = pose[:3, :3]
    return bool(np.abs(turn.T @ turn - np.eye(3)).max() < 0.02 and np.linalg.det(turn) > 0)
