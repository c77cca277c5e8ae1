"""`precision: int8`: a detector's network, quantised once and kept in the cache."""

import logging
import platform
from collections.abc import Callable, Iterable, Iterator
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ctx_perception.core.errors import ModelError
from ctx_perception.detectors.settings import DetectorSettings
from ctx_perception.runtime import cache
from ctx_perception.runtime.engines import X86, Engine, open_engine
from ctx_perception.runtime.packages import require

log = logging.getLogger(__name__)

INT8_VERSION = 1  # raise it when what the quantiser writes changes
_PHOTOS = (
    *("astronaut.png", "camera.png", "chelsea.png"),
    *("coffee.png", "motorcycle_left.png", "rocket.jpg"),
)
_CROPS = 3  # of each


class Calibration(NamedTuple):
    """RGB images that show how large a network's activations get, and where they are from."""

    images: Iterable[np.ndarray]
    origin: str


def open_int8(
    model: Path,
    threads: int,
    to_batch: Callable[[np.ndarray], np.ndarray],
    calibration: Calibration | None,
) -> Engine:
    """Open the quantised form of an ONNX file, making it if it is missing or images are given."""
    if platform.machine() not in X86:
        raise ModelError("precision: int8 is for x86 processors only. Set precision to auto.")
    require("precision: int8", "openvino", extra="int8")
    folder = cache.cache_dir() / f"int8-{INT8_VERSION}-{cache.model_digest(model)}"
    if calibration or not cache.is_intact(folder):
        require("precision: int8", "nncf", *([] if calibration else ["skimage"]), extra="int8")
        if not calibration and folder.is_dir():
            log.warning("The int8 network in %s is damaged, and its calibration is lost.", folder)
        images, origin = calibration or Calibration(_sample_photos(), "scikit-image's photos")
        log.info("Calibrating int8 on %s. This takes up to a minute, and is kept.", origin)
        with cache.new_entry(folder, replace=bool(calibration)) as draft:
            for index, rgb in enumerate(images):
                np.save(draft / f"{index}.npy", to_batch(rgb))
            cache.fill_in_process("ctx_perception.runtime.quantiser", str(model), draft)
            (draft / "origin.txt").write_text(origin, encoding="utf-8", errors="replace")
    engine = open_engine(folder / "int8.xml", "cpu", "int8", threads)
    engine.description += f", calibrated on {(folder / 'origin.txt').read_text(encoding='utf-8')}"
    return engine


def refuse_int8(settings: DetectorSettings, device: str) -> None:
    """For the back ends that run in PyTorch."""
    if settings.precision == "int8" and device == "cpu":
        raise ModelError(
            f"{settings.detector} runs in PyTorch, and precision: int8 is only for DETR and .onnx "
            "files. Set precision to auto."
        )


def _sample_photos() -> Iterator[np.ndarray]:
    """Yield each photo, and parts of it that show its objects at other sizes and places."""
    from ctx_perception.formats.images import read_image

    random = np.random.default_rng(0)
    for name in _PHOTOS:
        yield (rgb := read_image(str(files("skimage") / "data" / name)))
        for _ in range(_CROPS):
            width = int(min(rgb.shape[1], rgb.shape[0] * 4 / 3) * random.uniform(0.5, 1))
            height = width * 3 // 4
            x, y = (
                random.integers(room + 1) for room in np.subtract(rgb.shape[1::-1], (width, height))
            )
            yield rgb[y : y + height, x : x + width][:, :: random.choice((1, -1))].copy()
