"""A trained network as the bytes of a model file."""

import hashlib

import msgspec
import onnx
import torch
from torch import Tensor, nn

from ctx_perception.core.relations import RELATIONS
from ctx_perception.models import info, inputs
from ctx_perception.models.embeddings import CONTRASTS
from ctx_perception.training.appearance import Appearance
from ctx_perception.training.network import ContextNetwork
from ctx_perception.training.onnx_graph import trace, with_weights

# Tracing takes longer than fitting a fold, so networks with the same layers share one trace.
_traces: dict[tuple, onnx.ModelProto] = {}


def with_info(graph: bytes, about: info.ModelInfo) -> bytes:
    """Return the model file: the graph, its metadata and last of all its checksum."""
    model = onnx.load_from_string(graph)
    described = msgspec.json.encode(about).decode()
    onnx.helper.set_model_props(
        model, {info.VERSION_KEY: str(info.FORMAT_VERSION), info.INFO_KEY: described}
    )
    # Two protobuf messages end to end read as one, so the digest can be the file's last bytes.
    tail = onnx.ModelProto()
    tail.metadata_props.add(key=info.DIGEST_KEY, value="0" * info.DIGEST_LENGTH)
    body = model.SerializeToString() + tail.SerializeToString()[: -info.DIGEST_LENGTH]
    return body + hashlib.sha256(body).hexdigest().encode()


def paper_model(network: nn.Module, about: info.ModelInfo) -> bytes:
    """Return the model file of a network from (N, 1 + 16 * C) features to (N,) probabilities."""
    example = {"features": torch.zeros(2, 1 + len(RELATIONS) * len(about.classes))}
    traced = trace(network, example, {"features": [0]}, ["score"])
    return with_info(with_weights(traced, network), about)


class _Iteration(nn.Module):
    """The network as the refiner calls it."""

    def __init__(self, network: ContextNetwork, appearance: Appearance | None) -> None:
        super().__init__()
        self.network, self.appearance = network, appearance

    def forward(self, *arguments: Tensor) -> tuple[Tensor, ...]:
        if self.appearance:
            *boxes, inside, contrasts, scene, box, seen = arguments
            arguments = (*boxes, self.appearance(inside, contrasts, scene, box, boxes[1]) * seen)
        out = self.network(*arguments)
        return out.score, out.new_context, out.effects, out.fit_effects


def context_graph(network: ContextNetwork, appearance: Appearance | None = None) -> bytes:
    """Return one iteration of our network, for `with_info`."""
    iteration = _Iteration(network, appearance)
    layers = tuple((name, weight.shape) for name, weight in iteration.state_dict().items())
    if (key := (type(network), layers)) not in _traces:
        _traces[key] = _trace_iteration(iteration)
    return with_weights(_traces[key], iteration)


def _trace_iteration(iteration: _Iteration) -> onnx.ModelProto:
    appearance = iteration.appearance
    count, near, boxes = 7, 5, 6
    example = {
        "own": torch.zeros(inputs.OWN_FEATURES, count),
        "classes": torch.zeros(count, dtype=torch.int64),
        "pairs": torch.zeros(inputs.PAIR_FEATURES, count, near),
        "neighbours": torch.zeros(count, near, dtype=torch.int64),
        "roles": torch.zeros(inputs.ROLES, count, near),
        "protected": torch.zeros(count),
        "context": torch.zeros(count),
    }
    free_axes = {name: [0] for name in ("classes", "protected", "context")}
    free_axes |= {"own": [1], "pairs": [1, 2], "neighbours": [0, 1], "roles": [1, 2]}
    if appearance:
        example |= {
            "inside": torch.zeros(boxes, len(appearance.mean)),
            "contrasts": torch.zeros(boxes, CONTRASTS),
            "scene": torch.zeros(len(appearance.mean)),
            "box": torch.zeros(count, dtype=torch.int64),
            "seen": torch.zeros(1),
        }
        free_axes |= {"inside": [0], "contrasts": [0], "box": [0]}
    outputs = ["score", "new_context", "effects", "fit_effects"]
    return trace(iteration, example, free_axes, outputs)
