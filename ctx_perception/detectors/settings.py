"""The detector's settings, shared by the detector node, the commands and Python."""

import re
from dataclasses import dataclass

from ctx_perception.core.errors import SettingError
from ctx_perception.core.settings import Settings, setting
from ctx_perception.models.catalog import DEFAULT_DETECTOR


@dataclass(frozen=True)
class DetectorSettings(Settings):
    detector: str = setting(
        DEFAULT_DETECTOR,
        "A Hugging Face model or its folder, a torchvision detector such as"
        " fasterrcnn_resnet50_fpn, or the path of a YOLO .onnx file.",
    )
    device: str = setting("auto", "auto (CUDA where there is one), cpu, cuda or cuda:N.")
    precision: str = setting(
        "auto",
        "auto uses 16-bit floats where the hardware has them. int8 is faster on an x86 CPU, for"
        " DETR and .onnx files; on a GPU it means auto.",
        choices=("auto", "fp32", "int8"),
    )
    min_score: float = setting(
        0.005, "Drop boxes under this score. Keep it low: context can rescue a weak box.", (0, 1)
    )
    max_boxes: int = setting(100, "Keep at most this many boxes a frame, best first.", (1, 1000))
    input_size: int = setting(
        0,
        "Longest side of the network's input, in pixels. 0 takes the detector's usual size.",
        (0, 4096),
    )
    threads: int = setting(0, "CPU threads for the network. 0 takes every core, up to 8.", (0, 256))
    weights: str = setting("", "A torchvision detector's .pth file, in place of its download.")
    label_file: str = setting("", "Class names, one a line, in place of the detector's own.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,2})?", self.device):
            raise SettingError(f"device must be auto, cpu, cuda or cuda:N, not {self.device!r}.")
        if not self.detector.strip():
            raise SettingError(f"detector must name a model, such as {DEFAULT_DETECTOR}.")
        if 0 < self.input_size < 32:
            raise SettingError(f"input_size must be 0 or at least 32, not {self.input_size}.")
