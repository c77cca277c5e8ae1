"""Exports an image backbone for `backbone.py`, as a process of its own."""

from pathlib import Path

import torch
from transformers import AutoImageProcessor, AutoModel

from ctx_perception.models.backbone import SIZES_WH
from ctx_perception.runtime.cache import run_converter
from ctx_perception.runtime.pretrained import Normalise, from_pretrained, write_onnx


class PatchTokens(torch.nn.Module):
    """A vision transformer's output as a (rows, columns, C) grid and a (C,) class token."""

    def __init__(self, source: str, size_wh: tuple[int, int]) -> None:
        super().__init__()
        self.model = from_pretrained(AutoModel, source, attn_implementation="eager")
        processor = from_pretrained(AutoImageProcessor, source)
        self.normalise = Normalise(processor.image_mean, processor.image_std)
        # Left in the graph, scaling the position code would take OpenVINO seconds at every start.
        embeddings, (width, height) = self.model.embeddings, size_wh
        patch = self.model.config.patch_size
        tokens = torch.zeros(
            1, 1 + (width // patch) * (height // patch), self.model.config.hidden_size
        )
        embeddings.register_buffer(
            "scaled_positions", embeddings.interpolate_pos_encoding(tokens, height, width).detach()
        )
        embeddings.interpolate_pos_encoding = lambda *_: embeddings.scaled_positions

    def forward(self, rgb: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        tokens = self.model(pixel_values=self.normalise(rgb)).last_hidden_state[0]
        rows, columns = (side // self.model.config.patch_size for side in rgb.shape[1:3])
        return tokens[-rows * columns :].reshape(rows, columns, -1), tokens[0]


def export(source: str, folder: Path) -> None:
    for orientation, (width, height) in SIZES_WH.items():
        image = torch.zeros(1, height, width, 3, dtype=torch.uint8)
        write_onnx(PatchTokens(source, (width, height)), image, folder / f"{orientation}.onnx")


if __name__ == "__main__":
    run_converter(export)
