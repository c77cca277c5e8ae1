"""torchvision's detectors, with the five best classes of each box. Imports torch."""

import sys
import tempfile
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch
import torchvision
from torch import Tensor
from torchvision.models import detection

from ctx_perception.core.errors import ModelError
from ctx_perception.detectors.base import (
    HYPOTHESES,
    Detector,
    RawDetections,
    named_outputs,
    threads_for,
)
from ctx_perception.detectors.int8 import refuse_int8
from ctx_perception.detectors.settings import DetectorSettings
from ctx_perception.detectors.torch_runner import TorchRunner, guarded
from ctx_perception.runtime.cache import sha256_of
from ctx_perception.runtime.devices import torch_device
from ctx_perception.runtime.failures import last_line

MAX_NMS_CANDIDATES = 5000


class TorchvisionDetector(Detector):
    """Runs the model's own stages, and replaces the last, which keeps one class a box.

    Args:
        labels: The label file of fine-tuned weights, with "" at its gaps. Empty means COCO's.
    """

    def __init__(self, settings: DetectorSettings, labels: Sequence[str] = ()) -> None:
        device = torch_device(settings.device)
        refuse_int8(settings, device)
        torch.set_num_threads(threads_for(settings))
        self._model, names = _build(settings, labels)
        if settings.input_size:
            if self._model.transform.fixed_size:
                raise ModelError(f"{settings.detector} has one input size. Leave input_size at 0.")
            self._model.transform.min_size = (settings.input_size,)
            self._model.transform.max_size = settings.input_size
        named = named_outputs(["", *names[1:]])  # output 0 is the background
        with guarded():
            self._model.to(device)
            self._named = torch.tensor(list(named), device=device)
        self._half = device != "cpu" and settings.precision != "fp32"
        self._run = TorchRunner(self._program, device)
        description = f"PyTorch, {'fp16' if self._half else 'fp32'}"
        super().__init__(settings, tuple(named.values()), device, description)

    def _infer(self, rgb: np.ndarray) -> RawDetections:
        rows = self._run(rgb)
        return RawDetections(rows[:, :4].astype(np.float64), *np.hsplit(rows[:, 4:], 2))

    def _program(self, rgb: Tensor) -> Tensor:
        images, _ = self._model.transform([rgb.permute(2, 0, 1) / 255])
        with torch.autocast(rgb.device.type, torch.float16, enabled=self._half):
            features = self._model.backbone(images.tensors)
        # Anchors take the features' type, and 16 bits would move them by a pixel.
        features = {name: level.float() for name, level in features.items()}
        stage = self._two_stage if hasattr(self._model, "roi_heads") else self._one_stage
        boxes, scores, overlap = stage(images, features)
        best, classes = scores.max(dim=1)
        height, width = images.image_sizes[0]
        boxes = torchvision.ops.clip_boxes_to_image(boxes, (height, width))
        rows = torchvision.ops.remove_small_boxes(boxes, 0.01)
        rows = rows[best[rows] >= self.settings.min_score]
        rows = rows[best[rows].argsort(descending=True)[:MAX_NMS_CANDIDATES]]
        rows = rows[torchvision.ops.batched_nms(boxes[rows], best[rows], classes[rows], overlap)]
        rows = rows[: self.settings.max_boxes]
        ranked, indices = scores[rows].topk(min(HYPOTHESES, len(self._named)))
        scale = boxes.new_tensor([rgb.shape[1] / width, rgb.shape[0] / height] * 2)
        return torch.cat([boxes[rows] * scale, ranked, indices.float()], dim=1)

    def _two_stage(self, images: Any, features: dict[str, Tensor]) -> tuple[Tensor, Tensor, float]:
        """Return each proposal's box for its best class, its class scores, and the NMS overlap."""
        heads = self._model.roi_heads
        proposals, _ = self._model.rpn(images, features)
        pooled = heads.box_roi_pool(features, proposals, images.image_sizes)
        logits, offsets = heads.box_predictor(heads.box_head(pooled))
        scores = logits.softmax(dim=1)[:, self._named]
        offsets = offsets.unflatten(1, (-1, 4))
        offsets = offsets[torch.arange(len(offsets)), self._named[scores.argmax(dim=1)]]
        return heads.box_coder.decode_single(offsets, proposals[0]), scores, heads.nms_thresh

    def _one_stage(self, images: Any, features: dict[str, Tensor]) -> tuple[Tensor, Tensor, float]:
        """Return each anchor's box, its class scores, and the NMS overlap."""
        model, levels = self._model, list(features.values())
        outputs = {name: values[0] for name, values in model.head(levels).items()}
        anchors, logits = model.anchor_generator(images, levels)[0], outputs["cls_logits"]
        if isinstance(model, detection.FCOS):
            boxes = model.box_coder.decode(outputs["bbox_regression"], anchors)
            scores = (logits.sigmoid() * outputs["bbox_ctrness"].sigmoid()).sqrt()
        else:
            boxes = model.box_coder.decode_single(outputs["bbox_regression"], anchors)
            scores = (
                logits.sigmoid() if isinstance(model, detection.RetinaNet) else logits.softmax(1)
            )
        return boxes, scores[:, self._named], model.nms_thresh


def is_downloaded(name: str) -> bool:
    """Whether the official weights are on disk. Raises ModelError if they are damaged."""
    path = Path(torch.hub.get_dir(), "checkpoints", Path(_official_weights(name).url).name)
    if not path.exists():
        return False
    # torchvision ends a file's name with the start of its SHA-256, and checks it on download.
    digest = torch.hub.HASH_REGEX.search(path.name)
    if digest and not sha256_of(path).startswith(digest[1]):
        raise ModelError(f"{path} is damaged. Delete it, and run `ctx-perception prepare` again.")
    return True


def _official_weights(name: str) -> Any:
    if name not in (known := torchvision.models.list_models(detection)):
        raise ModelError(f"torchvision has no detector {name}. It has {', '.join(known)}.")
    return torchvision.models.get_model_weights(name)["DEFAULT"]


def _build(settings: DetectorSettings, labels: Sequence[str]) -> tuple[Any, list[str]]:
    """Return the model and the name of each of its outputs."""
    name, path = settings.detector, Path(settings.weights).expanduser()
    official = _official_weights(name)
    names = official.meta["categories"]
    if not settings.weights:
        try:
            with redirect_stdout(sys.stderr):  # torch announces the download on standard output
                return torchvision.models.get_model(name, weights=official).eval(), names
        except (OSError, RuntimeError, EOFError, UnpicklingError) as error:
            is_downloaded(name)  # a damaged file has another remedy
            raise ModelError(
                f"Cannot download the weights of {name} ({last_line(error)}). Fetch {official.url} "
                "on another machine and give its path as weights."
            ) from error
    if not path.is_file():
        raise ModelError(f"There is no file {path}. Give the path of {name}'s .pth file.")
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        raise ModelError(
            f"{path} is damaged or holds more than weights. "
            "Save it with torch.save(model.state_dict(), path)."
        ) from error
    try:
        if path.name == Path(official.url).name:
            return _official_from(path, name, official), names
        if labels and len(named_outputs(labels)) != len(named_outputs(names[1:])):
            names = ["", *labels] if labels[0] else list(labels)  # output 0 is the background
        return _fine_tuned(name, state.get("model", state), names)
    except (RuntimeError, AttributeError, TypeError) as error:
        raise ModelError(
            f"The weights in {path} do not fit {name} with {len(named_outputs(names[1:]))} "
            "classes. Check the detector's name, and that label_file lists every class but the "
            "background."
        ) from error


def _fine_tuned(name: str, state: dict[str, Tensor], names: list[str]) -> tuple[Any, list[str]]:
    model = torchvision.models.get_model(
        name, weights=None, weights_backbone=None, num_classes=len(names)
    )
    model.load_state_dict(state)
    return model.eval(), names


def _official_from(path: Path, name: str, official: Any) -> Any:
    """Build as if downloaded: for some official weights, the builder also alters the norms."""
    usual = torch.hub.get_dir()
    with tempfile.TemporaryDirectory() as hub:
        Path(hub, "checkpoints").mkdir()
        Path(hub, "checkpoints", path.name).symlink_to(path.resolve())
        torch.hub.set_dir(hub)
        try:
            return torchvision.models.get_model(name, weights=official).eval()
        finally:
            torch.hub.set_dir(usual)
