import numpy as np
import pytest

from ctx_perception.core import geometry


def random_boxes(rng, count):
    low = rng.uniform(0, 40, (count, 2))
    return np.c_[low, low + rng.uniform(5, 60, (count, 2))], rng.uniform(-4, 4, count)


def covers(box, angle, points):
    local = (points - complex(*(box[:2] + box[2:]) / 2)) * np.exp(-1j * angle)
    return (abs(local.real) <= (box[2] - box[0]) / 2) & (abs(local.imag) <= (box[3] - box[1]) / 2)


def test_turned_intersections_equal_a_count_of_points():
    rng = np.random.default_rng(0)
    (a, a_angles), (b, b_angles) = random_boxes(rng, 30), random_boxes(rng, 30)
    axis = np.arange(-40, 130, 0.5) + 0.25
    points = axis + 1j * axis[:, None]
    counted = [
        (covers(*one, points) & covers(*other, points)).sum() / 4
        for one, other in zip(zip(a, a_angles), zip(b, b_angles), strict=True)  # noqa: B905
    ]
    found = geometry.turned_intersections(a, a_angles, b, b_angles)
    assert max(counted) > 500 and found == pytest.approx(counted, abs=8)


def test_upright_boxes_intersect_as_ever():
    boxes, _ = random_boxes(np.random.default_rng(1), 20)
    zero = np.zeros(20)
    found = geometry.turned_intersections(boxes[:, None], zero[:, None], boxes, zero)
    assert found == pytest.approx(geometry.intersections(boxes, boxes), abs=1e-6)


def test_a_quarter_turn_swaps_the_sides():
    upright = geometry.enclosing(np.array([[0.0, 4, 10, 6]]), np.array([np.pi / 2]))
    assert upright[0] == pytest.approx([4, 0, 6, 10])
