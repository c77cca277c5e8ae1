"""Writing COCO result files."""

import gzip
import json
import logging
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

import msgspec

from ctx_perception.core import limits
from ctx_perception.core.boxes_3d import Boxes3D
from ctx_perception.core.detections import Detections
from ctx_perception.core.errors import InputError
from ctx_perception.core.labels import COCO_NAME_BY_ID, canonical
from ctx_perception.formats.image_list import Id, plain_id
from ctx_perception.formats.output import atomic_output
from ctx_perception.formats.text import is_json, printable

log = logging.getLogger(__name__)
_SCORE_DECIMALS = 7
_METRE_DECIMALS = 4


class RowMaker:
    """Makes result rows from detections, with the category ids of a list or else COCO's own.

    Without a list, a class that COCO lacks is written by name. With one, it is left out.

    Attributes:
        count: The rows made so far.
    """

    def __init__(
        self,
        names: Mapping[Id, str] | None = None,
        class_name: Callable[[str], str] = str,
        first_id: int | None = None,
    ) -> None:
        """`class_name` says what a class number stands for. With `first_id`, the category id of
        class 0, numbers stay numbers.
        """
        self._class_name, self._first_id = class_name, first_id
        self.count = 0
        self._listed = names is not None
        known = COCO_NAME_BY_ID if names is None else names
        self._ids: dict[str, Id] = {canonical(name): key for key, name in known.items()}
        self._left_out: Counter[str] = Counter()

    def rows(
        self,
        image_id: Id,
        detections: Detections,
        file_name: str = "",
        own_fields: Sequence[Mapping[str, object]] | None = None,
        **fields: object,
    ) -> Iterator[bytes]:
        """Yield a row a box. `fields` go into every row, and `own_fields` has an entry a box."""
        if file_name and not self._listed:
            fields["image_file"] = file_name
        boxes = detections.boxes_xyxy.copy()
        boxes[:, 2:] -= boxes[:, :2]
        for bbox, labels, scores, track, own in zip(
            boxes.round(4).tolist(),
            detections.labels.tolist(),
            detections.scores.round(_SCORE_DECIMALS).tolist(),
            detections.ids.tolist(),
            own_fields or [{}] * len(detections),
            strict=True,
        ):
            pairs = [(self._id(a), b) for a, b in zip(labels, scores, strict=True) if a is not None]
            (category_id, score), *others = pairs
            if category_id is None:
                self._left_out[labels[0]] += 1
                continue
            row = {"image_id": image_id, "category_id": category_id, "bbox": bbox, "score": score}
            row["alternatives"] = [pair for pair in others if pair[0] is not None]
            if track:
                row["track_id"] = plain_id(printable(track))
            self.count += 1
            yield msgspec.json.encode({**row, **fields, **own})

    def report(self) -> None:
        if self._left_out:
            log.warning(
                "Left out %d boxes whose classes are not among the list's categories (%s).",
                self._left_out.total(),
                ", ".join(name for name, _ in self._left_out.most_common(5)),
            )

    def category(self, label: str) -> Id:
        """The category id of a class, or else its name, which a result file may also hold."""
        known = self._id(label)
        if known is None:  # a category that the list does not name was read as "category 7"
            return plain_id(printable(label).removeprefix("category "))
        return known

    @cached_property
    def _numbers(self) -> dict[str, int]:
        """The detector's number for each class name. A second opinion gives names."""
        numbers = reversed(range(limits.MAX_CLASSES))
        return {canonical(self._class_name(str(number))): number for number in numbers}

    def _id(self, label: str) -> Id | None:
        if self._first_id is not None:
            key = plain_id(label)
            key = key if isinstance(key, int) else self._numbers.get(canonical(key), key)
            return key + self._first_id if isinstance(key, int) else key
        label = self._class_name(label)
        if (known := self._ids.get(canonical(label))) is not None or self._listed:
            return known
        # A bag's class "16" is not known to be COCO's 16, and a raw byte is not JSON.
        return f"class {label}" if label.isdigit() else printable(label)


def position_fields(boxes: Boxes3D | None, count: int) -> list[dict[str, object]]:
    """For each of `count` published boxes, the fields of its row that say where it is."""
    fields: list[dict[str, object]] = [{} for _ in range(count)]
    if boxes:
        centres, sizes = (a.round(_METRE_DECIMALS).tolist() for a in (boxes.centres, boxes.sizes))
        for row, centre, size in zip(boxes.rows.tolist(), centres, sizes, strict=True):
            fields[row] = {"position_xyz": centre, "size_xyz": size}
    return fields


def write_results(path: Path, rows: Iterable[bytes | msgspec.Raw]) -> None:
    """Write encoded rows as they come, one a line."""
    zipped = path.suffix.lower() == ".gz"
    if holds_labels(path):
        raise InputError(f"{path} holds labels or other data, not results. Choose another name.")
    with (
        atomic_output(path) as draft,
        gzip.GzipFile(draft, "wb", compresslevel=3, mtime=0)
        if zipped
        else draft.open("wb") as file,
    ):
        remaining, separator = iter(rows), b"\n"
        file.write(b"[")
        while batch := list(islice(remaining, 4096)):
            file.write(separator + b",\n".join(batch))
            separator = b",\n"
        file.write(b"\n]\n")


def holds_labels(path: Path) -> bool:
    """Results are a JSON list, and labels an object."""
    if not (is_json(path) and path.is_file()):
        return False
    zipped = path.suffix.lower() == ".gz"
    with (
        suppress(OSError, EOFError, zlib.error),
        (gzip.open if zipped else open)(path, "rb") as file,
    ):
        start = file.read(256)
        return start.decode(json.detect_encoding(start), "ignore").lstrip().startswith("{")
    return False
