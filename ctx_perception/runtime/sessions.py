"""The one place that opens an ONNX Runtime session."""

import os
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

Provider = tuple[str, dict[str, Any]]  # its name and its options

CPU, CUDA, TENSORRT = (f"{name}ExecutionProvider" for name in ("CPU", "CUDA", "Tensorrt"))
_FATAL_ONLY = 4


def import_onnxruntime() -> ModuleType:
    """Import ONNX Runtime with its usage reports off. They are on by default."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime


def open_session(
    model: bytes | Path,
    *,
    threads: int = 1,
    gpu_providers: Sequence[Provider] = (),
    memory_pattern: bool = False,
    optimise: bool = True,
) -> Any:
    """Return an `InferenceSession` that logs nothing and rests when idle.

    It raises ONNX Runtime's own errors, which have no base class, or RuntimeError if the first of
    `gpu_providers` does not start.

    Args:
        memory_pattern: Keep a memory plan for each input shape. Only for inputs of few shapes.
        optimise: False opens faster, for a session that is only inspected.
    """
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.enable_mem_pattern = memory_pattern
    options.log_severity_level = _FATAL_ONLY
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if gpu_providers and hasattr(onnxruntime, "preload_dlls"):
        onnxruntime.preload_dlls()  # finds the CUDA libraries that pip installed
    providers = [*gpu_providers, (CPU, {})]
    session = onnxruntime.InferenceSession(
        model if isinstance(model, bytes) else str(model), options, providers, enable_fallback=False
    )
    # A provider whose libraries do not load is left out without an error.
    if (wanted := providers[0][0]) not in session.get_providers():
        raise RuntimeError(f"{wanted} could not load its libraries")
    return session
