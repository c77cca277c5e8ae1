"""Which of a detector's ids are tracking ids. Some hold the class, or a constant for "none"."""

from collections import Counter

import numpy as np

from ctx_perception.core.detections import Detections

_MAX_REFUSED = 4096


class GivenIds:
    """What one stream has shown about its ids."""

    def __init__(self) -> None:
        self._refused: set[str] = set()
        self._tracks_objects = False

    def trusted(self, detections: Detections) -> np.ndarray | None:
        """Return (N,) ids, empty where a box has no real one; None if no box has."""
        ids = detections.ids.tolist()
        if not any(ids):
            return None
        if not self._tracks_objects and ids == detections.best_labels.tolist():
            return None
        if len(self._refused) < _MAX_REFUSED:
            self._refused.update(name for name, count in Counter(ids).items() if count > 1)
        kept = ["" if name in self._refused or name.startswith("-") else name for name in ids]
        self._tracks_objects |= any(kept)
        return np.array(kept, object)
