"""`evaluate`, `train` and the studies as commands, on small and ten-times-large files."""

from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.bench_files import command_row
from benchmarks.bench_scoring import BOXES, write_scenes
from benchmarks.timing import Row


def measure() -> list[Row]:
    rows = []
    with TemporaryDirectory() as folder:
        labels, results, other_labels, others = (Path(folder, f"{name}.json") for name in "abcd")
        labelled, model = ("--labels", labels), ("--model", "generic")
        fitted = "--train", others, "--train-labels", other_labels
        commands = {
            "evaluate": (*labelled, *model, "--report", Path(folder, "report.html")),
            "train": (*labelled, "-o", Path(folder, "model.onnx")),
            "analyze cooccurrence": ("--images", labels, "--report", Path(folder, "pairs.html")),
            "analyze out-of-context": (*labelled, *model, "--train-labels", other_labels),
            "analyze paper": (*labelled, *model, *fitted),
            "analyze iterations": (*labelled, *model, *fitted),
            "analyze relations": (*labelled, *fitted, "--seeds", 1),
        }
        for images in (30, 300):
            write_scenes(labels, results, images)
            write_scenes(other_labels, others, images, first_id=images)
            given = f"{images} images x {BOXES} boxes"
            rows += [command_row(name, given, results, *flags) for name, flags in commands.items()]
    return rows
