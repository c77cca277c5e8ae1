"""Loads Hugging Face networks into torch and writes them out as ONNX. Imports torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from ctx_perception.core.errors import ModelError
from ctx_perception.runtime.failures import first_line


def from_pretrained(loader: Any, source: str, **options: Any) -> Any:
    """Load a model, or its processor, from a folder or the hub. What is on disk comes first."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    source = str(Path(source).expanduser()) if source.startswith("~") else source
    try:
        try:
            return loader.from_pretrained(source, local_files_only=True, **options)
        except OSError:
            return loader.from_pretrained(source, **options)
    except OSError as error:
        if Path(source).exists():
            raise ModelError(f"Cannot load the model in {source}: {first_line(error)}") from error
        raise ModelError(
            f"Cannot download {source}: {first_line(error)} Check the name and the network, or run "
            f"`hf download {source} --local-dir DIR` on another machine and give DIR instead."
        ) from error
    except Exception as error:  # a model of another kind, or damaged weights
        raise ModelError(f"Cannot use {source}: {first_line(error)}") from error


class Normalise(torch.nn.Module):
    """(1, H, W, 3) RGB from 0 to 255 to the (1, 3, H, W) floats that a network was trained on."""

    mean: torch.Tensor
    scale: torch.Tensor

    def __init__(self, mean: Sequence[float], deviation: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(mean).reshape(1, 3, 1, 1))
        self.register_buffer("scale", 1 / (255 * torch.tensor(deviation).reshape(1, 3, 1, 1)))

    def forward(self, rgb: torch.Tensor) -> torch.Tensor:
        return (rgb.permute(0, 3, 1, 2).float() - self.mean) * self.scale


def write_onnx(
    network: torch.nn.Module, example: torch.Tensor, path: Path, free_axes: dict | None = None
) -> None:
    """Export a network that takes one tensor like `example`."""
    with torch.no_grad():
        torch.onnx.export(
            network.eval(),
            (example,),
            path,
            dynamo=True,
            dynamic_shapes=(free_axes,) if free_axes else None,
            opset_version=18,
            external_data=False,
        )
