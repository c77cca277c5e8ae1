import json

import numpy as np
import pytest
from PIL import Image
from room_files import STEP_M, write_room

from ctx_perception.core.camera import Intrinsics
from ctx_perception.core.errors import InputError
from ctx_perception.formats.extras import Extras
from ctx_perception.formats.sources import read_frames, read_labelled


def frames(folder, listing=None, depth="depth"):
    if listing:
        (folder / "list.json").write_text(json.dumps(listing))
    extras = Extras(depth and folder / depth)
    return list(read_frames(folder / "raw.json", images=folder / "list.json", extras=extras))


def test_a_listed_frame_has_its_depth_calibration_and_pose(tmp_path):
    write_room(tmp_path, 2, videos=(1, 2))
    found = frames(tmp_path)
    assert [frame.world for frame in found] == ["world 1"] * 2 + ["world 2"] * 2
    second = found[1]
    assert second.intrinsics == Intrinsics(300, 300, 160, 120, (320, 240))
    assert second.pose[:3, 3].tolist() == [STEP_M, 0, 0.8]
    assert (second.depth.dtype, second.depth[120, 160], second.depth[0, 0]) == (
        np.uint16,
        1000,
        3000,
    )


def test_a_bad_depth_file_costs_only_its_own_depth(tmp_path, caplog):
    write_room(tmp_path, 6)
    files = [tmp_path / "depth" / f"{key}.png" for key in range(1, 7)]
    files[1].unlink()
    files[2].write_bytes(files[0].read_bytes()[:100])
    Image.new("L", (320, 240)).save(files[3])
    data = files[0].read_bytes()
    files[4].write_bytes(data[:60] + bytes(40) + data[100:])
    assert [f.depth is not None for f in frames(tmp_path)] == [True, *[False] * 4, True]
    [message] = caplog.messages
    assert "4 of 6 frames" in message and "'2.png' is not in" in message


def test_depth_is_read_only_on_request_and_is_not_kept(tmp_path, caplog):
    write_room(tmp_path, 2)
    paths = tmp_path / "raw.json", tmp_path / "list.json"
    assert next(read_frames(paths[0], images=paths[1])).depth is None
    data = read_labelled(*paths, extras=Extras(tmp_path / "depth"))
    assert [frame.depth for frame in data.frames] == [None, None]
    assert [frame.depth.shape for frame in data.replay()] == [(240, 320)] * 2
    assert not caplog.messages
    frames(tmp_path, depth=None)
    assert "--depth-dir" in caplog.text


def test_a_lost_camera_has_no_pose(tmp_path, caplog):
    listing = write_room(tmp_path, 2)
    listing["images"][0]["pose"] = [[-np.inf] * 4] * 4
    assert [frame.pose is None for frame in frames(tmp_path, listing)] == [True, False]
    assert "1 poses are not finite" in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"intrinsics": np.eye(3).tolist()}, "four numbers"),
        ({"intrinsics": [0, 300, 160, 120]}, "above 0"),
        ({"intrinsics": [0.9, 1.2, 0.5, 0.5]}, "in pixels"),
        ({"intrinsics": None}, "no `intrinsics`"),
        ({"width": None}, "`width` and `height`"),
        ({"pose": [0, 0, 0, 0, 0, 0, 1]}, "four rows"),
        ({"pose": {"x": 1}}, "four rows"),
        ({"pose": [*np.eye(4)[:3].tolist(), [1, 2, 3, 1]]}, "transpose"),
        ({"pose": np.diag([2, 2, 2, 1]).tolist()}, "rotation"),
        ({"pose": np.diag([1, 1, -1, 1]).tolist()}, "rotation"),
    ],
)
def test_a_bad_entry_is_named(tmp_path, change, message):
    listing = write_room(tmp_path, 2)
    listing["images"][1].update(change)
    with pytest.raises(InputError, match=f"image 2.*{message}"):
        frames(tmp_path, listing)


def test_a_wrong_depth_folder_is_refused(tmp_path):
    write_room(tmp_path, 1)
    for folder, message in (("absent", "does not exist"), (".", "none of the depth files")):
        with pytest.raises(InputError, match=message):
            frames(tmp_path, depth=folder)
