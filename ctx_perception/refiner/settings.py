"""The refiner's settings, shared by the context node, the commands and Python."""

from dataclasses import dataclass

from ctx_perception.core.settings import Settings, setting

_NUMBERINGS = ("names", "coco_index", "coco_id", "coco_byte", "label_file")


@dataclass(frozen=True)
class RefinerSettings(Settings):
    iterations: int = setting(
        1, "Rounds of rescoring. 0 passes the input through untouched.", (0, 50)
    )
    model: str = setting("generic", "A bundled model's name, or the path of a model file.")
    relabel: bool = setting(True, "Let a doubtful box take another of the detector's hypotheses.")
    relabel_below: float = setting(
        0.4, "Only a box whose refined score is under this may be relabelled.", (0, 1)
    )
    min_score: float | None = setting(
        None,
        "A box whose refined score is under this is removed. 0 keeps every box. Unset, it is the"
        " model's own, which keeps the recall that the detector has at its best F1.",
        (0, 1),
        kind=float,
    )
    protected_classes: tuple[str, ...] | None = setting(
        None,
        "Never relabelled, and never removed where the detector alone would publish them, except as"
        " duplicates. Unset, they are the model's own: person, for the bundled ones.",
        kind=tuple,
    )
    memory: bool = setting(True, "In a stream, count an object's history and give it a stable id.")
    max_age: float = setting(
        1.5, "Seconds that a lost track waits. A still object in the map waits for good.", (0, 60)
    )
    coast: float = setting(
        0.0, "Seconds to carry a missed object forward. 0 invents no boxes.", (0, 5)
    )
    class_ids: str = setting(
        "names",
        "What a numeric class_id means: a name like any other, an index into the 80 COCO classes,"
        " a COCO category id, that index as one raw byte, or an index into label_file.",
        choices=_NUMBERINGS,
    )
    label_file: str = setting("", "Class names, one a line, for class_ids: label_file.")
    second_class_ids: str = setting(
        "names", "The same as class_ids, for the second opinion.", choices=_NUMBERINGS
    )
    second_label_file: str = setting(
        "",
        "Every class that the second detector knows, one a line, for second_class_ids: label_file.",
    )
    classes: tuple[str, ...] = setting(
        (), "Publish only these classes; the rest still serve as context. Empty publishes all."
    )
