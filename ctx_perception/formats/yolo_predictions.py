"""The text files of Ultralytics' `save_txt=True save_conf=True`, as the rows of a result file."""

import logging
from pathlib import Path
from typing import Any

import msgspec

from ctx_perception.core.errors import InputError
from ctx_perception.formats import yolo_text
from ctx_perception.formats.image_list import Id, ImageList, plain_id
from ctx_perception.formats.output import storage_suffix
from ctx_perception.formats.yolo_labels import YoloImages

log = logging.getLogger(__name__)
_NO_SCORE = "it has no score. Predict with save_txt=True save_conf=True"


def is_yolo_predictions(path: Path) -> bool:
    """Whether it is a folder of text files, or a run's folder with `labels` in it, and no bag."""
    if not path.is_dir() or any(map(storage_suffix, path.iterdir())):
        return False
    return (path / "labels").is_dir() or any(path.glob("*.txt"))


def prediction_rows(path: Path, images: ImageList | None, size_wh: tuple[int, int] | None) -> bytes:
    """Return JSON rows whose category ids are class numbers. A bad line costs only itself.

    Args:
        size_wh: The size of the images that the list does not give one for.
    """
    dataset = images.dataset if isinstance(images, YoloImages) else None
    keypoint_values = dataset.keypoint_values if dataset else 0
    folder, files = yolo_text.labels_folder(path), yolo_text.text_files(path)
    rows, faults, lengths, unsized = [], [], [], []
    for file in files:
        name = file.relative_to(folder).as_posix()
        image = images and (images.by_name(name) or images.by_id(file.stem))
        if not (size := (image.size_wh if image else None) or size_wh):
            unsized.append(name)
            continue
        key = image.id if image else plain_id(name.removesuffix(".txt"))
        for line in yolo_text.read_lines(file):
            lengths.append(len(line.words))
            try:
                rows.append(_row(key, yolo_text.numbers(line.words), size, keypoint_values))
            except ValueError as error:
                faults.append(f"{line.place}: {error}.")
    if unsized:
        _report_unsized(path, unsized, len(files), images)
    if not keypoint_values:
        yolo_text.check_not_keypoints(lengths, path)
    if 2 * len(faults) > len(lengths):
        raise InputError(f"{len(faults)} of {len(lengths)} lines are unusable, such as {faults[0]}")
    if faults:
        log.warning(
            "Left out %d unusable of %d lines, such as %s", len(faults), len(lengths), faults[0]
        )
    return msgspec.json.encode(rows)


def _report_unsized(path: Path, names: list[str], total: int, images: ImageList | None) -> None:
    if images is None:
        raise InputError(
            f"The boxes in {path} are fractions of their images. Give the sizes: with --images "
            "data.yaml, with --image-dir, or with --image-width and --image-height."
        )
    message = f"{len(names)} of {total} files in {path}, such as {names[0]}, are of no image whose"
    if len(names) == total:
        raise InputError(f"{message} size {images.path} gives. Predict on its images.")
    log.warning("%s size %s gives, and are left out.", message, images.path)


def _row(key: Id, values: list[float], size_wh: tuple[int, int], keypoint_values: int) -> Any:
    """A line is the class, a box (and keypoints) or a polygon, the score, and perhaps a track."""
    first, *values = values
    is_pose = keypoint_values > 0 and 0 <= len(values) - keypoint_values - 4 <= 2
    if is_pose:
        del values[4 : 4 + keypoint_values]
    row: dict[str, Any] = {"image_id": key, "category_id": yolo_text.class_number(first)}
    if len(values) < 4:
        raise ValueError("it needs a class, x, y, width, height and a score")
    track = values.pop() if len(values) % 2 == 0 else None
    if len(values) < 5 or (track is not None and not (track.is_integer() and track >= 1)):
        raise ValueError(_NO_SCORE)
    if not 0 <= (score := values.pop()) <= 1:
        raise ValueError(
            _NO_SCORE if score.is_integer() else f"its score, {score:g}, is not 0 to 1"
        )
    left, top, right, bottom = yolo_text.box_xyxy(values, size_wh)
    row["bbox"] = [round(value, 4) for value in (left, top, right - left, bottom - top)]
    row["score"] = score
    return row if track is None else row | {"track_id": int(track)}
