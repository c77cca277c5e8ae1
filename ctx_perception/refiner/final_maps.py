"""The map of each world that a recording passes through, as it stood at the end."""

from msgspec.structs import replace

from ctx_perception.core.frames import Frame
from ctx_perception.core.object_map import ObjectMap
from ctx_perception.refiner.refiner import Refiner


class FinalMaps:
    """Show it each frame before the refiner sees it: a refiner gives only its latest world."""

    def __init__(self, refiner: Refiner) -> None:
        self._refiner = refiner
        self._world: str | None = None
        self._maps: dict[str, ObjectMap] = {}

    def before(self, frame: Frame) -> None:
        if frame.pose is not None and frame.stamp_ns is not None and frame.world != self._world:
            self._keep()
            self._world = frame.world

    def finish(self) -> list[ObjectMap]:
        """Return a map for each world, with class names in place of class numbers."""
        self._keep()
        return list(self._maps.values())

    def _keep(self) -> None:
        if self._world is not None:
            found, name_of = self._refiner.object_map(), self._refiner.class_name
            own = found.objects if found.frame_id == self._world else []
            objects = [replace(item, label=name_of(item.label)) for item in own]
            self._maps[self._world] = ObjectMap(frame_id=self._world, objects=objects)
