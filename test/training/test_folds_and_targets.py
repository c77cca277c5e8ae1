from dataclasses import replace

import numpy as np
import pytest

from ctx_perception import Detections
from ctx_perception.core.frames import Frame, GroundTruth
from ctx_perception.core.scene import Scene
from ctx_perception.models.embeddings import Embeddings
from ctx_perception.training.folds import split
from ctx_perception.training.targets import hits


def clips(count, length, step_ns=10**8):
    return [
        Frame(f"{clip}/{index}", Detections.empty(), None, index * step_ns, str(clip))
        for clip in range(count)
        for index in range(length)
    ]


def test_clips_stay_whole():
    frames = clips(7, 20)
    folds = split(frames, np.random.default_rng(0))
    assert sorted(np.concatenate([fold.tested for fold in folds])) == list(range(140))
    for fold in folds:
        fitted, tested = ({frames[i].camera for i in side} for side in (fold.fitted, fold.tested))
        assert fitted and tested and not fitted & tested


@pytest.mark.parametrize("step_ns", [10**8, 0])
def test_one_clip_is_cut_into_stretches_with_a_gap(step_ns):
    for fold in split(clips(1, 300, step_ns), np.random.default_rng(0)):
        assert len(fold.tested) == 100 and len(fold.fitted) > 100
        assert np.abs(fold.fitted[:, None] - fold.tested).min() >= 20


def test_an_object_goes_to_the_strongest_box_that_reaches_each_threshold():
    boxes = np.array([[0, 0, 100, 72], [0, 0, 100, 100], [200, 0, 300, 100], [410, 10, 420, 20]])
    classes = np.array([[0, -1], [0, -1], [0, 1], [0, -1]])
    scores = np.array([[0.9, 0], [0.8, 0], [0.7, 0.2], [0.6, 0]])
    truth = GroundTruth.plain([[0, 0, 100, 100], [200, 0, 300, 100], [400, 0, 500, 100]], [""] * 3)
    truth = replace(truth, crowd=np.array([False, False, True]))
    found = hits(Scene(boxes, classes, scores, np.arange(4), None), truth, np.array([0, 1, 0]))
    assert found[0, 0].tolist() == [1] * 5 + [0] * 5
    assert found[1, 0].tolist() == [0] * 5 + [1] * 5
    assert found[2].mean(axis=1).tolist() == [0, 1]
    assert np.isnan(found[3, 0]).all()


def test_a_box_pools_the_cells_that_it_covers():
    grid = np.zeros((4, 8, 2), np.float32)
    grid[:, :4, 0] = grid[:, 4:, 1] = 3
    boxes = np.array([[0, 0, 40, 40], [60, 10, 60, 10], [20, 0, 60, 40]], np.float32)
    embeddings = Embeddings.of(boxes, (80, 40), grid, np.ones(2, np.float32))
    assert embeddings.inside == pytest.approx(np.array([[1, 0], [0, 1], [0.5**0.5] * 2]), abs=1e-3)
