"""The report's parts on tracks and maps: their lengths, a plan, and a thumbnail of each object."""

import io
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw

from ctx_perception.core.object_map import FOOTPRINT, MappedObject
from ctx_perception.evaluation.collect import Reading
from ctx_perception.evaluation.evidence import Evidence
from ctx_perception.evaluation.gallery import load_images
from ctx_perception.evaluation.track_log import RecordedMap, Track, View
from ctx_perception.reporting.page import Block, Cell, Gallery, Plot, Table, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_MAPS, _MAX_THUMBNAILS, _MAX_ROWS, _MAX_NUMBERED = 4, 96, 500, 80
_LONGEST_TRACKS = 24
_COLOURS = 10  # of matplotlib's cycle; rarer classes are grey
_THUMBNAIL_SIDE, _MARGIN, _OUTLINE = 176, 1.3, (255, 200, 40)
_LENGTHS_S = (0, 0.5, 1, 2, 5, 10, 30, 60)


def track_blocks(evidence: Evidence, reading: Reading) -> list[Block]:
    """Show the last version's maps; without any, its longest tracks."""
    tracks = evidence.tallies[-1].tracks.tracks
    blocks: list[Block] = []
    for recorded in evidence.maps[:_MAX_MAPS]:
        name = ""
        if len(evidence.maps) > 1:
            name = f": {Path(recorded.recording).name}, {recorded.map.frame_id}"
        more = len(evidence.maps) - _MAX_MAPS
        blocks.append(_plan(recorded, name, f" {more} more maps are not shown." * (more > 0)))
        blocks += _objects(recorded, name, tracks, reading)
    if not evidence.maps:
        seen = [track for track in tracks if track.view]
        longest = sorted(seen, key=lambda track: -track.seconds)[:_LONGEST_TRACKS]
        captions = [f"{track.label}, {track.seconds:.1f} s" for track in longest]
        if images := _thumbnails(longest, captions, reading):
            blocks.append(Gallery("The longest tracks", images, small=True))
    return [*blocks, _lengths(tracks)] if tracks else blocks


def _lengths(tracks: Sequence[Track]) -> Plot:
    counts = np.histogram([track.seconds for track in tracks], [*_LENGTHS_S, np.inf])[0]
    names = [f"{a:g} to {b:g}" for a, b in pairwise(_LENGTHS_S)] + [f"over {_LENGTHS_S[-1]}"]
    figure = new_figure(height=2.6)
    axes = figure.subplots()
    axes.bar_label(axes.bar(names, counts))
    axes.set(xlabel="seconds from an id's first box to its last", ylabel="ids")
    axes.margins(y=0.15)
    axes.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    return Plot(
        "Track lengths", figure, "Short tracks are false boxes, or objects that lost their id."
    )


def _plan(recorded: RecordedMap, name: str, more: str) -> Plot:
    objects = recorded.map.objects
    commonest = [label for label, _ in Counter(o.label for o in objects).most_common(_COLOURS)]
    colours = defaultdict(lambda: "0.6", {label: f"C{n}" for n, label in enumerate(commonest)})
    figure = new_figure(height=6.5)
    axes = figure.subplots()
    legend = {}
    for path in recorded.paths:
        [legend["camera"]] = axes.plot(*np.transpose(path), color="0.2", linewidth=1, linestyle=":")
        axes.plot(*path[0], "o", color="0.2", markersize=4)
    _footprints(axes, objects, [colours[item.label] for item in objects])
    for label in commonest:
        [legend[label]] = axes.plot([], [], "s", color=colours[label])
    for number, item in enumerate(objects[:_MAX_NUMBERED], 1):
        axes.text(*item.position[:2], str(number), fontsize=8, ha="center", va="center")
    figure.legend(legend.values(), legend.keys(), loc="outside right upper")
    axes.set(xlabel="x (m)", ylabel="y (m)")
    axes.set_aspect("equal", adjustable="datalim")
    axes.grid(alpha=0.3)
    note = f"{len(objects)} objects from above, numbered as below. The camera starts at the dot."
    return Plot(f"The map{name}", figure, note + more)


def _footprints(axes: "Axes", objects: Sequence[MappedObject], colours: list[str]) -> None:
    from matplotlib.collections import PolyCollection
    from matplotlib.colors import to_rgba_array

    outlines = [item.corners()[FOOTPRINT, :2] for item in objects]
    faces = to_rgba_array(colours, 0.25)
    axes.add_collection(PolyCollection(outlines, facecolors=faces, edgecolors=colours))
    axes.autoscale_view()


def _objects(
    recorded: RecordedMap, name: str, tracks: Sequence[Track], reading: Reading
) -> list[Block]:
    objects, place = recorded.map.objects, (recorded.recording, recorded.map.frame_id)
    titles = {item.id: f"{number}. {item.label}" for number, item in enumerate(objects, 1)}
    seen = [t for t in tracks if t.view and (t.recording, t.world) == place]
    best = {t.id: t for t in sorted(seen, key=lambda t: t.view.quality if t.view else 0)}
    shown = [item for item in objects if item.id in best][:_MAX_THUMBNAILS]
    captions = [f"{titles[item.id]} ({item.score:.2f})" for item in shown]
    images = _thumbnails([best[item.id] for item in shown], captions, reading)
    rows: list[list[Cell]] = [
        [
            *(titles[item.id], item.id, item.score, *item.position),
            " by ".join(f"{side:.2f}" for side in item.size),
            titles.get(item.on or ""),
        ]
        for item in objects[:_MAX_ROWS]
    ]
    note = "Metres." + f" The surest {_MAX_ROWS} are listed." * (len(objects) > _MAX_ROWS)
    columns = ["object", "id", "score", "x", "y", "z", "size", "on"]
    table = Table(f"Where the objects are{name}", columns, rows, note)
    note = f"The best view of {len(images)} of the {len(objects)} objects, with each one's score."
    return [Gallery(f"The objects{name}", images, note, small=True), table] if images else [table]


def _thumbnails(
    tracks: Sequence[Track], captions: Sequence[str], reading: Reading
) -> list[tuple[bytes, str]]:
    views = [(track.recording, track.view) for track in tracks if track.view]
    places = {index: (recording, view.key) for index, (recording, view) in enumerate(views)}
    crops = {index: _crop(rgb, views[index][1]) for index, rgb in load_images(places, reading)}
    return [(crops[index], captions[index]) for index in sorted(crops)]


def _crop(rgb: np.ndarray, view: View) -> bytes:
    """A square around the box, which is outlined."""
    image = Image.fromarray(rgb)
    corners = np.reshape(view.box_xyxy, (2, 2)) * np.divide(image.size, view.size_wh or image.size)
    corners = corners.clip(0, image.size)
    side = max(_MARGIN * (corners[1] - corners[0]).max(), 16)
    origin = corners.mean(axis=0) - side / 2
    square = image.crop((*origin.round(), *(origin + side).round())).resize((_THUMBNAIL_SIDE,) * 2)
    outline = ((corners - origin) * _THUMBNAIL_SIDE / side).ravel().tolist()
    ImageDraw.Draw(square).rectangle(outline, outline=_OUTLINE, width=2)
    square.save(jpeg := io.BytesIO(), "JPEG", quality=82)
    return jpeg.getvalue()
