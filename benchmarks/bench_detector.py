"""Detectors, image in to boxes out, beside stock transformers and Ultralytics.

The YOLO rows need the `ultralytics` package, and CTX_BENCH_YOLO set to the file that
`yolo export model=yolo11n.pt format=onnx dynamic=True` writes.
"""

import itertools
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from unittest.mock import patch

import cv2
import numpy as np
from skimage import data

from benchmarks.timing import Row, median_ms, side_by_side
from ctx_perception.detectors.hub_sizing import LONGEST_SIDE
from ctx_perception.detectors.loading import load_detector
from ctx_perception.detectors.settings import DEFAULT_DETECTOR, DetectorSettings
from ctx_perception.runtime.devices import torch_device, usable_cores
from ctx_perception.runtime.packages import installed
from ctx_perception.runtime.sessions import import_onnxruntime

Detect = Callable[[np.ndarray], object]
VGA = [(640, 480)]
# These hold OpenVINO's and torch's kernels to an older CPU's. ONNX Runtime has no such switch.
CPUS = {
    "this CPU": {},
    "no bfloat16": {"ONEDNN_MAX_CPU_ISA": "AVX512_CORE_VNNI"},
    "AVX2": {
        "ONEDNN_MAX_CPU_ISA": "AVX2",
        "ATEN_CPU_CAPABILITY": "avx2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    },
}


def stock_detr(device: str) -> Detect:
    """The model card's code, at our input size."""
    import torch
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    from ctx_perception.runtime.pretrained import from_pretrained

    size = {"shortest_edge": LONGEST_SIDE, "longest_edge": LONGEST_SIDE}
    processor = from_pretrained(AutoImageProcessor, DEFAULT_DETECTOR, size=size)
    model = from_pretrained(AutoModelForObjectDetection, DEFAULT_DETECTOR).to(device).eval()

    @torch.inference_mode()
    def detect(rgb: np.ndarray) -> object:
        output = model(**processor(rgb, return_tensors="pt").to(device))
        (found,) = processor.post_process_object_detection(output, 0.005, [rgb.shape[:2]])
        return {key: values.cpu() for key, values in found.items()}

    return detect


def stock_yolos(path: str, threads: int) -> dict[str, Detect]:
    """`predict` with its defaults, on the export and on the same weights in PyTorch."""
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
    import onnx
    import torch
    from ultralytics import YOLO

    in_torch, in_onnx = YOLO("yolo11n.yaml"), YOLO(path, task="detect")
    weights = {
        item.name: onnx.numpy_helper.to_array(item) for item in onnx.load(path).graph.initializer
    }
    network = in_torch.model.eval().fuse(verbose=False)
    network.load_state_dict({name: torch.tensor(weights[name]) for name in network.state_dict()})

    onnxruntime = import_onnxruntime()
    options, session = onnxruntime.SessionOptions(), onnxruntime.InferenceSession
    options.intra_op_num_threads = threads
    with patch.object(
        onnxruntime, "InferenceSession", lambda file, *_, **__: session(file, options)
    ):
        for model in (in_torch, in_onnx):  # the first call opens the session and resets threads
            model.predict(data.coffee(), device="cpu")
    return {"Ultralytics, PyTorch": in_torch.predict, "Ultralytics, ONNX": in_onnx.predict}


def compare(
    what: str,
    sizes_wh: list[tuple[int, int]],
    stock: dict[str, Detect],
    precisions: tuple[str, ...],
    **settings: str | int,
) -> list[Row]:
    """Time each precision beside the stock paths, and compare it with the fastest."""
    import torch

    ours = [load_detector(DetectorSettings(precision=name, **settings)) for name in precisions]
    torch.set_num_threads(ours[0].settings.threads)
    cv2.setNumThreads(ours[0].settings.threads)
    photos = [cv2.resize(data.coffee(), size) for size in sizes_wh]
    jobs = [
        partial(lambda detect, frames: detect(next(frames)), detect, itertools.cycle(photos))
        for detect in (*(detector.detect for detector in ours), *stock.values())
    ]
    if ours[0].settings.threads == 1:
        times = side_by_side(*jobs, seconds=4, at_least=9)
    else:  # in turns, one library's idle threads would spin on the next one's cores
        times = [median_ms(job, seconds=2, at_least=9) for job in jobs]
    (baseline, against), *slower = sorted(zip(times[len(ours) :], stock, strict=True))
    others = "".join(f"; {name} takes {time:.0f} ms" for time, name in slower)
    return [
        Row(what, time, baseline, against, note=detector.description.split(", calib")[0] + others)
        for detector, time in zip(ours, times, strict=False)
    ]


def on_cpu(cpu: str) -> list[Row]:
    if CPUS[cpu]:  # OpenVINO would still offer bfloat16, and then emulate it
        patch("ctx_perception.runtime.engines.cpu_has_bf16", return_value=False).start()
    detr, yolo = {"transformers": stock_detr("cpu")}, os.environ.get("CTX_BENCH_YOLO")
    run = partial(compare, precisions=("auto", "int8"), device="cpu")
    rows = []
    for threads in [1] if CPUS[cpu] else sorted({1, min(8, usable_cores())}):
        what = f"640x480, {cpu}, threads: {threads}"
        rows += run(f"DETR, {what}", VGA, detr, threads=threads)
        if yolo and installed("ultralytics"):
            stock = stock_yolos(yolo, threads)
            rows += run(f"YOLO11n, {what}", VGA, stock, detector=yolo, threads=threads)
        else:
            rows.append(Row(f"YOLO11n, {what}", None, note="needs ultralytics and CTX_BENCH_YOLO"))
    if not CPUS[cpu]:
        sizes_wh = [(640, 400 + 7 * step) for step in range(30)]
        rows += run("DETR, a new size each frame, threads: 1", sizes_wh, detr, threads=1)
    return rows


def on_gpu() -> list[Row]:
    if torch_device("auto") == "cpu":
        return [Row("DETR, 720p, GPU", None, note="needs a CUDA device")]
    import torch

    what, stock = (
        f"DETR, 720p, {torch.cuda.get_device_name()}",
        {"transformers": stock_detr("cuda")},
    )
    return compare(what, [(1280, 720)], stock, ("auto",), device="cuda", threads=usable_cores())


def measure() -> list[Row]:
    rows = []
    for cpu, variables in CPUS.items():  # the libraries read them once, as they load
        spawn = multiprocessing.get_context("spawn")
        with patch.dict(os.environ, variables), ProcessPoolExecutor(1, spawn) as pool:
            rows += pool.submit(on_cpu, cpu).result()
    return rows + on_gpu()
