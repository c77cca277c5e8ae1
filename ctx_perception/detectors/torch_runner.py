"""Runs a torch network on an image: scaling on the device, pinned memory and CUDA graphs."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from ctx_perception.runtime.failures import last_line, run_failure
from ctx_perception.runtime.resizing import halvings

Program = Callable[[Tensor], Tensor]
Recorder = Callable[[Program, Tensor], Callable[[], Tensor]]

# A graph suits one image size and costs some hundred milliseconds to record. A camera's size gets
# one on its third frame; a folder of photos in many sizes mostly runs without.
SIGHTINGS, WINDOW = 3, 24
MAX_GRAPHS = 8
STALE_AFTER_FRAMES = 1000

log = logging.getLogger(__name__)


@contextmanager
def guarded() -> Iterator[None]:
    """Run without gradients. A failure, such as a full GPU, costs this frame only."""
    try:
        with torch.inference_mode():
            yield
    except (RuntimeError, MemoryError) as error:
        torch.cuda.empty_cache()
        raise run_failure(error) from error


def resize(rgb: Tensor, size_wh: tuple[int, int]) -> Tensor:
    """`runtime.resizing.resize` on the device: (H, W, 3) uint8 to (1, h, w, 3) float."""
    image = rgb[None].permute(0, 3, 1, 2).float()
    for _ in range(halvings((rgb.shape[1], rgb.shape[0]), size_wh)):
        image = interpolate(image, (image.shape[2] // 2, image.shape[3] // 2), mode="bilinear")
    return interpolate(image, size_wh[::-1], mode="bilinear").round().permute(0, 2, 3, 1)


def record_cuda_graph(program: Program, image: Tensor) -> Callable[[], Tensor]:
    """Return a function that reruns the program on whatever `image` then holds, in one launch."""
    with torch.cuda.device(image.device):
        # cuDNN and cuBLAS set themselves up on first use, which must not be recorded.
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):
                program(image)
        torch.cuda.current_stream().wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            output = program(image)

    def replay() -> Tensor:
        graph.replay()
        return output

    return replay


@dataclass
class _Recording:
    pinned: Tensor
    image: Tensor
    replay: Callable[[], Tensor]
    last_used: int


class TorchRunner:
    """Calls `program` with the image as an (H, W, 3) uint8 tensor on the device.

    Args:
        recorder: Makes the replays for sizes that keep coming. None runs every frame op by op.
    """

    def __init__(self, program: Program, device: str, recorder: Recorder | None = None) -> None:
        self._program, self._device, self._recorder = program, torch.device(device), recorder
        self._recordings: dict[tuple[int, ...], _Recording] = {}
        self._recent: deque[tuple[int, ...]] = deque(maxlen=WINDOW)
        self._frames = 0

    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        self._frames += 1
        self._recent.append(rgb.shape)
        with guarded():
            recording = self._recordings.get(rgb.shape) or self._record(rgb.shape)
            if recording is None:
                output = self._program(torch.from_numpy(rgb.copy()).to(self._device))
            else:
                recording.last_used = self._frames
                np.copyto(recording.pinned.numpy(), rgb)
                recording.image.copy_(recording.pinned, non_blocking=True)
                output = recording.replay()
            return output.cpu().numpy().copy()  # waits for the device; the next replay overwrites

    def _record(self, shape: tuple[int, ...]) -> _Recording | None:
        if self._recorder is None or self._recent.count(shape) < SIGHTINGS:
            return None
        self._recordings = {
            size: recording
            for size, recording in self._recordings.items()
            if self._frames - recording.last_used < STALE_AFTER_FRAMES
        }
        if len(self._recordings) >= MAX_GRAPHS:
            return None
        pinned = torch.zeros(shape, dtype=torch.uint8, pin_memory=self._device.type == "cuda")
        image = torch.zeros(shape, dtype=torch.uint8, device=self._device)
        try:
            replay = self._recorder(self._program, image)
        except RuntimeError as error:
            log.warning("Running without CUDA graphs, which is slower: %s", last_line(error))
            self._recorder = None
            return None
        self._recordings[shape] = _Recording(pinned, image, replay, self._frames)
        return self._recordings[shape]
