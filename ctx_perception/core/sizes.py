"""How large things usually are. Model-written from general knowledge; nobody has measured them."""

from ctx_perception.core.labels import canonical

# The least and the most, in metres, that the longer side of a whole object's box usually spans.
# fmt: off
TYPICAL_SIZES_M: dict[str, tuple[float, float]] = {
    "person": (0.4, 2.1), "bicycle": (0.7, 2.0), "car": (1.4, 5.5), "motorcycle": (0.9, 2.6),
    "airplane": (5, 80), "bus": (2.5, 19), "train": (3, 300), "truck": (1.8, 19),
    "boat": (1.5, 300), "traffic light": (0.3, 1.5), "fire hydrant": (0.4, 1.2),
    "stop sign": (0.4, 1.2), "parking meter": (0.3, 1.7), "bench": (0.6, 3.0),
    "bird": (0.08, 1.5), "cat": (0.2, 0.9), "dog": (0.25, 1.4), "horse": (1.0, 2.8),
    "sheep": (0.5, 1.6), "cow": (1.0, 2.8), "elephant": (1.5, 7), "bear": (0.8, 3.0),
    "zebra": (1.0, 2.6), "giraffe": (2, 6), "backpack": (0.3, 0.75), "umbrella": (0.3, 3.5),
    "handbag": (0.2, 0.7), "tie": (0.1, 0.7), "suitcase": (0.4, 1.1), "frisbee": (0.18, 0.32),
    "skis": (0.8, 2.1), "snowboard": (0.8, 1.8), "sports ball": (0.04, 0.35), "kite": (0.4, 12),
    "baseball bat": (0.5, 1.1), "baseball glove": (0.2, 0.4), "skateboard": (0.35, 1.1),
    "surfboard": (1.0, 3.3), "tennis racket": (0.35, 0.75), "bottle": (0.1, 0.38),
    "wine glass": (0.12, 0.28), "cup": (0.07, 0.2), "fork": (0.08, 0.25), "knife": (0.1, 0.38),
    "spoon": (0.08, 0.35), "bowl": (0.11, 0.42), "banana": (0.1, 0.3), "apple": (0.05, 0.12),
    "sandwich": (0.08, 0.32), "orange": (0.05, 0.12), "broccoli": (0.03, 0.25),
    "carrot": (0.03, 0.28), "hot dog": (0.1, 0.3), "pizza": (0.12, 0.55), "donut": (0.06, 0.14),
    "cake": (0.06, 0.55), "chair": (0.45, 1.3), "couch": (1.1, 3.4), "potted plant": (0.2, 2.2),
    "bed": (1.3, 2.9), "dining table": (0.8, 3.5), "toilet": (0.45, 1.0), "tv": (0.38, 1.7),
    "laptop": (0.26, 0.52), "mouse": (0.06, 0.15), "remote": (0.09, 0.27),
    "keyboard": (0.26, 0.55), "cell phone": (0.07, 0.19), "microwave": (0.42, 0.85),
    "oven": (0.55, 1.4), "toaster": (0.2, 0.45), "sink": (0.35, 1.1), "refrigerator": (0.8, 2.1),
    "book": (0.15, 0.45), "clock": (0.1, 1.0), "vase": (0.12, 0.7), "scissors": (0.09, 0.27),
    "teddy bear": (0.15, 0.9), "hair drier": (0.15, 0.35), "toothbrush": (0.1, 0.26),
}
# fmt: on
_BY_KEY = {canonical(name): sizes for name, sizes in TYPICAL_SIZES_M.items()}


def typical_size_m(name: str) -> tuple[float, float] | None:
    return _BY_KEY.get(canonical(name))
