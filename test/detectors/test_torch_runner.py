"""When graphs are recorded and replayed, with a recorder that works on the CPU."""

import numpy as np
import pytest
import torch
from skimage import data

from ctx_perception.core.errors import ModelError
from ctx_perception.detectors import torch_runner
from ctx_perception.detectors.torch_runner import MAX_GRAPHS, SIGHTINGS, TorchRunner
from ctx_perception.runtime import resizing


def brightest(image):
    return image.max()[None].float()


def image(height, value=0):
    return np.full((height, 4, 3), value, np.uint8)


@pytest.fixture
def runner_and_sizes():
    sizes = []

    def record(program, image):
        sizes.append(len(image))
        output = program(image)
        return lambda: output.copy_(program(image))  # one buffer, as a graph has

    return TorchRunner(brightest, "cpu", record), sizes


def test_each_camera_is_recorded_once_and_results_are_not_overwritten(runner_and_sizes):
    runner, sizes = runner_and_sizes
    results = [runner(image(5 + frame % 2, frame)) for frame in range(20)]
    assert np.concatenate(results).tolist() == list(range(20))
    assert sizes == [5, 6]


def test_photos_of_many_sizes_are_not_recorded(runner_and_sizes):
    runner, sizes = runner_and_sizes
    for frame in range(200):
        runner(image(1 + frame % 50))
    assert sizes == []


def test_graphs_are_limited_and_stale_ones_make_room(runner_and_sizes):
    runner, sizes = runner_and_sizes
    for height in np.repeat(np.arange(1, 21), SIGHTINGS):
        runner(image(height))
    assert len(sizes) == MAX_GRAPHS
    for _ in range(torch_runner.STALE_AFTER_FRAMES):
        runner(image(20))
    assert sizes[MAX_GRAPHS:] == [20]


def test_a_failed_recording_is_reported_once_and_frames_go_on(caplog, monkeypatch):
    def record(program, image):
        raise RuntimeError("operation not permitted when stream is capturing")

    monkeypatch.setattr(torch_runner.log, "handlers", [caplog.handler])
    monkeypatch.setattr(torch_runner.log, "propagate", False)
    runner = TorchRunner(brightest, "cpu", record)
    assert [runner(image(5, value))[0] for value in range(6)] == list(range(6))
    assert caplog.text.count("without CUDA graphs") == 1


def test_running_out_of_memory_costs_one_frame():
    def program(image):
        if len(image) > 5:
            raise torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return brightest(image)

    runner = TorchRunner(program, "cpu")
    with pytest.raises(ModelError, match=r"ran out of memory.*input_size"):
        runner(image(6))
    assert runner(image(5, 7))[0] == 7


@pytest.mark.parametrize("size_wh", [(640, 427), (300, 200), (64, 43)])
def test_scaling_on_the_device_matches_opencv(size_wh):
    photo = data.coffee()
    ours = torch_runner.resize(torch.from_numpy(photo), size_wh)[0].numpy()
    assert np.abs(ours - resizing.resize(photo, size_wh)).max() <= 1
