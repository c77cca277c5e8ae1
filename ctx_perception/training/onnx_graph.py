"""A torch network as an ONNX graph whose bytes depend on the network alone."""

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import onnx
import onnxscript.optimizer
import torch
from onnxscript import opset18
from torch import Tensor, nn

IR_VERSION = 8  # the lowest that has opset 18, so that older runtimes open the file


def trace(
    network: nn.Module,
    example: Mapping[str, Tensor],
    free_axes: Mapping[str, Sequence[int]],
    outputs: Sequence[str],
) -> onnx.ModelProto:
    """Return the network's graph, with each weight under its own name. It takes seconds.

    Args:
        example: The arguments of `forward`, in order.
        free_axes: The axes of each argument that may change size.
    """
    shapes = torch.export.ShapesCollection()
    for name, axes in free_axes.items():
        shapes[example[name]] = dict.fromkeys(axes, torch.export.Dim.DYNAMIC)
    arguments = tuple(example.values())
    with _quiet():
        program = torch.onnx.export(
            network.cpu().eval(),
            arguments,
            input_names=list(example),
            output_names=list(outputs),
            dynamic_shapes=shapes.dynamic_shapes(network, arguments),
            custom_translation_table={torch.ops.aten.index.Tensor: _index},
            opset_version=opset18.version,
            dynamo=True,
            optimize=False,
            verbose=False,
        )
    return program.model_proto


def with_weights(traced: onnx.ModelProto, network: nn.Module) -> bytes:
    """Return the finished graph of a network that has the same layers as the traced one."""
    model = onnx.ModelProto()
    model.CopyFrom(traced)
    weights = network.state_dict()
    for tensor in model.graph.initializer:
        if tensor.name in weights:
            tensor.CopyFrom(
                onnx.numpy_helper.from_array(weights[tensor.name].cpu().numpy(), tensor.name)
            )
    model = onnxscript.optimizer.optimize(model)
    # The exporter notes source paths and stack traces on everything.
    graph = model.graph
    del graph.value_info[:]
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    model.ir_version = IR_VERSION
    return model.SerializeToString()


def _index(tensor: Any, indices: Sequence[Any]) -> Any:
    """`tensor[rows]` as Gather, which ONNX Runtime runs faster than the exporter's GatherND."""
    if len(indices) > 1:
        raise NotImplementedError("Index only a tensor's first axis, or use index_select.")
    return opset18.Gather(tensor, indices[0], axis=0)


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns about its own internals, and about packages that we do not use."""
    log = logging.getLogger("torch.onnx")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        log.setLevel(level)
