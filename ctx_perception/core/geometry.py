"""Box arithmetic. Pairwise functions take (N, 4) and (M, 4) corners and return (N, M)."""

import numpy as np

_TINY = 1e-12


def areas(boxes_xyxy: np.ndarray) -> np.ndarray:
    return (boxes_xyxy[..., 2] - boxes_xyxy[..., 0]) * (boxes_xyxy[..., 3] - boxes_xyxy[..., 1])


def clipped(boxes_xyxy: np.ndarray, size_wh: tuple[int, int]) -> np.ndarray:
    """Return each box's part of an image."""
    return np.minimum(np.maximum(boxes_xyxy, 0), np.array(size_wh * 2, boxes_xyxy.dtype))


def intersections(a_xyxy: np.ndarray, b_xyxy: np.ndarray) -> np.ndarray:
    return _shared_area(a_xyxy.T[:, :, None], np.ascontiguousarray(b_xyxy.T)[:, None, :])


def paired_iou(a_xyxy: np.ndarray, b_xyxy: np.ndarray, crowd: np.ndarray | bool) -> np.ndarray:
    """Return (N,), row by row. Where b is a crowd, it is the fraction of a that b covers."""
    common = _shared_area(a_xyxy.T, b_xyxy.T)
    return iou_of(common, areas(a_xyxy), np.where(crowd, common, areas(b_xyxy)))


def iou(a_xyxy: np.ndarray, b_xyxy: np.ndarray) -> np.ndarray:
    return iou_of(intersections(a_xyxy, b_xyxy), areas(a_xyxy)[:, None], areas(b_xyxy))


def iou_of(common: np.ndarray, area: np.ndarray, other_area: np.ndarray) -> np.ndarray:
    return common / (np.maximum(area, _TINY) + other_area - common)


def inside_fraction(a_xyxy: np.ndarray, b_xyxy: np.ndarray) -> np.ndarray:
    """Entry [i, j] is the fraction of box a[i] that lies within box b[j]."""
    return intersections(a_xyxy, b_xyxy) / np.maximum(areas(a_xyxy)[:, None], _TINY)


def enclosing(boxes_xyxy: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Return (N, 4): the upright box around each box, turned about its centre by its angle."""
    centres, offsets = _corners(boxes_xyxy, angles)
    reach = np.stack((offsets.real.max(axis=-1), offsets.imag.max(axis=-1)), axis=-1)
    middle = np.stack((centres.real, centres.imag), axis=-1)
    return np.hstack((middle - reach, middle + reach))


def turned_intersections(
    a_xyxy: np.ndarray, a_angles: np.ndarray, b_xyxy: np.ndarray, b_angles: np.ndarray
) -> np.ndarray:
    """Return the area that turned boxes (..., 4) share, pair by pair. The leading axes broadcast.

    In b's own axes, a's outline is clamped into b. What it then encloses is the intersection.
    """
    centres, offsets = _corners(a_xyxy, a_angles)
    b_centres, _ = _corners(b_xyxy, b_angles)
    starts = ((centres - b_centres)[..., None] + offsets) * np.exp(-1j * b_angles)[..., None]
    edges = np.roll(starts, -1, axis=-1) - starts
    half_width = (b_xyxy[..., 2, None] - b_xyxy[..., 0, None]) / 2
    half_height = (b_xyxy[..., 3, None] - b_xyxy[..., 1, None]) / 2
    crossings = [np.zeros(starts.shape)]
    for half, part in ((half_width, np.real), (half_height, np.imag)):
        step = np.where(part(edges) == 0, _TINY, part(edges))
        crossings += (half - part(starts)) / step, (-half - part(starts)) / step
    along = np.sort(np.stack(crossings, axis=-1).clip(0, 1))
    outline = (starts[..., None] + along * edges[..., None]).reshape(*starts.shape[:-1], -1)
    x, y = outline.real.clip(-half_width, half_width), outline.imag.clip(-half_height, half_height)
    return np.abs((x * np.roll(y, -1, axis=-1) - y * np.roll(x, -1, axis=-1)).sum(axis=-1)) / 2


def _shared_area(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Take corners of shape (4, ...), whose other axes broadcast."""
    sides = np.minimum(a[2:], b[2:])
    sides -= np.maximum(a[:2], b[:2])
    np.maximum(sides, 0, out=sides)
    return sides[0] * sides[1]


def _corners(boxes_xyxy: np.ndarray, angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the centres (...) and the corners' offsets from them (..., 4), as x + iy."""
    low = boxes_xyxy[..., 0] + 1j * boxes_xyxy[..., 1]
    high = boxes_xyxy[..., 2] + 1j * boxes_xyxy[..., 3]
    half = (high - low) / 2
    offsets = np.stack((half, -half.conj(), -half, half.conj()), axis=-1)
    return low + half, offsets * np.exp(1j * angles)[..., None]
