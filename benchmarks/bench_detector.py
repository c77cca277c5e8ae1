"""The default detector, image in to boxes out, beside stock transformers."""

import itertools
from collections.abc import Callable

import cv2
import numpy as np
import torch
from skimage import data
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from benchmarks.timing import Row, side_by_side
from ctx_perception.detectors.huggingface import LONGEST_SIDE
from ctx_perception.detectors.loading import load_detector
from ctx_perception.detectors.settings import DEFAULT_DETECTOR, DetectorSettings
from ctx_perception.runtime.devices import torch_device, usable_cores
from ctx_perception.runtime.pretrained import from_pretrained


def stock_detector(device: str) -> Callable[[np.ndarray], object]:
    """The model card's code, at our input size."""
    size = {"shortest_edge": LONGEST_SIDE, "longest_edge": LONGEST_SIDE}
    processor = from_pretrained(AutoImageProcessor, DEFAULT_DETECTOR, size=size)
    model = from_pretrained(AutoModelForObjectDetection, DEFAULT_DETECTOR).to(device).eval()

    @torch.inference_mode()
    def detect(rgb: np.ndarray) -> object:
        output = model(**processor(rgb, return_tensors="pt").to(device))
        (found,) = processor.post_process_object_detection(output, 0.005, [rgb.shape[:2]])
        return {key: values.cpu() for key, values in found.items()}

    return detect


def compare(
    what: str, sizes_wh: list[tuple[int, int]], note: str = "", **settings: str | int
) -> Row:
    detector = load_detector(DetectorSettings(**settings))
    torch.set_num_threads(detector.settings.threads)
    cv2.setNumThreads(detector.settings.threads)
    stock = stock_detector(detector.device)
    photos = [cv2.resize(data.coffee(), size) for size in sizes_wh]
    mine, theirs = itertools.cycle(photos), itertools.cycle(photos)
    times = side_by_side(
        lambda: detector.detect(next(mine)), lambda: stock(next(theirs)), seconds=5, at_least=9
    )
    return Row(f"DETR, {what}", *times, "transformers", note=f"{detector.description}{note}")


def measure() -> list[Row]:
    vga, cores, target = [(640, 480)], min(8, usable_cores()), "; target 3x"
    folder = [(640, 400 + 7 * step) for step in range(30)]
    rows = [
        compare("640x480, one thread", vga, target, device="cpu", threads=1),
        compare(f"640x480, {cores} threads", vga, target, device="cpu", threads=cores),
        compare("a new size each frame, one thread", folder, target, device="cpu", threads=1),
        compare("640x480, one thread, fp32", vga, device="cpu", threads=1, precision="fp32"),
    ]
    if torch_device("auto") == "cpu":
        return [*rows, Row("DETR, 720p, GPU", None, note="needs a CUDA device")]
    what, target = f"720p, {torch.cuda.get_device_name()}", "; target 4x, under 4 ms on an H100"
    return [*rows, compare(what, [(1280, 720)], target, device="cuda", threads=cores)]
