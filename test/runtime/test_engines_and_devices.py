"""The GPU cases run against stand-ins that fail in the ways that the real libraries do."""

import time

import numpy as np
import onnxruntime
import pytest
import torch
from tiny_detectors import person_and_skis, yolo_file

from ctx_perception.core.errors import ModelError
from ctx_perception.jobs.doctor import run_checks
from ctx_perception.runtime import devices, engines
from ctx_perception.runtime.sessions import CPU, CUDA, TENSORRT

REAL_SESSION = onnxruntime.InferenceSession


@pytest.fixture
def tiny(tmp_path, monkeypatch):
    monkeypatch.setenv("CTX_PERCEPTION_CACHE", str(tmp_path / "cache"))
    person_and_skis(tmp_path / "best.onnx")
    return tmp_path / "best.onnx"


@pytest.fixture
def gpu_build(monkeypatch):
    """onnxruntime-gpu, which lists every provider. Returns what each session was asked for."""

    def install(working, has_kernels=True):
        requests = []

        class Session:
            def __init__(self, model, options, providers, **_):
                self.asked = dict(providers)
                requests.append(self.asked)
                self.real = REAL_SESSION(model, options, [CPU])
                self.get_inputs, self.get_modelmeta = self.real.get_inputs, self.real.get_modelmeta

            def get_providers(self):  # one provider that fails takes the others with it
                return list(self.asked) if set(self.asked) <= {*working, CPU} else [CPU]

            def run(self, *arguments):
                if CUDA in self.asked and not has_kernels:
                    raise RuntimeError("no kernel image is available for execution on the device")
                return self.real.run(*arguments)

        monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
        monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [TENSORRT, CUDA, CPU])
        monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None, raising=False)
        monkeypatch.setattr(onnxruntime, "cuda_version", "12.8", raising=False)
        monkeypatch.setattr(devices, "has_nvidia_driver", lambda: True)
        return requests

    return install


def test_both_engines_agree_and_rest_when_idle(tiny):
    batch = np.random.default_rng(0).random((1, 3, 64, 64), np.float32)
    pair = (
        engines.OnnxRuntimeEngine(tiny, "cpu", "fp32", 2),
        engines.open_engine(tiny, "cpu", "fp32", 2),
    )
    np.testing.assert_allclose(*(engine.run(batch)[0] for engine in pair), atol=1e-6)
    start = time.process_time()
    time.sleep(0.4)
    assert time.process_time() - start < 0.1


def test_retrained_weights_never_find_the_old_tensorrt_engine(tiny, gpu_build):
    requests, folders = gpu_build({TENSORRT, CUDA}), []
    for weight in (1, 2, 1):
        yolo_file(tiny, np.full((1, 6, 84), weight))
        engine = engines.open_engine(tiny, "cuda:1")
        folders.append(requests[-1][TENSORRT]["trt_engine_cache_path"])
    assert (engine.device, engine.description) == ("cuda:1", "ONNX Runtime, Tensorrt")
    assert requests[-1][CUDA]["device_id"] == 1 and requests[-1][TENSORRT]["trt_fp16_enable"]
    assert folders[0] == folders[2] != folders[1]


def test_a_tensorrt_that_is_only_listed_leaves_cuda(tiny, gpu_build):
    gpu_build({CUDA})
    assert engines.open_engine(tiny).description == "ONNX Runtime, CUDA"


@pytest.mark.parametrize(
    ("build", "reason"),
    [((set(),), "could not load its libraries"), (({CUDA}, False), "no kernel image")],
)
def test_onnx_runtime_without_a_usable_cuda_falls_back(tiny, gpu_build, build, reason):
    gpu_build(*build)
    assert engines.open_engine(tiny, "auto").device == "cpu"
    with pytest.raises(ModelError, match=f"{reason}.*set device to cpu"):
        engines.open_engine(tiny, "cuda")
    [gpu] = [finding for finding in run_checks(str(tiny)) if finding.subject == "GPU"]
    assert gpu.level == "warning" and reason in gpu.detail and "needs CUDA 12" in gpu.remedy


def test_torch_falls_back_on_a_gpu_that_it_has_no_kernels_for(monkeypatch):
    def ones(*_, device):
        raise RuntimeError("CUDA error: no kernel image is available\nCompile with more checks.")

    monkeypatch.setattr(devices, "has_nvidia_driver", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", ones)
    assert devices.torch_device("auto") == "cpu"
    with pytest.raises(ModelError, match=r"no kernel image.*set device to cpu"):
        devices.torch_device("cuda")
    monkeypatch.setattr(torch, "ones", lambda *shape, device: torch.zeros(shape))
    assert devices.torch_device("auto") == "cuda:0"


@pytest.mark.parametrize("has_openvino", [True, False])
def test_expected_shapes_and_memory_order_do_not_change_the_answer(
    tmp_path, monkeypatch, has_openvino
):
    if not has_openvino:
        monkeypatch.setattr(engines, "installed", lambda module: False)
    path = tmp_path / "free.onnx"
    yolo_file(path, [[0.0]], red=[[1.0]], side=None)
    engine = engines.open_engine(path, "cpu", "fp32")
    engine.expect([(1, 3, 32, 64)])
    path.unlink()  # a running node must not read its file again
    for height in (32, 64, 32):
        batch = np.random.default_rng(height).random((1, height, 64, 3), np.float32)
        batch = batch.transpose(0, 3, 1, 2)
        for given in (batch, batch.copy()):
            assert engine.run(given)[0] == pytest.approx((batch[0, 0] - batch[0, 1]).max())
