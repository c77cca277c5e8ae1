"""Quantises an ONNX network to int8 with NNCF, as a process of its own."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ctx_perception.core.errors import ModelError
from ctx_perception.runtime.cache import run_converter

_CONVOLUTIONS = ("Convolution", "GroupConvolution")
_SMALL_KERNEL = 3
_CLIPPED_FRACTION = 2e-5  # of a layer's activations, in the image where they are largest


def quantise(source: str, folder: Path) -> None:
    """Replace the inputs in the folder, which are `.npy` files, with `int8.xml` and its weights."""
    # NNCF and OpenVINO's converter send usage reports unless this package fails to import.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import nncf
    import openvino

    inputs = sorted(folder.glob("*.npy"))
    # Converting makes each SiLU one operation, which the engine can merge into its convolution.
    model = openvino.convert_model(source)
    operations = model.get_ordered_ops()
    wanted = int8_operations(operations)
    if not wanted:
        raise ModelError(f"{source} has no layers to quantise. Set precision to auto.")
    scope = getattr(nncf, "Scope", None) or nncf.IgnoredScope  # renamed in 3.5
    others = _names(op for op in operations if op.get_type_name() != "Constant") - wanted
    # Without VNNI, sums of products saturate at 16 bits. Pixels use their whole range, so a layer
    # that reads them needs 7-bit weights: DETR loses 2 AP otherwise.
    first = next(op for op in operations if op.get_type_name() in _CONVOLUTIONS)
    fix = nncf.OverflowFix
    quantised = nncf.quantize(
        model,
        nncf.Dataset(inputs, np.load),
        subset_size=len(inputs),
        preset=nncf.QuantizationPreset.MIXED,
        ignored_scope=scope(names=sorted(others), validate=False),
        advanced_parameters=nncf.AdvancedQuantizationParameters(
            activations_range_estimator_params=_range_estimator(),
            overflow_fix=fix.FIRST_LAYER if first.get_friendly_name() in wanted else fix.DISABLE,
            # It fits the calibration images, and raises the error on others.
            disable_bias_correction=True,
        ),
    )
    openvino.save_model(quantised, folder / "int8.xml", compress_to_fp16=False)
    for path in inputs:
        path.unlink()


def _range_estimator() -> Any:
    """The largest activations are on objects, so only spikes are clipped.

    With the plain maximum, one spike in one image makes a layer's steps too coarse for all.
    """
    from nncf.quantization import range_estimator as ranges

    statistic, kind, over_images = (
        ranges.StatisticsCollectorParameters,
        ranges.StatisticsType,
        ranges.AggregatorType,
    )
    return ranges.RangeEstimatorParameters(
        min=statistic(kind.MIN, over_images.MEAN),
        max=statistic(kind.QUANTILE, over_images.MAX, quantile_outlier_prob=_CLIPPED_FRACTION),
    )


def int8_operations(operations: list[Any]) -> set[str]:
    """Name the convolutional layers and what leads up to them.

    Floats remain where 256 levels are too few and little time is spent: in attention and
    transformers, in depthwise layers, in the decoding of boxes, and in a small first layer.
    """
    # A single output is Ultralytics' integral over a box side's distribution, or an objectness.
    layers = [
        op
        for op in operations
        if op.get_type_name() in _CONVOLUTIONS
        and op.output(0).partial_shape[1].get_min_length() > 1
    ]
    sensitive = (op for op in operations if op.get_type_name() in ("GroupConvolution", "MatMul"))
    names = _with_ancestors(layers) - _names(sensitive)
    if layers and layers[0].input(1).get_shape()[-1] <= _SMALL_KERNEL:
        names -= _names(layers[:1])
    return names


def _with_ancestors(operations: list[Any]) -> set[str]:
    names, waiting = set(), list(operations)
    while waiting:
        if (operation := waiting.pop()).get_friendly_name() not in names:
            names.add(operation.get_friendly_name())
            waiting += (value.get_node() for value in operation.input_values())
    return names


def _names(operations: Iterable[Any]) -> set[str]:
    return {operation.get_friendly_name() for operation in operations}


if __name__ == "__main__":
    run_converter(quantise)
