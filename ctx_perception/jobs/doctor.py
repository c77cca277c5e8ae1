"""Checks the install, and gives the remedy for each problem. It downloads nothing."""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from ctx_perception.core.errors import CtxError
from ctx_perception.detectors.loading import back_end, load_detector
from ctx_perception.detectors.settings import DetectorSettings
from ctx_perception.models import backbone
from ctx_perception.models.catalog import DEFAULT_DETECTOR, model_for
from ctx_perception.models.model import Model
from ctx_perception.runtime import devices
from ctx_perception.runtime.engines import X86, cpu_has_bf16
from ctx_perception.runtime.failures import last_line
from ctx_perception.runtime.packages import installed, pip_hint
from ctx_perception.runtime.sessions import import_onnxruntime

_PARTS = {
    "images": ("cv2",),
    "detectors": ("torch", "torchvision", "transformers", "timm", "onnxscript"),
    "reports": ("matplotlib", "jinja2"),
}


class Finding(NamedTuple):
    """One check's result. A warning means that an optional part is missing or slow."""

    level: str  # ok, warning or error
    subject: str
    detail: str
    remedy: str = ""


def run_checks(detector: str = DEFAULT_DETECTOR, model: str | None = None) -> list[Finding]:
    """Run every check, whatever the others find. `model` defaults to the detector's own."""
    checks: dict[str, Callable[[], tuple[str, ...]]] = {
        "interpreter": _interpreter,
        "packages": _packages,
        "ROS 2": _ros,
        "GPU": lambda: _gpu(detector),
        "CPU engine": _cpu_engine,
        "detector": lambda: _detector(detector),
        "context model": lambda: _context_model(model or model_for(detector)),
    }
    findings = []
    for subject, check in checks.items():
        try:
            level, *texts = check()
        except CtxError as error:
            level, texts = "error", [str(error)]
        except Exception as error:  # a broken install fails in any way, and the rest still counts
            level, texts = "error", [last_line(error), f"Reinstall that package. {_extras()}"]
        findings.append(Finding(level, subject, *texts))
    return findings


def _extras() -> str:
    return f"Run: {pip_hint('ctx-perception[all]')}"


def _interpreter() -> tuple[str, ...]:
    detail = f"Python {platform.python_version()} at {sys.executable}"
    active = os.environ.get("VIRTUAL_ENV")
    if active and Path(active).resolve() != Path(sys.prefix).resolve():
        remedy = "Install this package with that environment's pip, or `python -m colcon build`."
        return "warning", f"{detail}, but the active environment is {active}", remedy
    return "ok", detail


def _packages() -> tuple[str, ...]:
    missing = {
        part: absent
        for part, modules in _PARTS.items()
        if (absent := [module for module in modules if not installed(module)])
    }
    if missing:
        detail = "; ".join(f"{part} need {', '.join(absent)}" for part, absent in missing.items())
        return "warning", detail, _extras()
    if failure := _import_failure("cv2"):
        return "error", failure, "Keep one OpenCV package, built for this NumPy: pip check"
    versions = (f"{name} {metadata.version(name)}" for name in ("numpy", "torch", "transformers"))
    return "ok", ", ".join(versions)


def _ros() -> tuple[str, ...]:
    distro = os.environ.get("ROS_DISTRO", "DISTRO")
    if not installed("rclpy"):
        remedy = f"For the nodes: source /opt/ros/{distro}/setup.bash, or run `make demo`."
        return "warning", "rclpy is not found; the commands work without it", remedy
    if not installed("vision_msgs"):
        return "error", "vision_msgs is missing", f"Run: sudo apt install ros-{distro}-vision-msgs"
    if failure := _import_failure("rclpy.node, sensor_msgs.msg, vision_msgs.msg"):
        remedy = (
            "Use the Python that ROS was built for: source ROS, then make the environment with "
            "`/usr/bin/python3 -m venv --system-site-packages`."
        )
        return "error", failure, remedy
    domain = os.environ.get("ROS_DOMAIN_ID", "0")
    return "ok", f"rclpy and vision_msgs import; ROS_DOMAIN_ID is {domain}"


def _gpu(detector: str) -> tuple[str, ...]:
    if not devices.has_nvidia_driver():
        remedy = "If this machine has an NVIDIA GPU, install its driver; in Docker, add --gpus all."
        if shutil.which("nvidia-smi"):
            remedy = "nvidia-smi is there but libcuda is not. Reinstall the driver."
        return "warning", "no NVIDIA driver, so detectors run on the CPU", remedy
    return _onnx_gpu() if detector.lower().endswith(".onnx") else _torch_gpu()


def _torch_gpu() -> tuple[str, ...]:
    if problem := devices.torch_cuda_problem():
        remedy = (
            "Install the build of torch that suits the driver and the GPU: one for CUDA 12.6 on a "
            "GPU older than Turing, and NVIDIA's own on a Jetson."
        )
        return "warning", f"the detector runs on the CPU, because {problem}", remedy
    return "ok", "torch computes on the GPU"


def _onnx_gpu() -> tuple[str, ...]:
    if not (problem := devices.onnx_cuda_problem()):
        return "ok", "ONNX Runtime computes on the GPU"
    # The extras bring the CUDA and cuDNN that this build needs, which may not be torch's.
    remedy = f"Run: {pip_hint('onnxruntime-gpu[cuda,cudnn]')}"
    if not devices.onnx_lists_cuda():
        remedy = f"Run `pip uninstall onnxruntime` first. {remedy}"
    elif built_for := getattr(import_onnxruntime(), "cuda_version", ""):
        remedy = f"This build needs CUDA {built_for.split('.')[0]} and its cuDNN. {remedy}"
    return "warning", f"the detector runs on the CPU, because {problem}", remedy


def _cpu_engine() -> tuple[str, ...]:
    detail = f"ONNX Runtime {import_onnxruntime().__version__}"
    if installed("openvino"):
        precision = "bf16" if cpu_has_bf16() else "fp32"
        return "ok", f"{detail}; OpenVINO runs the image networks in {precision}"
    if installed("torch") and platform.machine() in X86:
        remedy = f"Run: {pip_hint('openvino')}"
        return "warning", f"{detail}; OpenVINO is up to twice as fast on images", remedy
    return "ok", detail


def _detector(name: str) -> tuple[str, ...]:
    """Load and run the detector, if it is on this machine."""
    kind, settings = back_end(name), DetectorSettings(detector=name)
    needed = ["cv2"] if kind == "yolo" else ["cv2", "torch"]
    if missing := [module for module in needed if not installed(module)]:
        return "warning", f"{name} needs {', '.join(missing)}", _extras()
    if kind == "huggingface":
        from ctx_perception.detectors.huggingface import load_offline

        detector = load_offline(settings)
    elif kind == "torchvision":
        from ctx_perception.detectors.torchvision_models import is_downloaded

        detector = load_detector(settings) if is_downloaded(name) else None
    else:
        detector = load_detector(settings)
    if detector is None:
        remedy = f"Run, with a network: ctx-perception prepare --detector {name}"
        return "warning", f"{name} is not prepared yet", remedy
    detector.warm_up()
    engine = f"{detector.device} ({detector.description})"
    return "ok", f"{name} runs on {engine}: {len(detector.classes)} classes"


def _context_model(name: str) -> tuple[str, ...]:
    info = Model.load(name).info
    if info.backbone and not backbone.is_prepared(info.backbone):
        remedy = f"Run, with a network: ctx-perception prepare --context-only --model {name}"
        return "warning", f"{name} needs {info.backbone}, which is not prepared yet", remedy
    return "ok", f"{name} loads: {len(info.classes)} classes"


def _import_failure(modules: str) -> str:
    """Import in a process of its own: a library built for another Python or NumPy can crash."""
    done = subprocess.run(
        [sys.executable, "-c", f"import {modules}"],
        capture_output=True,
        text=True,
        errors="replace",
        timeout=60,
    )
    reason = (done.stderr.strip() or f"exit status {done.returncode}").splitlines()[-1]
    return f"`import {modules}` fails: {reason}" if done.returncode else ""
