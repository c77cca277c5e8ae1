"""From the detector's `class_id` to class indices: the model's, and after them any others."""

from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from ctx_perception.core import limits
from ctx_perception.core.errors import SettingError
from ctx_perception.core.labels import COCO_NAME_BY_ID, COCO_NAMES, canonical
from ctx_perception.core.notes import Note, NoteKind
from ctx_perception.core.sizes import typical_size_m
from ctx_perception.formats.class_names import read_class_names
from ctx_perception.refiner.settings import RefinerSettings

_MAX_LABEL_LENGTH = 200  # characters of a class_id that count


class ClassMap(dict[str | None, int]):
    """Maps a `class_id` to its class's index, or padding to -1. Each is worked out once.

    Attributes:
        model_count: Indices under this are the model's classes; others are added as they appear.
        protected: A bool for each index, and a last one for -1.
        log_sizes: Likewise, the logarithms of the least and the most typical size in metres.
    """

    def __init__(
        self, model_classes: Sequence[str], settings: RefinerSettings, protected: Iterable[str] = ()
    ) -> None:
        super().__init__({None: -1})
        self.model_count = len(model_classes)
        self._class_names = list(model_classes)
        self._index = {canonical(name): index for index, name in enumerate(model_classes)}
        self._index_as_spelt = {name: index for index, name in enumerate(model_classes)}
        self._numbering = numbering(settings.class_ids, settings.label_file)
        self._labels: dict[int, str] = {}
        self._asked_for = {
            "classes": settings.classes,
            "protected_classes": settings.protected_classes or (),
        }
        self._published, self._protected = self._keys(settings.classes), self._keys(protected)
        self.protected = np.array(
            [key in self._protected for key in map(canonical, model_classes)] + [False]
        )
        self.log_sizes = np.array([*map(_log_sizes, model_classes), _log_sizes("")])

    def __missing__(self, label: str) -> int:
        index = self.index_of_name(self.name(label))
        self._labels.setdefault(index, label)
        if len(self) < 4 * limits.MAX_CLASSES and len(str(label)) <= _MAX_LABEL_LENGTH:
            self[label] = index
        return index

    def index_of_name(self, name: str) -> int:
        name = name[:_MAX_LABEL_LENGTH]
        index = self._index_as_spelt.get(name, self._index.get(key := canonical(name)))
        if index is None:
            if len(self._class_names) >= self.model_count + limits.MAX_CLASSES:
                return -1
            index = self._index[key] = len(self._class_names)
            self._class_names.append(name)
            self.protected = np.insert(self.protected, index, key in self._protected)
            self.log_sizes = np.insert(self.log_sizes, index, _log_sizes(name), axis=0)
        return index

    @property
    def reported(self) -> np.ndarray:
        """Like `protected`: the detector has given this class."""
        return np.isin(np.arange(len(self.protected)), list(self._labels))

    @property
    def has_numbers(self) -> bool:
        """Some of the detector's classes go by a number."""
        return any(map(is_number, self._class_names))

    def take_over(self, earlier: "ClassMap") -> None:
        """Give every class the index and the spelling that it had under earlier settings."""
        for name in earlier._class_names[self.model_count :]:
            self.index_of_name(name)
        self._labels = earlier._labels

    def name(self, label: str) -> str:
        """Return the class name that a `class_id` stands for."""
        return class_name(label, self._numbering)

    def label(self, index: int) -> str:
        """Return a class's `class_id`, as the detector spells it or would."""
        if index in self._labels:
            return self._labels[index]
        name = self._class_names[index]
        numbers = (
            label for label, other in self._numbering.items() if canonical(other) == canonical(name)
        )
        return next(numbers, name)

    def indices(self, labels: np.ndarray) -> np.ndarray:
        found = map(self.__getitem__, labels.ravel().tolist())
        return np.fromiter(found, np.int64, labels.size).reshape(labels.shape)

    def of_model(self, indices: np.ndarray) -> np.ndarray:
        """Return the indices with -1 for the classes that the model does not know."""
        return np.where(indices < self.model_count, indices, -1)

    def published(self, labels: Iterable[str]) -> np.ndarray:
        """(N,): which labels pass the class filter."""
        return np.array([canonical(self.name(label)) in self._published for label in labels], bool)

    def unseen_names(self) -> Iterator[Note]:
        """Yield a note on each name in the settings that may be a mistake.

        It may also be a class of the detector's own that has not appeared yet, so it is no error.
        """
        for setting, names in self._asked_for.items():
            for name in names:
                if self._keys([name]).isdisjoint(self._index):
                    close = get_close_matches(name, self._class_names, 1)
                    hint = f" Did you mean {close[0]!r}?" if close else ""
                    yield NoteKind.UNSEEN_CLASS.note(setting=setting, name=name, hint=hint)

    def _keys(self, labels: Iterable[str]) -> set[str]:
        """A plural, as in `persons`, also names the class in the singular."""
        keys = {canonical(self.name(label)) for label in labels}
        plurals = keys - self._index.keys()
        return keys | {canonical(key.removesuffix(end)) for key in plurals for end in ("s", "es")}


def is_number(label: str) -> bool:
    """The label is a class number, in digits or as one raw byte, and not a name."""
    text = str(label)
    return text.strip().removesuffix(".0").isdecimal() or (len(text) == 1 and text < " ")


def _log_sizes(name: str) -> np.ndarray:
    return np.log(typical_size_m(name) or (1e-9, 1e9))


def numbering(class_ids: str, label_file: str, prefix: str = "") -> dict[str, str]:
    """Return the name of each numeric `class_id`. `prefix` is that of the two settings' names."""
    if class_ids == "coco_byte":
        return {chr(index): name for index, name in enumerate(COCO_NAMES)} | {"": COCO_NAMES[0]}
    if class_ids == "coco_id":
        return {str(number): name for number, name in COCO_NAME_BY_ID.items()}
    if class_ids == "coco_index":
        return {str(index): name for index, name in enumerate(COCO_NAMES)}
    if label_file:
        names = read_class_names(Path(label_file).expanduser())
        return {str(index): name for index, name in enumerate(names) if name}
    if class_ids == "label_file":
        raise SettingError(
            f"{prefix}class_ids is label_file, but {prefix}label_file is empty. Set that first."
        )
    return {}


def class_name(label: str, names: dict[str, str]) -> str:
    """Return what a `class_id` stands for in a numbering; a name stands for itself."""
    label = str(label)
    return names.get(label) or names.get(label.strip().removesuffix(".0")) or label
