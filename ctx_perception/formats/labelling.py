"""A bag's images and a draft of their labels, for CVAT or Label Studio."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec

from ctx_perception.core.detections import Detections
from ctx_perception.core.errors import InputError
from ctx_perception.core.frames import Frame
from ctx_perception.core.geometry import clipped
from ctx_perception.formats.bags.frames import DetectionStream, choose_detections_topic
from ctx_perception.formats.bags.images import choose_image_topic, image_frames
from ctx_perception.formats.bags.messages import COMPRESSED_IMAGE, DETECTION_TYPES, IMAGE
from ctx_perception.formats.bags.reader import Bag
from ctx_perception.formats.footage import encode_jpeg
from ctx_perception.formats.frame_names import parse_frame_name
from ctx_perception.formats.output import atomic_output
from ctx_perception.formats.text import printable

log = logging.getLogger(__name__)
_DRAFT_DESCRIPTION = "The detector's own boxes, as a draft for labelling"
_JITTER_NS = 5 * 10**6  # a 1 Hz camera exported every second must not lose every other frame


def frames_to_label(
    bag: Bag, topic: str | None, image_topic: str | None
) -> tuple[Iterator[Frame], int]:
    """Return the frames with their raw detections, if the bag has any, and how many there are."""
    image_names = {found.name.strip("/") for found in bag.topics(IMAGE, COMPRESSED_IMAGE)}
    if topic and (topic.strip("/") in image_names or not bag.topics(*DETECTION_TYPES)):
        topic, image_topic = None, topic
    if bag.topics(*DETECTION_TYPES) and image_names:
        chosen = choose_detections_topic(bag, topic)
        stream = DetectionStream(bag, chosen, image_topic)
        items = stream.frames(bag.messages(stream.topics))
        return (item.frame for item in items), bag.counts[chosen]
    chosen = choose_image_topic(bag, image_topic)
    images = image_frames(bag, chosen, bag.messages([chosen]), decode=False)
    return (frame for frame, _ in images), bag.counts[chosen]


def spaced(frames: Iterable[Frame], seconds: float) -> Iterator[Frame]:
    """Yield frames that have an image, so many seconds apart for each camera."""
    last: dict[str, int] = {}
    for frame in frames:
        if frame.load_image and (name := parse_frame_name(frame.key)):
            before = last.get(frame.camera)
            if before is None or abs(name.stamp_ns - before) >= seconds * 1e9 - _JITTER_NS:
                last[frame.camera] = name.stamp_ns
                yield frame


class _Image(msgspec.Struct):
    id: int
    file_name: str
    width: int
    height: int


class _Annotation(msgspec.Struct):
    id: int
    image_id: int
    category_id: int
    bbox: list[float]
    area: float
    iscrowd: int = 0
    segmentation: tuple[()] = ()


class _Draft:
    """A COCO label file, with every field that CVAT's importer insists on."""

    def __init__(self, min_score: float, class_name: Callable[[str], str]) -> None:
        self._min_score, self._class_name = min_score, class_name
        self.images: list[_Image] = []
        self.annotations: list[_Annotation] = []
        self._ids: dict[str, int] = {}

    def add(self, file_name: str, width: int, height: int, detections: Detections) -> None:
        self.images.append(image := _Image(len(self.images) + 1, file_name, width, height))
        sure = detections[detections.best_scores >= self._min_score]
        boxes = clipped(sure.boxes_xyxy, (width, height))
        boxes[:, 2:] -= boxes[:, :2]
        for bbox, label in zip(boxes.round(2).tolist(), sure.best_labels, strict=True):
            if area := round(bbox[2] * bbox[3], 2):
                name, number = printable(self._class_name(label)), len(self.annotations) + 1
                category = self._ids.setdefault(name, len(self._ids) + 1)
                self.annotations.append(_Annotation(number, image.id, category, bbox, area))

    def write_coco(self, folder: Path) -> None:
        coco = {
            "info": {"description": _DRAFT_DESCRIPTION},
            "licenses": [],
            "images": self.images,
            "annotations": self.annotations,
            "categories": [{"id": key, "name": name} for name, key in self._ids.items()],
        }
        cvat_labels = [{"name": name, "type": "any", "attributes": []} for name in self._ids]
        for name, content in (("draft.json", coco), ("cvat_labels.json", cvat_labels)):
            with (folder / name).open("w", encoding="ascii") as file:
                json.dump(content, file, indent=1, default=msgspec.structs.asdict)

    def write_yolo(self, folder: Path) -> None:
        lines: list[list[str]] = [[] for _ in self.images]
        for item in self.annotations:
            image, (x, y, w, h) = self.images[item.image_id - 1], item.bbox
            sides = [image.width, image.height] * 2
            box = (f"{a / b:.6f}" for a, b in zip((x + w / 2, y + h / 2, w, h), sides, strict=True))
            lines[item.image_id - 1].append(f"{item.category_id - 1} {' '.join(box)}\n")
        (folder / "labels").mkdir()
        for image, own in zip(self.images, lines, strict=True):
            (folder / "labels" / image.file_name).with_suffix(".txt").write_text("".join(own))
        names = list(self._ids) or ["object"]
        listed = json.dumps(names, ensure_ascii=False)  # JSON's values are YAML's too
        text = f"train: images\nval: images\nnames: {listed}\n"
        (folder / "data.yaml").write_text(text, "utf-8")
        (folder / "classes.txt").write_text("".join(f"{name}\n" for name in names), "utf-8")


def export(
    frames: Iterable[Frame],
    folder: Path,
    min_score: float,
    class_name: Callable[[str], str],
    yolo: bool,
) -> tuple[int, int]:
    """Write images/ and a COCO or YOLO draft. Returns the counts of images and boxes."""
    draft = _Draft(min_score, class_name)
    with atomic_output(folder) as partial:
        (partial / "images").mkdir(parents=True)
        for frame in frames:
            file = partial / "images" / f"{frame.key}.jpg"
            if frame.load_image is None or file.exists():  # a looped recording repeats its frames
                continue
            try:
                rgb = frame.load_image()
            except InputError as error:
                log.warning("Skipped %s: %s", frame.key, error)
                continue
            file.write_bytes(encode_jpeg(rgb))
            draft.add(file.name, rgb.shape[1], rgb.shape[0], frame.detections)
        if not draft.images:
            raise InputError(
                "The bag has no usable image with the stamp of its detections. Check that the "
                "detector copies its image's header, or make new detections with `detect`."
            )
        (draft.write_yolo if yolo else draft.write_coco)(partial)
    return len(draft.images), len(draft.annotations)
