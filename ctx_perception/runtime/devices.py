"""Turns the `device` setting into a device that works, by running something on it.

Being listed is not enough: a library may lack its CUDA version, or kernels for an old GPU.
"""

import ctypes
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ctx_perception.core.errors import ModelError
from ctx_perception.runtime.failures import first_line, last_line
from ctx_perception.runtime.packages import installed
from ctx_perception.runtime.sessions import CUDA, import_onnxruntime, open_session

log = logging.getLogger(__name__)


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def cuda_index(device: str) -> int:
    return int(device.partition(":")[2] or 0)


def has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def torch_device(device: str) -> str:
    """Return `cpu` or `cuda:N` for torch, which is imported only if there is a driver."""
    return _choose(device, torch_cuda_problem)


def onnx_device(device: str) -> str:
    """Return `cpu` or `cuda:N` for ONNX Runtime."""
    if device == "auto" and not onnx_lists_cuda():  # the usual build, so no cause for a warning
        return "cpu"
    return _choose(device, onnx_cuda_problem)


def _choose(device: str, problem_with: Callable[[int], str]) -> str:
    if device == "cpu" or (device == "auto" and not has_nvidia_driver()):
        return "cpu"
    index = cuda_index(device)
    problem = problem_with(index) if has_nvidia_driver() else "there is no NVIDIA driver."
    if not problem:
        return f"cuda:{index}"
    if device != "auto":
        raise ModelError(
            f"device is {device}, but {problem} Run `ctx-perception doctor`, or set device to cpu."
        )
    log.warning("Running on the CPU, because %s See `ctx-perception doctor`.", problem)
    return "cpu"


def torch_cuda_problem(index: int = 0) -> str:
    """Return why torch cannot compute on a GPU, or "" if it can."""
    if not installed("torch"):
        return "torch is not installed."
    import torch

    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if index >= gpus:
        return f"torch sees {gpus} CUDA devices."
    try:
        ones = torch.ones(1, 1, 3, 3, device=f"cuda:{index}")
        torch.nn.functional.conv2d(ones, ones).sum().item()  # cuDNN drops old GPUs on its own
    except RuntimeError as error:
        return f"torch cannot compute on GPU {index}: {first_line(error)}"
    return ""


def onnx_lists_cuda() -> bool:
    return CUDA in import_onnxruntime().get_available_providers()


def onnx_cuda_problem(index: int = 0) -> str:
    """Return why ONNX Runtime cannot compute on a GPU, or "" if it can."""
    if not onnx_lists_cuda():
        return "this ONNX Runtime has no CUDA provider; onnxruntime-gpu has."
    from onnxruntime.datasets import get_example

    try:
        session = open_session(
            Path(get_example("sigmoid.onnx")), gpu_providers=[(CUDA, {"device_id": index})]
        )
        [argument] = session.get_inputs()
        session.run(None, {argument.name: np.zeros(argument.shape, np.float32)})
    except Exception as error:
        return f"ONNX Runtime cannot compute on GPU {index}: {last_line(error).rstrip('.')}."
    return ""
