"""Reading COCO result files: a row a box, with further hypotheses in `alternatives`."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np

from ctx_perception.core.detections import Detections
from ctx_perception.core.errors import InputError
from ctx_perception.core.frames import Frame
from ctx_perception.core.labels import COCO_NAME_BY_ID
from ctx_perception.formats.category_ids import ClassNames, ClassNumbers, category_names
from ctx_perception.formats.class_names import Numbering
from ctx_perception.formats.image_list import (
    Id,
    ImageList,
    ListedImage,
    find_image,
    image_loader,
    plain_id,
)
from ctx_perception.formats.result_writer import RowMaker
from ctx_perception.formats.text import JsonFile, is_json
from ctx_perception.formats.yolo_labels import YoloImages
from ctx_perception.formats.yolo_predictions import is_yolo_predictions, prediction_rows
from ctx_perception.formats.yolo_text import text_files

log = logging.getLogger(__name__)
_KIND = "a COCO result file (a list of rows with image_id, category_id, bbox and score)"


class _Row(msgspec.Struct, gc=False):
    image_id: Id
    category_id: Id
    bbox: tuple[float, float, float, float]
    score: float
    alternatives: tuple[tuple[Id, float], ...] | None = None
    # Marks a row written without an image list: it is matched by name and has COCO's own ids.
    image_file: str | None = None
    file_name: str | None = None  # from Ultralytics, whose image ids are made from the names
    track_id: Id | None = None

    @property
    def track(self) -> str:
        return "" if self.track_id in (None, -1) else str(self.track_id)


class _ImageOfRow(msgspec.Struct, gc=False):
    image_id: Id | None = None
    image_file: str | None = None
    file_name: str | None = None


@dataclass(frozen=True)
class ResultFrame:
    """A frame with the position in the file of each of its boxes."""

    frame: Frame
    rows: list[int]


def is_results(path: Path) -> bool:
    """Whether detections are a result file or a folder of YOLO predictions, and not a bag."""
    return is_json(path) or is_yolo_predictions(path)


def image_names(path: Path) -> set[str] | None:
    """The names, without suffixes, of the images that have boxes. None for a bag."""
    if is_yolo_predictions(path):
        return {file.stem for file in text_files(path)}
    if not is_json(path):
        return None
    rows = JsonFile(path).parse(list[_ImageOfRow], _KIND)
    names = {(row.image_file or row.file_name, row.image_id) for row in rows}
    return {Path(name).stem if name else str(key) for name, key in names}


class ResultFile:
    """The rows of a result file, grouped into frames. An unusable row costs only itself.

    A folder of YOLO predictions is read as such rows.

    Args:
        numbered: Whether the category ids are the detector's class numbers, which stay numbers.
        size_wh: The size of the image that the boxes lie in, where it is not the listed one.
    """

    def __init__(
        self,
        path: Path,
        images: ImageList | None = None,
        image_dir: Path | None = None,
        numbered: Numbering = Numbering.NONE,
        size_wh: tuple[int, int] | None = None,
    ) -> None:
        self.path, self.images, self._image_dir = path, images, image_dir
        content = prediction_rows(path, images, size_wh) if path.is_dir() else None
        self._file, self._size_wh = JsonFile(path, content), size_wh
        self._faults: dict[int, str] = {}  # by row
        self._rows = self._read_rows()
        self._written_by_us = any(row.image_file for row in islice(self._rows.values(), 1))
        self._own_ids = images is None or self._written_by_us
        self._names = self._category_names(numbered)
        self._listed: dict[Id, list[int]] = {}
        self._unlisted: dict[Id, list[int]] = {}
        self._group_rows()

    def __len__(self) -> int:
        return len(self._unlisted) + (len(self.images.images) if self.images else 0)

    def __iter__(self) -> Iterator[ResultFrame]:
        """Every listed image in stream order, empty ones too, then the images not listed."""
        if images := self.images:
            for image in images.images:
                detections, rows = self._detections(self._listed.get(image.id, []))
                frame = images.frame(image, detections, self._image_dir)
                yield ResultFrame(replace(frame, size_wh=self._size_wh or frame.size_wh), rows)
        for key, positions in self._unlisted.items():
            first, (detections, rows) = self._rows[positions[0]], self._detections(positions)
            file = find_image(self._image_dir, first.image_file or first.file_name or "")
            yield ResultFrame(
                Frame(key, detections, self._size_wh, load_image=image_loader(file)), rows
            )
        self._report_faults()

    def row_maker(self, class_name: Callable[[str], str] = str) -> RowMaker:
        """Makes further rows with this file's category ids."""
        if isinstance(self._names, ClassNumbers):
            return RowMaker(class_name=class_name, first_id=self._names.first_id)
        return RowMaker(None if self._own_ids else self._names)

    @property
    def image_ids(self) -> set[Id]:
        """The key of every frame."""
        listed = self.images.images if self.images else []
        return {*self._unlisted, *(image.id for image in listed)}

    @property
    def unlisted_count(self) -> int:
        """How many images have rows but are not in the list."""
        return len(self._unlisted)

    @property
    def unusable_count(self) -> int:
        """How many rows were left out, once all frames have been read."""
        return len(self._faults)

    def rewritten(
        self,
        row: int,
        hypotheses: list[tuple[str, float]],
        track: str,
        maker: RowMaker,
        more_fields: Mapping[str, object],
    ) -> bytes:
        """Return a row with new labels and scores, best first; its other fields stay."""
        known = self._rows[row]
        ids = [known.category_id, *(category for category, _ in known.alternatives or ())]
        own = {self._names[category]: category for category in reversed(ids)}
        first, *others = [
            (own[label] if label in own else maker.category(label), score)
            for label, score in hypotheses
        ]
        fields = msgspec.json.decode(self.verbatim[row])
        fields["category_id"], fields["score"] = first
        if others or "alternatives" in fields:
            fields["alternatives"] = others
        if track and not known.track:
            fields["track_id"] = plain_id(track)
        return msgspec.json.encode({**fields, **more_fields})

    @cached_property
    def verbatim(self) -> list[msgspec.Raw]:
        """Each row as the file spells it."""
        return self._file.parse(list[msgspec.Raw], _KIND)

    def _category_names(self, numbered: Numbering) -> ClassNumbers | ClassNames:
        images = self.images
        if self._written_by_us:
            return ClassNames(COCO_NAME_BY_ID.items())
        if self.path.is_dir():
            is_named = isinstance(images, YoloImages) and images.is_named
            if images and is_named and numbered is Numbering.NONE:
                return ClassNames(images.names)
            return ClassNumbers()
        ids = {row.category_id for row in self._rows.values()}
        has_file_names = any(row.file_name for row in islice(self._rows.values(), 1))
        return category_names(self.path, ids, has_file_names, images, numbered)

    def _read_rows(self) -> dict[int, _Row]:
        """Return the well-formed rows by their positions."""
        with suppress(InputError):
            return dict(enumerate(self._file.parse(list[_Row], _KIND)))
        rows, decoder = {}, msgspec.json.Decoder(_Row, strict=False)
        for position, text in enumerate(self.verbatim):
            try:
                rows[position] = decoder.decode(text)
            except (msgspec.DecodeError, RecursionError) as error:
                self._faults[position] = f"row {position + 1}: {error}."
        if 2 * len(self._faults) > len(self.verbatim):
            raise InputError(f"{self.path} is not {_KIND}: {next(iter(self._faults.values()))}")
        return rows

    def _report_faults(self) -> None:
        """A few bad rows are accidents. Where most are bad, the whole file is misread."""
        if not self._faults:
            return
        count, total, first = len(self._faults), len(self.verbatim), min(self._faults)
        if 2 * count > total:
            raise InputError(
                f"{self.path}: {count} of {total} rows are unusable, such as {self._faults[first]}"
            )
        log.warning(
            "%s: left out %d unusable of %d rows, such as %s",
            *(self.path, count, total, self._faults[first]),
        )

    def _group_rows(self) -> None:
        groups: dict[tuple[Id, str], list[int]] = {}
        for position, row in self._rows.items():
            name = row.image_file or row.file_name or ""
            groups.setdefault((row.image_id, name), []).append(position)
        by_name = self._names_decide([pair for pair in groups if pair[1]])
        names_of_id = Counter(plain_id(image_id) for image_id, name in groups if name)
        for (image_id, name), rows in groups.items():
            image, key = None, plain_id(image_id)
            if name and (by_name or names_of_id[key] > 1):
                key = name  # its id is not the list's, and must not be taken for one
            if images := self.images:
                image = self._named(image_id, name) if name and by_name else images.find(image_id)
            if image:
                self._listed.setdefault(image.id, []).extend(rows)
            else:
                self._unlisted.setdefault(key, []).extend(rows)
        if self.images and groups and not self._listed:
            listed = ", ".join(str(image.id) for image in self.images.images[:3]) or "none"
            raise InputError(
                f"{self.path} and {self.images.path} share no image: the first has the ids "
                f"{', '.join(str(key) for key, _ in islice(groups, 3))} and the second {listed}. "
                "Give the file that the detections were made from."
            )

    def _names_decide(self, named: list[tuple[Id, str]]) -> bool:
        """Whether rows find their images by file name. Failing that, they go by id."""
        images = self.images
        if not (named and images and any(image.file_name for image in images.images[:1])):
            return False
        if self._written_by_us or any(self._named(*pair) for pair in named):
            return True
        log.warning(
            "No `file_name` of %s, such as %r, is in %s, so rows go by `image_id`. Check that "
            "both files number their images alike.",
            *(self.path, named[0][1], images.path),
        )
        return False

    def _named(self, image_id: Id, name: str) -> ListedImage | None:
        assert self.images
        if self._written_by_us:
            return self.images.find(name)
        return self.images.by_id_and_name(image_id, name)

    def _detections(self, positions: list[int]) -> tuple[Detections, list[int]]:
        """Return the usable boxes at these positions, and their own positions."""
        rows, names = [self._rows[position] for position in positions], self._names
        boxes = np.array([row.bbox for row in rows], np.float64).reshape(-1, 4)
        with np.errstate(over="ignore", invalid="ignore"):
            boxes[:, 2:] += boxes[:, :2]
        labels = [[names[row.category_id]] for row in rows]
        scores = [[row.score] for row in rows]
        for row, its_labels, its_scores in zip(rows, labels, scores, strict=True):
            for category_id, score in row.alternatives or ():
                its_labels.append(names[category_id])
                its_scores.append(score)
        try:
            detections, kept = Detections.usable(boxes, labels, scores, [row.track for row in rows])
        except InputError as error:
            raise InputError(f"{self.path}, image {rows[0].image_id}: {error}") from error
        if not detections.left_out:
            return detections, positions
        for position, fault in zip(np.delete(positions, kept), detections.left_out, strict=True):
            self._faults[position] = f"row {position + 1}, of image {rows[0].image_id}: {fault}"
        return detections, [positions[row] for row in kept]
