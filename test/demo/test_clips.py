import numpy as np

from ctx_perception.demo.garage import garage
from ctx_perception.demo.table import table


def world_points(shot):
    rows, columns = np.indices(shot.depth.shape)
    k = shot.intrinsics
    rays = np.dstack([(columns - k.cx) / k.fx, (rows - k.cy) / k.fy, np.ones(rows.shape)])
    return (rays * shot.depth[..., None]) @ shot.pose[:3, :3].T + shot.pose[:3, 3]


def test_both_views_agree_on_a_level_floor_and_on_the_red_tank():
    tanks = []
    for shot in garage().shots[-2:]:
        points = world_points(shot)
        assert np.nanmedian(np.abs(points[460:, :, 2])) < 0.02
        red = (shot.rgb[..., 0] > 150) & (shot.rgb[..., 1] < 40) & (points[..., 0] < 2.8)
        tanks.append(np.nanmedian(points[red & (np.abs(points[..., 1] + 0.2) < 0.3)], axis=0))
    assert 2 < tanks[0][0] < 2.8
    np.testing.assert_allclose(*tanks, atol=0.04)


def test_the_modelled_cup_lies_where_the_photo_has_it():
    heights = world_points(table().shots[0])[..., 2]
    rows, columns = np.nonzero(heights > 0.001)
    outline = columns.min(), rows.min(), columns.max(), rows.max()
    np.testing.assert_allclose(outline, (170, 18, 411, 275), atol=10)
