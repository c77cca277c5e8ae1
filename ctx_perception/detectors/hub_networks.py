"""Hugging Face detectors as plain tensor programs, fit for ONNX and CUDA graphs. Imports torch.

Run as a module, it exports a DETR for `huggingface.py`.
"""

import itertools
import math
from pathlib import Path
from typing import Any

import msgspec
import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torch.nn.utils.fusion import fuse_conv_bn_weights
from transformers import AutoImageProcessor, AutoModelForObjectDetection

from ctx_perception.core.errors import ModelError
from ctx_perception.detectors.base import HYPOTHESES, named_outputs
from ctx_perception.detectors.hub_sizing import ExportInfo, Size, Sizing
from ctx_perception.runtime.cache import run_converter
from ctx_perception.runtime.pretrained import Normalise, from_pretrained, write_onnx


class TopClasses(nn.Module):
    """Packs each query into a row: centre and size as fractions of the image, scores, classes."""

    named: Tensor

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.labels = config.num_labels
        named = named_outputs([config.id2label.get(index, "") for index in range(self.labels)])
        self.classes = tuple(named.values())
        self.register_buffer("named", torch.tensor(list(named)))

    def forward(self, logits: Tensor, boxes_cxcywh: Tensor) -> Tensor:
        logits = logits[0].float()
        # DETR has an extra output for "no object"; its successors score each class alone.
        scores = logits.softmax(-1) if logits.shape[-1] > self.labels else logits.sigmoid()
        best, classes = scores.index_select(1, self.named).topk(min(HYPOTHESES, len(self.classes)))
        return torch.cat([boxes_cxcywh[0].float(), best, classes.float()], dim=1)


class DetrBody(nn.Module):
    """DETR up to its decoded queries, without the padding masks that one image does not need."""

    def __init__(self, model: Any, normalise: Normalise) -> None:
        super().__init__()
        self.normalise, self.detr = normalise, model.model
        fold_batch_norms(self.detr.backbone.model)

    def forward(self, rgb: Tensor) -> Tensor:
        detr, queries = self.detr, self.detr.query_position_embeddings.weight[None]
        maps = detr.backbone.model(self.normalise(rgb).to(queries.dtype))
        features = detr.input_projection(getattr(maps, "feature_maps", maps)[-1])
        places = sine_positions(features).to(features.dtype)
        memory = features.flatten(2).transpose(1, 2)
        for layer in detr.encoder.layers:
            memory = layer(memory, None, spatial_position_embeddings=places)
        state = torch.zeros_like(queries)
        for layer in detr.decoder.layers:
            state = layer(
                state,
                spatial_position_embeddings=places,
                object_queries_position_embeddings=queries,
                encoder_hidden_states=memory,
            )
        return detr.decoder.layernorm(state).float()


class DetrHead(nn.Module):
    """Stays in 32 bits: bfloat16 would snap boxes to a grid of 2.5 pixels."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.logits, self.boxes = model.class_labels_classifier, model.bbox_predictor
        self.top_classes = TopClasses(model.config)

    def forward(self, queries: Tensor) -> Tensor:
        return self.top_classes(self.logits(queries), self.boxes(queries).sigmoid())


class StockNetwork(nn.Module):
    """Any other detector of the DETR family, through its own forward pass."""

    def __init__(self, model: Any, normalise: Normalise, half: bool) -> None:
        super().__init__()
        self.model, self.normalise, self.top_classes = model, normalise, TopClasses(model.config)
        self.in_half = half

    def forward(self, rgb: Tensor, padded_wh: Size | None = None) -> Tensor:
        """Pads as the model's processor does: after normalising, and with a mask."""
        height, width = rgb.shape[1:3]
        full_width, full_height = padded_wh or (width, height)
        margins = (0, full_width - width, 0, full_height - height)
        inputs = {"pixel_values": pad(self.normalise(rgb), margins)}
        if padded_wh:
            inputs["pixel_mask"] = pad(torch.ones_like(rgb[..., 0], dtype=torch.int64), margins)
        with torch.autocast(rgb.device.type, torch.float16, enabled=self.in_half):
            output = self.model(**inputs)
        # The processor gives training boxes as fractions of the padded image.
        boxes = output.pred_boxes.float()
        scale = boxes.new_tensor([full_width / width, full_height / height] * 2)
        return self.top_classes(output.logits, boxes * scale)


def sine_positions(features: Tensor) -> Tensor:
    """Return DETR's (1, rows * columns, C) position code for a (1, C, rows, columns) map."""
    _, channels, rows, columns = features.shape
    steps = torch.arange(channels // 4, device=features.device) / (channels // 4)

    def axis(count: int) -> Tensor:
        places = torch.arange(1, count + 1, device=features.device).float()
        angles = (2 * math.pi * places / places[-1:])[:, None] / 10_000**steps
        return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)

    down, across = axis(rows)[:, None].expand(-1, columns, -1), axis(columns).expand(rows, -1, -1)
    return torch.cat([down, across], dim=2).reshape(1, -1, channels)


def fold_batch_norms(resnet: nn.Module) -> None:
    """Merge each frozen batch norm, eight GPU kernels apiece, into the convolution before it."""
    for parent in list(resnet.modules()):
        for (_, conv), (name, norm) in itertools.pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and type(norm).__name__ == "DetrFrozenBatchNorm2d":
                held: Any = norm
                conv.weight, conv.bias = fuse_conv_bn_weights(
                    conv.weight,
                    conv.bias,
                    held.running_mean,
                    held.running_var,
                    1e-5,
                    held.weight,
                    held.bias,
                )
                setattr(parent, name, nn.Identity())


def load(source: str) -> tuple[Any, Normalise, Sizing]:
    """Return the model, its normalisation, and how it sizes images."""
    model, report = from_pretrained(
        AutoModelForObjectDetection, source, dtype=torch.float32, output_loading_info=True
    )
    if missing := sorted(report["missing_keys"]):  # transformers would fill them at random
        raise ModelError(
            f"{source} is not a trained object detector: it lacks {len(missing)} weights, "
            f"such as {missing[0]}. Give a model that was saved with its detection head."
        )
    processor = from_pretrained(AutoImageProcessor, source)
    normalise = Normalise((0.0,) * 3, (1.0,) * 3)
    if processor.do_normalize:
        normalise = Normalise(processor.image_mean, processor.image_std)
    return model, normalise, Sizing.of(processor, model.config)


def is_plain_detr(model: Any, sizing: Sizing) -> bool:
    """Whether `DetrBody` computes what the model would."""
    sine = model.config.model_type == "detr" and model.config.position_embedding_type == "sine"
    return sine and not sizing.padded_wh


def assemble(model: Any, normalise: Normalise, sizing: Sizing, half: bool) -> nn.Module:
    """Return the whole network, from a (1, H, W, 3) image to the rows of `TopClasses`."""
    if not is_plain_detr(model, sizing):
        return StockNetwork(model, normalise, half)
    body = DetrBody(model, normalise)
    body.detr.to(torch.float16 if half else torch.float32, memory_format=torch.channels_last)
    return nn.Sequential(body, DetrHead(model))


def export(source: str, folder: Path) -> None:
    """Write `about.json`, and the two halves of the network if it is a DETR."""
    model, normalise, sizing = load(source)
    if is_plain_detr(model, sizing):
        side = torch.export.Dim.DYNAMIC
        image = torch.zeros(1, 480, 640, 3, dtype=torch.uint8)
        write_onnx(DetrBody(model, normalise), image, folder / "body.onnx", {1: side, 2: side})
        queries = torch.zeros(1, model.config.num_queries, model.config.d_model)
        write_onnx(DetrHead(model), queries, folder / "head.onnx")
    about = ExportInfo(TopClasses(model.config).classes, sizing)
    (folder / "about.json").write_bytes(msgspec.json.encode(about))


if __name__ == "__main__":
    run_converter(export)
