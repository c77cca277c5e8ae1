"""The front door for reading: frames from a result file or a bag, alone or with labels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ctx_perception.core.errors import InputError
from ctx_perception.core.frames import Frame, GroundTruth, LabelledSet
from ctx_perception.formats.class_names import Numbering
from ctx_perception.formats.coco_results import ResultFile, is_results
from ctx_perception.formats.extras import Extras, with_extras
from ctx_perception.formats.image_list import ImageList
from ctx_perception.formats.labels import Labels, read_labels, read_listing
from ctx_perception.formats.yolo_dataset import photos_under
from ctx_perception.formats.yolo_labels import YoloImages, photo_sizes


@dataclass(frozen=True)
class LabelledRecording(LabelledSet):
    """A labelled set whose `frames` lack their depth, which would fill the memory.

    Attributes:
        replay: Reads the recording again, and yields every frame with its depth, unlabelled ones
            too. The first frame with the `key` of one in `frames` is that frame.
    """

    replay: Callable[[], Iterator[Frame]]


def read_frames(
    path: Path | str,
    *,
    images: ImageList | Path | str | None = None,
    image_dir: Path | str | None = None,
    topic: str | None = None,
    refined: bool = False,
    numbered: Numbering = Numbering.NONE,
    size_wh: tuple[int, int] | None = None,
    extras: Extras | None = None,
) -> Iterator[Frame]:
    """Yield the frames of a COCO result file, a folder of YOLO predictions or a bag.

    Args:
        images: Sizes, streams and category names for a result file. Listed images without rows
            are yielded as empty frames.
        image_dir: Where the listed images are.
        topic: A bag's Detection2DArray topic; needed only if it has several.
        refined: From a bag with both `detections_raw` and `detections`, read the second.
        numbered: Whether a result file's category ids are class numbers, which then stay so.
        size_wh: The size of the image that the boxes lie in, where it is not the camera's.
        extras: Also read depth and second opinions. None leaves them unread.
    """
    path = Path(path)
    if not is_results(path):
        from ctx_perception.formats.bags.frames import bag_frames

        if extras:
            return bag_frames(path, topic, refined, size_wh, extras.for_bag(path))
        return bag_frames(path, topic, refined, size_wh)
    results = open_results(path, images, image_dir, numbered, size_wh)
    return (item.frame for item in (with_extras(results, extras) if extras else results))


def has_refined(path: Path | str) -> bool:
    """Whether it is a bag with both a `detections_raw` topic and the `detections` made from it."""
    if is_results(Path(path)):
        return False
    from ctx_perception.formats.bags.frames import refined_topics
    from ctx_perception.formats.bags.reader import Bag

    return bool(refined_topics(Bag(Path(path))))


def open_results(
    path: Path,
    images: ImageList | Path | str | None,
    image_dir: Path | str | None,
    numbered: Numbering = Numbering.NONE,
    size_wh: tuple[int, int] | None = None,
) -> ResultFile:
    if image_dir is not None and not Path(image_dir).is_dir():
        raise InputError(f"The image folder {image_dir} does not exist.")
    if isinstance(images, Path | str):
        images = read_listing(images, path)
    elif images is None and image_dir is not None and path.is_dir():
        folder = Path(image_dir)
        images = YoloImages(folder, photo_sizes(photos_under(folder), folder))
    return ResultFile(
        path, images, None if image_dir is None else Path(image_dir), numbered, size_wh
    )


def read_labelled(
    detections: Path | str,
    labels: Labels | Path | str,
    *,
    image_dir: Path | str | None = None,
    topic: str | None = None,
    numbered: Numbering = Numbering.NONE,
    extras: Extras | None = None,
) -> LabelledRecording:
    """Return the frames that have labels, with them. The others are left out."""
    if not isinstance(labels, Labels):
        folder = None if image_dir is None else Path(image_dir)
        labels = read_labels(labels, detections=Path(detections), image_dir=folder)
    frames: dict[int | str, Frame] = {}
    truths: list[GroundTruth] = []
    replay = partial(
        read_frames,
        detections,
        images=labels.images,
        image_dir=image_dir,
        topic=topic,
        numbered=numbered,
        extras=extras,
    )
    for frame in replay(extras=extras and replace(extras, decode_depth=False)):
        # A looped recording repeats its frames.
        if frame.key not in frames and (truth := labels.truth(frame)) is not None:
            frames[frame.key] = frame
            truths.append(truth)
    if not frames:
        raise InputError(
            f"{detections} and {labels.images.path} share no image. For a bag, label the "
            "images that `ctx-perception frames` exports, and keep their names."
        )
    return LabelledRecording(labels.classes, list(frames.values()), truths, replay)
