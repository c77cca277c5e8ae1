import shutil
import sqlite3
import struct

import bag_builders as build
import numpy as np
import pytest
from bag_builders import PERIOD_NS, START_NS, recording, write_ros1, write_ros2

from ctx_perception.core.errors import InputError
from ctx_perception.formats.bags import compression
from ctx_perception.formats.sources import read_frames

COUNT = 150
ROUNDS = 60
KINDS = [
    "sqlite3",
    "sqlite3 file",
    "mcap",
    "mcap storage",
    "mcap file",
    "ros1",
    "ros1 lz4",
    "ros1 bz2",
]


def noisy(stamp_ns, rgb):
    """Noise keeps compression from packing the whole recording into one block."""
    noise = np.random.default_rng(stamp_ns).integers(0, 255, rgb.shape, np.uint8)
    return build.image(stamp_ns, noise)


def bag_file(folder, kind, count=COUNT):
    storage, _, packing = kind.partition(" ")
    if storage == "ros1":
        messages = recording(count, scene=[(1, 0.5, (0, 0, 9, 9))], image_as=noisy)
        return write_ros1(folder / "run.bag", messages, packing)
    bag = write_ros2(folder / "run", recording(count, image_as=noisy), storage, packing)
    return next(bag.glob("run.*"))


def numbers(frames):
    return [(frame.stamp_ns - START_NS) // PERIOD_NS for frame in frames]


@pytest.mark.parametrize("kind", KINDS)
def test_a_cut_recording_gives_its_good_frames_and_says_so(tmp_path, kind, caplog):
    file = bag_file(tmp_path, kind)
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3])
    frames = list(read_frames(file))
    assert 0.55 * COUNT < len(frames) < 0.7 * COUNT
    assert numbers(frames) == list(range(len(frames)))
    assert (
        frames[70].load_image().tobytes()
        == noisy(frames[70].stamp_ns, build.flat_rgb(0))[1].data.tobytes()
    )
    assert "cut short" in caplog.text


def test_metadata_tells_how_many_messages_were_lost(tmp_path, caplog):
    file = bag_file(tmp_path, "mcap", 10)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    frames = list(read_frames(file.parent))
    assert f"lost {20 - 2 * len(frames)} of the 20 messages" in caplog.text


def test_a_damaged_chunk_in_the_middle_loses_only_itself(tmp_path, caplog):
    file = bag_file(tmp_path, "mcap storage", 300)
    data = bytearray(file.read_bytes())
    start = data.index(compression.ZSTD_MAGIC, len(data) // 4)
    data[start : start + 4] = b"oops"
    file.write_bytes(data)
    found = numbers(read_frames(file))
    assert found == sorted(set(found))
    assert (found[0], found[-1]) == (0, 299)
    assert 180 < len(found) < 220
    assert "are lost" in caplog.text


def test_a_ros1_recorder_killed_mid_chunk(tmp_path):
    """It leaves no index, and a last chunk whose sizes are still zero."""
    file = bag_file(tmp_path, "ros1", 12)
    data = bytearray(file.read_bytes())
    sizes = data.rindex(b"compression=none") + len(b"compression=none") + 4 + len(b"size=")
    (length,) = struct.unpack_from("<I", data, sizes)
    data[sizes : sizes + 8] = bytes(8)
    index = data.index(b"index_pos=") + len(b"index_pos=")
    data[index : index + 8] = bytes(8)
    (live := tmp_path / "run.bag.active").write_bytes(data[: sizes + 8 + length])
    assert numbers(read_frames(live)) == list(range(12))


def test_messages_still_in_the_write_ahead_log_are_read(tmp_path):
    file = bag_file(tmp_path, "sqlite3", 2)
    database = sqlite3.connect(file)
    database.execute("PRAGMA journal_mode=WAL")
    with database:
        database.execute(
            "INSERT INTO messages (topic_id, timestamp, data) "
            "SELECT topic_id, timestamp + 1000000000, data FROM messages"
        )
    crashed = shutil.copytree(file.parent, tmp_path / "crashed")
    database.close()
    before = {path: path.read_bytes() for path in crashed.iterdir()}
    assert len(list(read_frames(crashed))) == 4
    assert {path: path.read_bytes() for path in crashed.iterdir()} == before


def test_an_empty_last_file_does_not_spoil_a_split_bag(tmp_path, caplog):
    file = bag_file(tmp_path, "mcap", 3)
    (file.parent / "run_1.mcap").touch()
    assert numbers(read_frames(file.parent)) == [0, 1, 2]
    assert "run_1.mcap" in caplog.text


@pytest.mark.parametrize("name", ["a.mcap", "a.db3", "a.bag", "a.db3.zstd", "a.txt"])
@pytest.mark.parametrize("content", [b"", b"not a bag at all" * 100])
def test_a_file_that_is_no_bag_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        read_frames(tmp_path / name)


def test_unpacking_stops_at_the_limit(monkeypatch):
    monkeypatch.setattr(compression, "MAX_RECORD_BYTES", 2**20)
    assert len(compression.unpack(compression.zstd.compress(bytes(2**25)), "zstd")) < 2**21


@pytest.mark.parametrize("kind", ["sqlite3", "mcap", "mcap storage", "ros1", "ros1 lz4"])
def test_fuzzed_bags_give_frames_or_an_input_error(tmp_path, kind):
    messages = recording(
        3, scene=[(1 if "ros1" in kind else "cup", 0.5, (0, 0, 9, 9))], image_as=build.compressed
    )
    storage, _, packing = kind.partition(" ")
    if storage == "ros1":
        file = write_ros1(tmp_path / "run.bag", messages, packing)
    else:
        file = next(write_ros2(tmp_path / "run", messages, storage, packing).glob("run.*"))
    original, random, readable = np.fromfile(file, np.uint8), np.random.default_rng(0), 0
    places = np.flatnonzero((original != 0) & (original != ord(" ")))  # not the padding
    for _ in range(ROUNDS):
        data = original.copy()
        for place in random.choice(places, random.integers(1, 12)):
            data[place : place + random.choice([1, 4])] = random.choice(
                [0, 255, random.integers(256)]
            )
        file.unlink()
        data[: random.choice([len(data), random.integers(len(data))])].tofile(file)
        try:
            for frame in read_frames(file):
                readable += 1
                if frame.load_image:
                    frame.load_image()
        except InputError:
            pass
    assert readable
