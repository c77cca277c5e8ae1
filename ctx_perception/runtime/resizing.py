"""Scales an image to a network's input."""

import cv2
import numpy as np


def halvings(from_wh: tuple[int, int], to_wh: tuple[int, int]) -> int:
    """How often an image can be halved and still cover the wanted size."""
    return max(0, min(from_wh[0] // to_wh[0], from_wh[1] // to_wh[1]).bit_length() - 1)


def resize(
    rgb: np.ndarray, size_wh: tuple[int, int], interpolation: int = cv2.INTER_LINEAR
) -> np.ndarray:
    """Halving is a fast box filter, and keeps the last step from skipping pixels."""
    for _ in range(halvings((rgb.shape[1], rgb.shape[0]), size_wh)):
        rgb = cv2.resize(rgb, (rgb.shape[1] // 2, rgb.shape[0] // 2))
    return cv2.resize(rgb, size_wh, interpolation=interpolation)


def fitted(from_wh: tuple[int, int], within_wh: tuple[int, int]) -> tuple[int, int]:
    """Return the largest size of the same shape that fits."""
    scale = min(within_wh[0] / from_wh[0], within_wh[1] / from_wh[1])
    return max(1, round(from_wh[0] * scale)), max(1, round(from_wh[1] * scale))
