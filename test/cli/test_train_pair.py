import json

import numpy as np
from command_line import succeed

from ctx_perception.models.model import Model

FRAMES = 60


def write_pair(folder):
    """Each frame has a flat false cup and a real one, which alone the second detector reports."""
    random, first, real = np.random.default_rng(0), [], []
    for frame in range(FRAMES):
        for bbox in ([50, 100, 200, 20], [350, 100, 80, 80]):
            box = {"image_id": frame, "category_id": 47, "bbox": bbox}
            first.append(box | {"score": random.uniform(0.3, 0.7)})
        real.append(box | {"score": 0.9})
    shared = {"width": 640, "height": 480, "video_id": 1}
    images = [{"id": frame, "frame_id": frame} | shared for frame in range(FRAMES)]
    labels = {"images": images, "videos": [{"id": 1, "fps": 1}], "annotations": real}
    for name, content in {"first": first, "second": real, "labels": labels}.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    given = "--labels", folder / "labels.json", "--second-opinion", folder / "second.json"
    return "train", folder / "first.json", *given, "-o", folder / "pair.onnx"


def test_the_model_holds_the_pair_and_the_protected_classes(tmp_path, capsys):
    said = succeed(capsys, *write_pair(tmp_path), "--protected-classes", "cup")
    info = Model.load(str(tmp_path / "pair.onnx")).info
    assert "weights of this pair" in said
    assert info.opinion_weights and info.protected_classes == ("cup",)


def test_late_opinions_fit_no_pair_and_the_command_says_so(tmp_path, capsys):
    said = succeed(capsys, *write_pair(tmp_path), "--second-opinion-delay", 1)
    assert "usual weights" in said
    assert Model.load(str(tmp_path / "pair.onnx")).info.opinion_weights is None
