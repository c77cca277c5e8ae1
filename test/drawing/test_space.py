import numpy as np

from ctx_perception.core.camera import Intrinsics
from ctx_perception.core.object_map import MappedObject, ObjectMap
from ctx_perception.drawing.scene import MAP_COLOUR
from ctx_perception.drawing.space import draw_from_above, draw_in_view

CAMERA = Intrinsics(400, 400, 320, 240, (640, 480))
ALONG_X = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 1], [0, 0, 0, 1.0]])  # 1 m high


def map_of(*positions):
    objects = [MappedObject("1", "box", 0.9, place, (1, 1, 1), 0) for place in positions]
    return ObjectMap(frame_id="odom", objects=objects)


def painted(rgb):
    rows, columns = np.nonzero((rgb == MAP_COLOUR).all(axis=2))
    return columns, rows


def test_yaw_turns_the_long_side_from_x_towards_y():
    rod = MappedObject("1", "rod", 0.9, (1, 0, 0), (2 * 2**0.5, 0, 0), np.pi / 4)
    np.testing.assert_allclose(rod.corners()[[0, -1]], [[0, -1, 0], [2, 1, 0]], atol=1e-9)


def test_a_box_is_drawn_where_the_camera_sees_it_and_not_from_behind():
    blank = np.zeros((480, 640, 3), np.uint8)
    x, y = painted(draw_in_view(blank, map_of((2.5, 0.5, 0.5)), CAMERA, ALONG_X))
    np.testing.assert_allclose([x.min(), y.min(), x.max(), y.max()], [120, 240, 320, 440], atol=2)
    assert not draw_in_view(blank, map_of((-2.5, 0.5, 0.5)), CAMERA, ALONG_X).any()


def test_from_above_what_is_ahead_and_left_is_up_and_left():
    x, y = painted(draw_from_above(map_of((4, 3, 0.5)), CAMERA, ALONG_X, (400, 400))[0])
    assert np.median(x) < 150 and np.median(y) < 150
    assert draw_from_above(map_of(), CAMERA, ALONG_X, (300, 400))[0].shape == (400, 300, 3)
