"""The tables of docs/accuracy.md on streams: `python -m benchmarks.streams DATA TABLE`."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby, product
from pathlib import Path

import numpy as np
import typer

from benchmarks.stock_trackers import stock_tracker
from benchmarks.stream_data import DETR, THRESHOLDS, YOLOS, Stream, read_stream
from ctx_perception import Detections, Refiner
from ctx_perception.formats.image_list import read_image_list
from ctx_perception.formats.images import read_image

ROOMS = ("kitchen", "desk")
INPUTS: dict[str, Callable[[Stream], Stream]] = {
    "boxes": lambda stream: stream.edited(depth=None, pose=None),
    "poses": lambda stream: stream.edited(depth=None),
    "depth and poses": lambda stream: stream,
    "drifting": Stream.drifting,
    "renamed": Stream.renamed,
    "5 Hz": lambda stream: replace(stream, frames=stream.frames[::3], truths=stream.truths[::3]),
}


def line(what: str, by_detector: list[dict[str, float]]) -> str:
    means = {name: round(np.mean([f[name] for f in by_detector]), 2) for name in by_detector[0]}
    gains = [round(figures["AP gain"], 2) for figures in by_detector]
    return f"{what} | {json.dumps(means)} | AP by detector {gains}"


def measured(stream: Stream, **settings: float) -> dict[str, float]:
    return stream.figures(stream.refined(Refiner(min_score=0, **settings)))


def rooms(root: Path) -> Iterator[str]:
    for room in ROOMS:
        streams = [read_stream(root, room, detector) for detector in YOLOS]
        for name, edit in INPUTS.items():
            yield line(f"{room}, {name}", [measured(edit(stream)) for stream in streams])
        yield line(f"{room}, coast 1", [measured(stream, coast=1) for stream in streams])


def boxes(root: Path) -> Iterator[str]:
    for name in ("mot15", "davis"):
        yield line(name, [measured(read_stream(root, name, detector)) for detector in YOLOS])


def stills(root: Path) -> Iterator[str]:
    streams = [read_stream(root, "nyu", detector) for detector in YOLOS]
    yield line("nyu, with depth", list(map(measured, streams)))
    yield line("nyu, without", [measured(stream.edited(depth=None)) for stream in streams])


def second(root: Path) -> Iterator[str]:
    """DETR once a second and half a second late; and DETR alone so, holding its last boxes."""
    for name in (*ROOMS, "davis"):
        slow = read_stream(root, name, DETR)
        streams = [read_stream(root, name, d).one_hypothesis().with_second(slow) for d in YOLOS]
        yield line(name, list(map(measured, streams)))
        held, camera = [], None
        for frame in streams[0].frames:
            last = held[-1] if frame.camera == camera else Detections.empty()
            held.append(frame.opinions[-1].detections if frame.opinions else last)
            camera = frame.camera
        yield line(f"{name}, DETR alone", [stream.figures(held) for stream in streams])


def tracked(stream: Stream, images: dict, kind: str, threshold: float, wait_s: float) -> float:
    """Return a stock tracker's IDF1, with or without the weak boxes that continue its tracks."""
    found = []
    for _, clip in groupby(stream.frames, lambda frame: frame.camera):
        frames = list(clip)
        hertz = 1e9 / (frames[1].stamp_ns - frames[0].stamp_ns)
        track = stock_tracker(kind, threshold, hertz, wait_s)
        found += [track(frame.detections, images.get(frame.key)) for frame in frames]
    return max(stream.idf1(found), stream.idf1([d[d.best_scores >= threshold] for d in found]))


def trackers(root: Path) -> Iterator[str]:
    """The best of two trackers and their settings. BoT-SORT gets any images that there are."""
    settings = list(product(("ByteTrack", "BoT-SORT"), THRESHOLDS, (1.0, 5.0)))
    for name in (*ROOMS, "mot15", "davis"):
        images = {}
        if name in ROOMS:
            folder = root / "streams" / name
            listed = read_image_list(folder / "labels.json.gz").images
            images = {item.id: read_image(folder / "images" / item.file_name) for item in listed}
        streams = [read_stream(root, name, detector) for detector in YOLOS]
        best = [max(tracked(stream, images, *chosen) for chosen in settings) for stream in streams]
        yield f"{name} | IDF1 {np.mean(best):.2f}"


TABLES = {table.__name__: table for table in (rooms, boxes, stills, second, trackers)}


def main(data: Path, table: str) -> None:
    """TABLE is rooms, boxes, stills, second, or trackers, which needs the package of that name."""
    if table not in TABLES:
        raise typer.BadParameter(f"choose from {', '.join(TABLES)}")
    for text in TABLES[table](data):
        print(text, flush=True)


if __name__ == "__main__":
    typer.run(main)
