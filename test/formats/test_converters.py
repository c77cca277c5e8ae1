import numpy as np
import pytest
import torch

from ctx_perception import Refiner
from ctx_perception.core.errors import InputError
from ctx_perception.formats import converters

NAMES = ["__background__", "person", "cup", "bowl"]


def output(labels=(2, 1, 2), scores=(0.01, 0.9, 0.8)):
    return {
        "boxes": torch.tensor([[5.0, 5, 20, 20], [200, 100, 300, 400], [320, 200, 400, 300]]),
        "labels": torch.tensor(labels),
        "scores": torch.tensor(scores, requires_grad=True),
        "masks": torch.arange(3).reshape(3, 1, 1, 1),
    }


def refine(refiner, given, stamp_ns=None):
    found = converters.from_torchvision(given, NAMES)
    return refiner.refine(found, (640, 480), stamp_ns=stamp_ns)


def test_masks_stay_with_the_boxes_that_are_kept():
    result = refine(Refiner(), given := output())
    kept = converters.to_torchvision(result, given, NAMES)
    assert kept["masks"].ravel().tolist() == [1, 2]
    assert kept["labels"].tolist() == [1, 2] and "ids" not in kept
    assert kept["scores"].tolist() == pytest.approx(result.detections.best_scores)
    assert torch.equal(kept["boxes"], given["boxes"][1:]) and len(given["scores"]) == 3


def test_a_stream_gains_ids_and_keeps_labels_in_step():
    refiner = Refiner(min_score=0)
    for frame in range(10):
        given = output() if frame < 9 else output((2, 1, 3), (0.01, 0.9, 0.3))
        result = refine(refiner, given, frame * 10**8)
    kept = converters.to_torchvision(result, given, NAMES)
    assert kept["ids"].tolist()[1:] == list(map(int, result.detections.ids[1:]))
    assert [NAMES[number] for number in kept["labels"]] == result.detections.best_labels.tolist()


def test_another_object_is_refused_with_what_is_wanted():
    result = refine(Refiner(), output())
    fewer = {key: value[:1] for key, value in output().items()}
    for call, message in [
        (lambda: converters.from_ultralytics([output()]), r"model\(image\)\[0\]; got a list"),
        (lambda: converters.from_supervision(np.zeros((2, 6))), "supervision's Detections"),
        (lambda: converters.from_torchvision([output()], NAMES), "one image's dictionary"),
        (lambda: converters.from_torchvision(output(), NAMES[:2]), "Class 2 is not among"),
        (lambda: converters.to_torchvision(result, fewer, NAMES), "3 boxes were refined"),
        (lambda: converters.to_torchvision(result.detections, output(), NAMES), "Refiner.refine"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
