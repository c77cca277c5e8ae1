"""Refining bags and result files with the command, and each command's start-up."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer
from rosbags.highlevel import AnyReader

from benchmarks.timing import Row, median_ms, side_by_side
from ctx_perception import Detections
from ctx_perception.cli.app import app
from ctx_perception.core.frames import Frame
from ctx_perception.core.labels import COCO_NAMES
from ctx_perception.formats.bags.frames import detection_topics
from ctx_perception.formats.bags.writer import write_bag
from ctx_perception.formats.detection_array import encode_new
from ctx_perception.formats.result_writer import RowMaker, write_results
from ctx_perception.formats.sources import read_frames

RATE_HZ, BOXES, SIZE_WH = 30, 20, (640, 480)
PROGRAM = [sys.executable, "-m", "ctx_perception"]


def scenes(count: int, boxes: int, hypotheses: int) -> Iterator[Detections]:
    """Objects that drift, with noisy scores; all are replaced every ten seconds."""
    random = np.random.default_rng(0)
    for number in range(count):
        if number % (10 * RATE_HZ) == 0:
            corners, sizes = random.uniform(0, 340, (boxes, 2)), random.uniform(20, 130, (boxes, 2))
            labels = np.array(
                [random.choice(COCO_NAMES, hypotheses, False) for _ in range(boxes)], object
            )
            usual = random.uniform(0.1, 0.9, (boxes, 1)) / np.arange(1, hypotheses + 1) ** 2
        corners = (corners + random.normal(0, 1, corners.shape)).clip(0, 340)
        scores = usual * random.uniform(0.9, 1.1, (boxes, 1))
        yield Detections(np.hstack([corners, corners + sizes]), labels, scores)


def write_recording(path: Path, seconds: int) -> None:
    """A bag of detections with five hypotheses a box, and camera_info for every frame."""
    with write_bag(path) as bag:
        for number, detections in enumerate(scenes(seconds * RATE_HZ, BOXES, 5)):
            frame = Frame(number, detections, SIZE_WH, 10**9 + number * 10**9 // RATE_HZ, "camera")
            log_ns, stamp_ns, camera = bag.write_camera(frame, None)
            bag.write(detection_topics()[0], log_ns, encode_new(detections, stamp_ns, camera))


def command_row(command: str, given: str, *arguments: object) -> Row:
    """Run a command on one core, for its CPU time and peak memory. `given` describes the input."""
    core, start = max(os.sched_getaffinity(0)), os.times()
    with subprocess.Popen(
        [*PROGRAM, *command.split(), *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: os.sched_setaffinity(0, {core}),
    ) as process:
        peak_kb, status = 0, Path(f"/proc/{process.pid}/status")
        # getrusage would also count this process's memory, which the child starts with.
        while process.poll() is None:
            time.sleep(0.01)
            if found := re.search(r"VmHWM:\s*(\d+)", status.read_text()):
                peak_kb = int(found[1])
    if process.returncode:
        raise RuntimeError(f"{command} {arguments} ended with status {process.returncode}")
    end = os.times()
    seconds = end.children_user + end.children_system - start.children_user - start.children_system
    note = f"peak {peak_kb / 1000:.0f} MB; CPU time on one core, with start-up"
    return Row(f"{command}, {given}", seconds, unit="s", note=note)


def _bag_rows(folder: Path) -> list[Row]:
    rows = []
    for seconds in (20, 200):
        write_recording(bag := folder / f"bag{seconds}", seconds)
        given = f"{seconds} s bag, {RATE_HZ} Hz x {BOXES} boxes x 5"
        row = command_row("refine", given, bag, "-o", folder / f"refined{seconds}")
        note = f"{row.note}; target 30x on a long bag"
        rows.append(replace(row, baseline=seconds, against="real time", note=note))

    def with_rosbags() -> None:
        with AnyReader([folder / "bag20"]) as reader:
            for connection, _, data in reader.messages():
                reader.deserialize(data, connection.msgtype)

    ours, theirs = side_by_side(
        lambda: sum(1 for _ in read_frames(folder / "bag20")), with_rosbags, at_least=3
    )
    return [*rows, Row("Reading the 20 s bag into frames", ours, theirs, "rosbags' AnyReader")]


def _result_rows(folder: Path) -> list[Row]:
    rows, maker = [], RowMaker()
    for count in (500, 5000):
        made = (maker.rows(key, scene) for key, scene in enumerate(scenes(count, 70, 2)))
        write_results(raw := folder / f"raw{count}.json", chain.from_iterable(made))
        images = [{"id": key, "width": SIZE_WH[0], "height": SIZE_WH[1]} for key in range(count)]
        (listing := folder / "images.json").write_text(json.dumps({"images": images}))
        flags = "--images", listing, "--min-score", 0, "-o", folder / f"refined{count}.json"
        rows.append(command_row("refine", f"result file of {count} images x 70 boxes", raw, *flags))
    return rows


def _start_up_row() -> Row:
    def start_up(*words: str) -> float:
        command = [*PROGRAM, *words, "--help"]
        return median_ms(lambda: subprocess.run(command, capture_output=True, check=True), 0, 3)

    names = typer.main.get_group(app).commands
    taken = {"ctx-perception": start_up()} | {name: start_up(name) for name in names}
    slowest = max(taken, key=taken.__getitem__)
    return Row(f"--help, slowest of all commands ({slowest})", taken[slowest], note="target 300 ms")


def measure() -> list[Row]:
    with TemporaryDirectory() as folder:
        return [*_bag_rows(Path(folder)), *_result_rows(Path(folder)), _start_up_row()]
