"""Settings declared once. ROS parameters, flags and the reference page are made from them."""

import math
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any, TypeVar

from ctx_perception.core.errors import SettingError

T = TypeVar("T")


@dataclass(frozen=True)
class Spec:
    """What one setting means and may hold. One whose default is None may be left unset."""

    default: Any
    kind: type
    description: str
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()

    def check(self, name: str, value: Any) -> Any:
        """Return the value as the setting's own type, or raise SettingError."""
        kind = self.kind
        if value is None and self.default is None:
            return None
        if kind is tuple:
            if not isinstance(value, list | tuple) or not all(isinstance(v, str) for v in value):
                raise SettingError(f"{name} must be a list of names, not {value!r}.")
            return tuple(item for item in value if item)  # [""] is ROS's way to write an empty list
        accepted, wanted = _KINDS[kind]
        if not isinstance(value, accepted) or (isinstance(value, bool) and kind is not bool):
            raise SettingError(f"{name} must be {wanted}, not {value!r}.")
        value = kind(value)
        low, high = self.limits or (-math.inf, math.inf)
        if kind in (int, float) and not low <= value <= high:
            raise SettingError(f"{name} must be between {low:g} and {high:g}, not {value!r}.")
        if self.choices and value not in self.choices:
            raise SettingError(f"{name} must be one of {', '.join(self.choices)}, not {value!r}.")
        return value


_KINDS: dict[type, tuple[type, str]] = {
    bool: (bool, "true or false"),
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    str: (str, "text"),
}


def setting(
    default: T,
    description: str,
    limits: tuple[float, float] | None = None,
    choices: tuple[str, ...] = (),
    kind: type | None = None,
) -> T:
    """Declare a field of a Settings dataclass. `kind` is needed where the default is None."""
    spec = Spec(default, kind or type(default), description, limits, choices)
    return field(default=default, metadata={"spec": spec})


@dataclass(frozen=True)
class Settings:
    """Base of the frozen settings dataclasses: every value is checked when one is built."""

    def __post_init__(self) -> None:
        for name, spec in self.specs().items():
            object.__setattr__(self, name, spec.check(name, getattr(self, name)))

    @classmethod
    def specs(cls) -> dict[str, Spec]:
        return {item.name: item.metadata["spec"] for item in fields(cls)}
