"""The commands on an RGB-D bag. `python -m benchmarks.bench_rgbd_bag SECONDS` takes any length.

A camera drives along an endless shelf, so the map gains objects for as long as the bag lasts.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer

from benchmarks.bench_files import command_row
from benchmarks.timing import Row
from ctx_perception import Detections
from ctx_perception.core.camera import Intrinsics
from ctx_perception.core.frames import Frame
from ctx_perception.formats.bags.frames import detection_topics
from ctx_perception.formats.bags.writer import write_bag
from ctx_perception.formats.detection_array import encode_new

RATE_HZ, SPEED_M_S, THINGS_PER_M, WALL_M = 15, 0.2, 3, 3.0
CAMERA = Intrinsics(250.0, 250.0, 160.0, 120.0, (320, 240))
DEPTH_SHRINK = 4
SIZES_M = {"book": (0.17, 0.24), "bottle": (0.08, 0.26), "vase": (0.16, 0.3), "tv": (0.7, 0.45)}


def drive(seconds: int) -> Iterator[tuple[Frame, np.ndarray]]:
    """Yield each frame with its colour image. One box in ten is missed, and two are false.

    A thing that is more than half out of the image is not detected.
    """
    random, count = np.random.default_rng(0), int((seconds * SPEED_M_S + 4) * THINGS_PER_M)
    centres = random.uniform((-2, -0.7, 1.8), (seconds * SPEED_M_S + 2, 0.7, 2.6), (count, 3))
    centres = centres[np.argsort(-centres[:, 2])]  # the nearer is drawn over the farther
    labels = random.choice(list(SIZES_M), count)
    halves = np.array([SIZES_M[label] for label in labels]) / 2
    corners = np.stack([centres[:, :2] - halves, centres[:, :2] + halves], axis=1)
    for number in range(seconds * RATE_HZ):
        x = number * SPEED_M_S / RATE_HZ
        beyond_edge = abs(centres[:, 0] - x) - CAMERA.cx / CAMERA.fx * centres[:, 2]
        near = np.flatnonzero(beyond_edge < halves[:, 0])
        pixels = (corners[near] - (x, 0)) / centres[near, 2, None, None] * CAMERA.fx
        boxes = np.add(pixels, (CAMERA.cx, CAMERA.cy)).clip(0, CAMERA.size_wh).reshape(-1, 4)
        depth = np.full(np.floor_divide(CAMERA.size_wh, DEPTH_SHRINK)[::-1], 1000 * WALL_M, "u2")
        cells = (boxes / DEPTH_SHRINK).round().astype(int)
        for (left, top, right, bottom), z in zip(cells, centres[near, 2], strict=True):
            depth[top:bottom, left:right] = 1000 * z
        seen = (random.random(len(near)) > 0.1) & (beyond_edge[near] < 0)
        false = random.uniform(0, 200, (2, 2))
        found = Detections(
            np.r_[boxes[seen] + random.normal(0, 0.5, (seen.sum(), 4)), np.c_[false, false + 30]],
            [*labels[near[seen]], *random.choice(list(SIZES_M), 2)],
            np.r_[random.uniform(0.5, 0.9, seen.sum()), random.uniform(0.05, 0.3, 2)],
        )
        pose = np.array([[1, 0, 0, x], [0, 0, 1, 0], [0, -1, 0, 1.2], [0, 0, 0, 1]])
        stamp_ns = 10**9 + number * 10**9 // RATE_HZ
        frame = Frame(
            number, found, CAMERA.size_wh, stamp_ns, "camera", None, CAMERA, pose, "odom", depth
        )
        grey = (depth // 16).astype(np.uint8).repeat(DEPTH_SHRINK, 0).repeat(DEPTH_SHRINK, 1)
        yield frame, np.dstack([grey] * 3)


def write_drive(path: Path, seconds: int) -> None:
    with write_bag(path) as bag:
        for frame, rgb in drive(seconds):
            log_ns, stamp_ns, camera = bag.write_camera(frame, rgb)
            bag.write(detection_topics()[0], log_ns, encode_new(frame.detections, stamp_ns, camera))


def rows_for(seconds: int) -> Iterator[Row]:
    with TemporaryDirectory() as name:
        folder = Path(name)
        write_drive(bag := folder / "drive.db3", seconds)
        given = f"{seconds} s RGB-D bag at {RATE_HZ} Hz, {bag.stat().st_size / 1e6:.0f} MB"
        for command, flags in {
            "refine": ("--objects", folder / "map.json", "-o", folder / "refined"),
            "frames": ("-o", folder / "frames"),
            "evaluate": ("--model", "generic", "--report", folder / "report.html"),
        }.items():
            yield command_row(command, given, bag, *flags)


def measure() -> list[Row]:
    return [*rows_for(20), *rows_for(200)]


def main(seconds: int) -> None:
    for row in rows_for(seconds):
        print(f"{row.what} | {row.ours:.1f} {row.unit} | {row.note}", flush=True)


if __name__ == "__main__":
    typer.run(main)
