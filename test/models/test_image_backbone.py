import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch
import transformers
from skimage import data

from ctx_perception.models import backbone


@pytest.fixture(scope="module")
def dino(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dino")
    torch.manual_seed(0)
    config = transformers.Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2)
    model = transformers.Dinov2Model(config).eval()
    model.save_pretrained(folder)
    transformers.BitImageProcessor().save_pretrained(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CTX_PERCEPTION_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield str(folder), model


@pytest.mark.parametrize(("width", "size_wh"), [(600, (448, 336)), (300, (336, 448))])
def test_features_are_the_stock_models(dino, width, size_wh):
    name, model = dino
    photo = data.coffee()[:, :width]
    grid, scene = backbone.Backbone(name, 1, "cpu", "fp32").features(photo)
    processor = transformers.BitImageProcessor(do_resize=False, do_center_crop=False)
    inputs = processor(
        cv2.resize(photo, size_wh, interpolation=cv2.INTER_AREA), return_tensors="pt"
    )
    with torch.no_grad():
        tokens = model(**inputs).last_hidden_state[0].numpy()
    assert grid.shape == (size_wh[1] // 14, size_wh[0] // 14, 16)
    np.testing.assert_allclose(np.vstack([scene, grid.reshape(-1, 16)]), tokens, atol=1e-3)


def test_once_prepared_it_loads_neither_torch_nor_a_usage_reporter(dino, monkeypatch):
    backbone.Backbone(dino[0])
    assert backbone.is_prepared(dino[0])
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    script = (
        "import os, sys; from ctx_perception.models.backbone import Backbone;"
        "Backbone(sys.argv[1]).warm_up();"
        "print([m for m in sys.modules if m == 'torch' or 'telemetry' in m or 'hub' in m],"
        " os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    assert subprocess.check_output([sys.executable, "-c", script, dino[0]]).strip() == b"[] 1"
