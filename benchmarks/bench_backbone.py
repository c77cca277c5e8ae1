"""The image backbone, image in to features out, beside stock PyTorch."""

import cv2
import torch
from skimage import data
from transformers import AutoImageProcessor, AutoModel

from benchmarks.timing import Row, side_by_side
from ctx_perception.models.backbone import DEFAULT_BACKBONE, SIZES_WH, Backbone
from ctx_perception.runtime.pretrained import from_pretrained


def measure() -> list[Row]:
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    photo = cv2.resize(data.coffee(), (640, 480))
    size = dict(zip(("width", "height"), SIZES_WH["landscape"], strict=True))
    processor = from_pretrained(
        AutoImageProcessor, DEFAULT_BACKBONE, size=size, do_center_crop=False
    )
    model = from_pretrained(AutoModel, DEFAULT_BACKBONE).eval()
    reduced, full = (Backbone(threads=1, device="cpu", precision=p) for p in ("auto", "fp32"))
    ours, ours_fp32, stock = side_by_side(
        lambda: reduced.features(photo),
        lambda: full.features(photo),
        torch.inference_mode()(lambda: model(**processor(photo, return_tensors="pt"))),
        seconds=8,
    )
    what = "DINOv2-small, 640x480, one thread"
    return [
        Row(what, ours, stock, "PyTorch", note="target 3x"),
        Row(f"{what}, fp32", ours_fp32, stock, "PyTorch"),
    ]
