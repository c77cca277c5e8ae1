"""Runs an ONNX image network on the fastest engine that is installed."""

import logging
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol

import numpy as np

from ctx_perception.core.errors import ModelError
from ctx_perception.runtime.cache import tensorrt_dir
from ctx_perception.runtime.devices import cuda_index, onnx_device
from ctx_perception.runtime.failures import last_line, run_failure
from ctx_perception.runtime.packages import installed
from ctx_perception.runtime.sessions import CUDA, TENSORRT, import_onnxruntime, open_session

log = logging.getLogger(__name__)

Shape = tuple[int, ...]

X86 = ("x86_64", "AMD64")  # as platform.machine() spells it


class Engine(Protocol):
    """A network with one input.

    Attributes:
        device: `cpu` or `cuda:N`.
        description: The engine and its precision, for the log.
        rebuilds_for_each_size: A new input size may take it minutes, as it does TensorRT.
        channels_last: It copies no (1, 3, H, W) batch that lies in memory as (1, H, W, 3).
    """

    device: str
    description: str
    rebuilds_for_each_size: bool
    channels_last: bool

    def expect(self, shapes: Iterable[Shape]) -> None:
        """Name the usual input shapes. Each may get a faster program, built at its first use."""

    def run(self, batch: np.ndarray) -> list[np.ndarray]: ...


def open_engine(
    path: Path, device: str = "auto", precision: str = "auto", threads: int = 1
) -> Engine:
    """Load a network. Unless `precision` is `fp32`, floats have 16 bits where the hardware can.

    `int8` is for a network that `quantiser.py` wrote.
    """
    device = onnx_device(device)
    try:
        if device == "cpu" and installed("openvino"):
            return OpenVinoEngine(path, precision, threads)
        return OnnxRuntimeEngine(path, device, precision, threads)
    except Exception as error:  # neither library has a base class for its errors
        raise ModelError(f"Cannot load {path} on {device}: {last_line(error)}") from error


class OpenVinoEngine:
    """The CPU engine: bfloat16 on processors that have it, and any input size without a rebuild."""

    device = "cpu"
    rebuilds_for_each_size = False

    def __init__(self, path: Path, precision: str, threads: int) -> None:
        openvino = import_openvino()
        self._core = openvino.Core()
        reduced = precision != "fp32" and cpu_has_bf16()
        self._config = {
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": "bf16" if reduced else "f32",
            "NUM_STREAMS": 1,
            "ENABLE_CPU_PINNING": False,  # or two nodes pin themselves to the same cores
        }
        floats = "bf16" if reduced else "fp32"
        self.description = f"OpenVINO, {'int8 and ' * (precision == 'int8')}{floats}"
        model = self._core.read_model(path)
        shape = model.input().partial_shape
        self.channels_last = len(shape) == 4 and shape[1] == openvino.Dimension(3)
        # For `expect`. The other networks gain too little from a fixed shape to keep a copy.
        self._reshapable: Any = model.clone() if shape.is_dynamic and self.channels_last else None
        self._any_shape = self._compile(model)
        self._by_shape: dict[Shape, Any] = {}  # None until it is first used

    def expect(self, shapes: Iterable[Shape]) -> None:
        if self._reshapable is not None:
            self._by_shape = dict.fromkeys(shapes)

    def run(self, batch: np.ndarray) -> list[np.ndarray]:
        try:
            request = self._by_shape.get(batch.shape, self._any_shape)
            if request is None:
                model = self._reshapable.clone()
                model.reshape(list(batch.shape))
                request = self._by_shape[batch.shape] = self._compile(model)
            if self.channels_last:
                batch = np.ascontiguousarray(batch.transpose(0, 2, 3, 1))
            return list(request.infer([batch], share_inputs=True).to_tuple())
        except (RuntimeError, MemoryError) as error:
            raise run_failure(error) from error

    def _compile(self, model: Any) -> Any:
        if self.channels_last:  # as its convolutions work
            openvino = import_openvino()
            steps = openvino.preprocess.PrePostProcessor(model)
            steps.input().tensor().set_layout(openvino.Layout("NHWC"))
            steps.input().model().set_layout(openvino.Layout("NCHW"))
            model = steps.build()
        return self._core.compile_model(model, "CPU", self._config).create_infer_request()


class OnnxRuntimeEngine:
    """The GPU engine, through TensorRT or CUDA, and the CPU engine where OpenVINO is missing."""

    channels_last = False

    def __init__(self, path: Path, device: str, precision: str, threads: int) -> None:
        if device == "cpu":
            self._session = open_session(path, threads=threads, memory_pattern=True)
        else:
            self._session = _gpu_session(path, cuda_index(device), precision, threads)
        self._input = self._session.get_inputs()[0].name
        provider = self._session.get_providers()[0].removesuffix("ExecutionProvider")
        self.device, self.description = device, f"ONNX Runtime, {provider}"
        self.rebuilds_for_each_size = TENSORRT in self._session.get_providers()

    def expect(self, shapes: Iterable[Shape]) -> None:
        """It plans for each shape by itself."""

    def run(self, batch: np.ndarray) -> list[np.ndarray]:
        try:
            return self._session.run(None, {self._input: batch})
        except Exception as error:
            raise run_failure(error) from error


def _gpu_session(path: Path, index: int, precision: str, threads: int) -> Any:
    """Try TensorRT, then CUDA. onnxruntime-gpu lists TensorRT whether it is installed or not."""
    onnxruntime = import_onnxruntime()
    # The default search times every convolution again for each new input size.
    cuda = CUDA, {"device_id": index, "cudnn_conv_algo_search": "HEURISTIC"}
    if TENSORRT in onnxruntime.get_available_providers():
        try:
            options = {
                "device_id": index,
                "trt_fp16_enable": precision != "fp32",
                "trt_engine_cache_enable": True,
                "trt_engine_cache_path": str(tensorrt_dir(path, onnxruntime.__version__)),
            }
            providers = [(TENSORRT, options), cuda]
            return open_session(path, threads=threads, gpu_providers=providers, memory_pattern=True)
        except Exception as error:
            log.info("Using CUDA without TensorRT: %s", last_line(error))
    return open_session(path, threads=threads, gpu_providers=[cuda], memory_pattern=True)


def cpu_has_bf16() -> bool:
    return "BF16" in import_openvino().Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def import_openvino() -> ModuleType:
    """Import OpenVINO without its model converter, which sends a usage report when imported."""
    converter = "openvino.tools.ovc"
    if converter in sys.modules:  # the application asked for it
        return sys.modules["openvino"]
    sys.modules[converter] = None  # type: ignore[assignment]  # makes its import fail
    try:
        import openvino
    finally:
        del sys.modules[converter]
    return openvino
