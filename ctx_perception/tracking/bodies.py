"""Upright boxes around the objects' points, and which object rests on or in which."""

from dataclasses import dataclass

import numpy as np

from ctx_perception.tracking.points import body_points, extent
from ctx_perception.tracking.tracks import Clouds

MIN_SIDE_M = 0.01
FLAT_M, BASE_FRACTION, CARRYING_WIDTH = 0.05, 0.15, 2.5
CONTACT_M = 0.08  # between an object's underside and the surface that carries it
CARRIER_AREA = 3.0  # a carrier's footprint is this many times that of what it carries
SURFACE_POINTS = 4  # of a carrier, at that height and close by
SURROUND = 0.4  # of an object's length: how far that surface reaches past its centre, on every side
MARGIN_M = 0.03
_YAWS = np.linspace(0, np.pi / 2, 18, endpoint=False, dtype=np.float32)
_COMPASS = np.exp(2j * np.pi * np.arange(32) / 32).view(float).reshape(-1, 2)


@dataclass(frozen=True)
class Bodies:
    """T boxes: `centres` and `sizes` (T, 3), and `yaws` (T,). x is the longer level side."""

    centres: np.ndarray
    sizes: np.ndarray
    yaws: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Bodies":
        return Bodies(self.centres[rows], self.sizes[rows], self.yaws[rows])

    def offsets(self, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return how far points (L, 3) lie from the centres of boxes (L,), along their axes."""
        x, y, z = (points - self.centres[rows]).T
        level = (x + 1j * y) * np.exp(-1j * self.yaws[rows])
        return np.abs(np.stack((level.real, level.imag, z), axis=1))


def fit_bodies(clouds: Clouds) -> Bodies:
    """Turn each box so that its footprint is smallest."""
    body, everyone = _without_strays(clouds), np.arange(len(clouds))
    x, y, z = clouds.points.transpose(1, 0, 2)[:, :, None]
    z_low, z_high = extent(z, body)
    # What it stands on is in every one of its boxes too, so the footprint leaves out the lowest.
    raised = body & (z[:, 0] > z_low + BASE_FRACTION * (z_high - z_low))
    few_raised = 4 * raised.sum(axis=1, keepdims=True) < body.sum(axis=1, keepdims=True)
    # But if the lowest reach far beyond the rest, they are the object, and the rest stands on it.
    carries = _width(clouds, body) > CARRYING_WIDTH * _width(clouds, raised)
    body = np.where((z_high - z_low < FLAT_M) | few_raised | carries, body, raised)
    cos, sin = np.cos(_YAWS)[:, None], np.sin(_YAWS)[:, None]
    (x_low, x_high), (y_low, y_high) = (
        extent(x * cos + y * sin, body),
        extent(y * cos - x * sin, body),
    )
    best = ((x_high - x_low + MIN_SIDE_M) * (y_high - y_low + MIN_SIDE_M)).argmin(axis=1)
    low = np.stack((x_low[everyone, best], y_low[everyone, best], z_low[:, 0]), axis=1)
    high = np.stack((x_high[everyone, best], y_high[everyone, best], z_high[:, 0]), axis=1)
    middle, sizes, yaws = (low + high) / 2, np.maximum(high - low, MIN_SIDE_M), _YAWS[best]
    level = (middle[:, 0] + 1j * middle[:, 1]) * np.exp(1j * yaws)
    crosswise = sizes[:, 1] > sizes[:, 0]
    sizes[crosswise] = sizes[crosswise][:, [1, 0, 2]]
    centres = np.stack((level.real, level.imag, middle[:, 2]), axis=1)
    return Bodies(centres, sizes, yaws - crosswise * np.pi / 2)


def nearby_pairs(bodies: Bodies) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs in which the first's centre is within the second's reach along x."""
    order = np.argsort(bodies.centres[:, 0])
    xs, reach = bodies.centres[:, 0], np.hypot(*bodies.sizes[:, :2].T) / 2 + 0.2
    first, last = xs[order].searchsorted([xs - reach, xs + reach])
    outer = np.repeat(np.arange(len(xs)), last - first)
    inner = order[np.arange(len(outer)) - np.repeat((last - first).cumsum() - last, last - first)]
    close = (inner != outer) & (
        np.abs(bodies.centres[inner, 1] - bodies.centres[outer, 1]) < reach[outer]
    )
    return inner[close], outer[close]


def carriers(bodies: Bodies, clouds: Clouds, rows: np.ndarray) -> np.ndarray:
    """Return (T,): the body that each stands on, or -1. `rows` (T,) are theirs in `clouds`.

    The carrier must have a level surface of its own at that height, around the object.
    """
    item, base = nearby_pairs(bodies)
    areas = bodies.sizes[:, 0] * np.maximum(bodies.sizes[:, 1], 0.05)
    over = bodies.offsets(base, bodies.centres[item])[:, :2] < bodies.sizes[base, :2] / 2 + MARGIN_M
    possible = over.all(axis=1) & (areas[base] > CARRIER_AREA * areas[item])
    item, base = item[possible], base[possible]
    theirs = clouds[rows[base]]
    away = theirs.points - bodies.centres[item, :, None]
    height = away[:, 2] + bodies.sizes[item, 2:] / 2  # above the object's underside
    reach = np.maximum(bodies.sizes[item, :1], 0.3 * bodies.sizes[base, :1])
    body = body_points(theirs)
    surface = body & (np.abs(height) < CONTACT_M)
    around = body & (np.hypot(away[:, 0], away[:, 1]) < reach)
    level = (around & surface).sum(axis=1)
    carries = (level >= SURFACE_POINTS) & (level > 2 * (around & (height > CONTACT_M)).sum(axis=1))
    # The back of a chair that shows above a table also ends at the table's height, but at its edge.
    farthest = extent(_COMPASS @ away[:, :2], surface)[1]
    carries &= farthest.min(axis=1) > SURROUND * bodies.sizes[item, 0]
    return _best_of(
        len(rows),
        item[carries],
        base[carries],
        level[carries] / around.sum(axis=1)[carries] + areas[base[carries]],
    )


def containers(bodies: Bodies) -> np.ndarray:
    """Return (T,): the smallest body that encloses each, or -1."""
    item, box = nearby_pairs(bodies)
    half = bodies.sizes[item] / 2
    half[:, :2] = half[:, :2].mean(axis=1, keepdims=True)
    within = bodies.offsets(box, bodies.centres[item]) + half < bodies.sizes[box] / 2 + MARGIN_M
    volumes = bodies.sizes.prod(axis=1)
    inside = (
        within.all(axis=1)
        & (volumes[box] > 4 * volumes[item])
        & (bodies.sizes[box].min(axis=1) > 2 * MARGIN_M)
    )
    return _best_of(len(volumes), item[inside], box[inside], -volumes[box[inside]])


def _width(clouds: Clouds, chosen: np.ndarray) -> np.ndarray:
    """Return (T, 1): the diagonal of the chosen points, seen from above."""
    low, high = extent(clouds.points[:, :2], chosen)
    return np.linalg.norm(high - low, axis=1, keepdims=True)


def _best_of(count: int, items: np.ndarray, others: np.ndarray, merit: np.ndarray) -> np.ndarray:
    best, order = np.full(count, -1), np.argsort(merit)
    best[items[order]] = others[order]
    return best


def _without_strays(clouds: Clouds) -> np.ndarray:
    """Return (T, P): the body's points, less those that only one view vouches for or lie apart."""
    body = body_points(clouds)
    sure = body & (clouds.inside > 0.3 * clouds.inside.max(axis=1, keepdims=True))
    body = np.where(
        2 * sure.sum(axis=1, keepdims=True) > body.sum(axis=1, keepdims=True), sure, body
    )
    weights = (body / np.maximum(body.sum(axis=1, keepdims=True), 1)).astype(np.float32)[:, None]
    away = np.square(clouds.points - (clouds.points * weights).sum(axis=2, keepdims=True))
    spread = (away * weights).sum(axis=2, keepdims=True)
    return body & (away <= 2.5**2 * spread + 1e-6).all(axis=1)
