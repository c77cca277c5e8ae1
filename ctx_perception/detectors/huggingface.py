"""Hugging Face detectors. DETR is exported once for the CPU, and replayed as a graph on a GPU."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from ctx_perception.detectors.base import Detector, RawDetections, corners, threads_for
from ctx_perception.detectors.hub_sizing import ExportInfo
from ctx_perception.detectors.int8 import Calibration, open_int8, refuse_int8
from ctx_perception.detectors.settings import DetectorSettings
from ctx_perception.runtime.cache import export_dir, exported, is_exported
from ctx_perception.runtime.devices import torch_device
from ctx_perception.runtime.engines import open_engine
from ctx_perception.runtime.packages import require
from ctx_perception.runtime.resizing import resize

_VARIANT = "detector"


class HuggingFaceDetector(Detector):
    """`run` gives the rows of `hub_networks.TopClasses` for an image of any size."""

    def __init__(
        self,
        settings: DetectorSettings,
        classes: Sequence[str],
        device: str,
        description: str,
        run: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        super().__init__(settings, classes, device, description)
        self._run = run

    def _infer(self, rgb: np.ndarray) -> RawDetections:
        rows = self._run(rgb)
        height, width = rgb.shape[:2]
        return RawDetections(
            corners(rows) * (width, height, width, height), *np.hsplit(rows[:, 4:], 2)
        )


def load(settings: DetectorSettings, calibration: Calibration | None = None) -> Detector:
    device = torch_device(settings.device)
    if device == "cpu":
        exporter = "ctx_perception.detectors.hub_networks"
        folder = exported(exporter, settings.detector, _VARIANT)
        if (folder / "body.onnx").exists():
            return on_cpu_engine(settings, folder, calibration)
    return in_torch(settings, device)


def load_offline(settings: DetectorSettings) -> Detector | None:
    """Load the detector from what is on disk; None if that would take a download or an export."""
    device = torch_device(settings.device)
    if device == "cpu":
        if not is_exported(settings.detector, _VARIANT):
            return None
        if ((folder := export_dir(settings.detector, _VARIANT)) / "body.onnx").exists():
            return on_cpu_engine(settings, folder)
    weights = _weights_folder(settings.detector)
    return in_torch(replace(settings, detector=str(weights)), device) if weights else None


def _weights_folder(name: str) -> Path | None:
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    require(name, "huggingface_hub")
    from huggingface_hub import try_to_load_from_cache

    for file in ("model.safetensors", "pytorch_model.bin"):
        if isinstance(path := try_to_load_from_cache(name, file), str):
            return Path(path).parent
    return None


def on_cpu_engine(
    settings: DetectorSettings, folder: Path, calibration: Calibration | None = None
) -> Detector:
    about = msgspec.json.decode((folder / "about.json").read_bytes(), type=ExportInfo)

    def batch(rgb: np.ndarray) -> np.ndarray:
        size_wh, _ = about.sizing.sizes(rgb.shape, settings.input_size)
        return resize(rgb, size_wh)[None]

    if settings.precision == "int8":
        body = open_int8(folder / "body.onnx", threads_for(settings), batch, calibration)
    else:
        body = open_engine(folder / "body.onnx", "cpu", settings.precision, threads_for(settings))
    head = open_engine(folder / "head.onnx", "cpu", "fp32")

    def run(rgb: np.ndarray) -> np.ndarray:
        return head.run(body.run(batch(rgb))[0])[0]

    return HuggingFaceDetector(settings, about.classes, "cpu", body.description, run)


def in_torch(settings: DetectorSettings, device: str, half: bool | None = None) -> Detector:
    """The GPU path, and the path of models that are not exported.

    Args:
        half: Whether to compute in 16 bits. None does so on a GPU, unless the settings say fp32.
    """
    refuse_int8(settings, device)
    require(settings.detector, "torch", "transformers")
    import torch

    from ctx_perception.detectors import hub_networks, torch_runner

    on_gpu = device != "cpu"
    half = on_gpu and settings.precision != "fp32" if half is None else half
    torch.set_num_threads(threads_for(settings))
    model, normalise, sizing = hub_networks.load(settings.detector)
    network = hub_networks.assemble(model, normalise, sizing, half)
    with torch_runner.guarded():
        network.to(device)
    # The other networks branch on tensor values, which a graph cannot record.
    graphs = on_gpu and hub_networks.is_plain_detr(model, sizing)

    def program(rgb: torch.Tensor) -> torch.Tensor:
        size_wh, input_wh = sizing.sizes(rgb.shape, settings.input_size)
        image = torch_runner.resize(rgb, size_wh)
        return network(image, input_wh) if sizing.padded_wh else network(image)

    recorder = torch_runner.record_cuda_graph if graphs else None
    return HuggingFaceDetector(
        settings,
        hub_networks.TopClasses(model.config).classes,
        device,
        f"PyTorch, {'fp16' if half else 'fp32'}{', CUDA graphs' if graphs else ''}",
        torch_runner.TorchRunner(program, device, recorder),
    )
