"""ROS parameters, made from settings classes."""

from array import array
from collections.abc import Callable
from dataclasses import replace
from difflib import get_close_matches
from typing import Any, TypeVar

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.node import Node
from rclpy.parameter import Parameter

from ctx_perception.core.errors import CtxError, SettingError
from ctx_perception.core.settings import Settings, Spec

S = TypeVar("S", bound=Settings)


class Parameters:
    """Declares a node's settings as parameters, and passes changes on to whoever follows them."""

    def __init__(self, node: Node, given: dict[str, Parameter]) -> None:
        """`given` holds the values given at start-up."""
        self._node, self._given = node, given
        self._groups: list[tuple[Any, Callable[[Any], None] | None]] = []
        self._showing: tuple[str, Any] | None = None
        node.add_on_set_parameters_callback(self._change)

    def declare(
        self,
        kind: type[S],
        apply: Callable[[S], None] | None = None,
        read_only: tuple[str, ...] = (),
    ) -> S:
        """Return the settings given at start-up.

        `apply` gets the new settings after each later change, and refuses them with a CtxError.
        Without it, all are read-only.
        """
        specs = kind.specs()
        given = {name: _value(self._given[name]) for name in specs if name in self._given}
        # An empty list in a YAML file has no type, and arrives as no value.
        settings = kind(**{name: () if value is None else value for name, value in given.items()})
        for name, spec in specs.items():
            self._node.declare_parameter(
                name,
                _for_ros(getattr(settings, name)),
                _descriptor(spec, apply is None or name in read_only),
                ignore_override=True,
            )
        self._groups.append((settings, apply))
        return settings

    def show(self, name: str, value: Any) -> None:
        """Let a parameter that was left unset display the value in use. It stays unset."""
        value = _for_ros(value)
        if value is not None and self._node.get_parameter_or(name).value != value:
            self._showing = name, value
            self._node.set_parameters([Parameter(name, value=value)])
            self._showing = None

    def unknown(self) -> list[str]:
        """Return a complaint for each name given at start-up that is no parameter of the node."""
        known = [name for settings, _ in self._groups for name in settings.specs()]
        complaints = []
        for name in self._given:
            if not self._node.has_parameter(name):
                close = get_close_matches(name, [*known, "use_sim_time"], 1)
                hint = f"Did you mean '{close[0]}'?" if close else f"It has {', '.join(known)}."
                complaints.append(f"This node has no parameter '{name}', so it is ignored. {hint}")
        return complaints

    def _change(self, parameters: list[Parameter]) -> SetParametersResult:
        values = {parameter.name: _value(parameter) for parameter in parameters}
        if list(values.items()) == [self._showing]:
            return SetParametersResult(successful=True)
        try:
            for name, value in values.items():
                if value is None and self._node.has_parameter(name):  # rclpy would delete it
                    raise SettingError(f"{name} cannot be unset while the node runs.")
            # Every value is checked before any takes effect.
            wanted = [
                replace(old, **{name: values[name] for name in old.specs() if name in values})
                for old, _ in self._groups
            ]
            for index, (old, apply) in enumerate(self._groups):
                if apply and values.keys() & old.specs():
                    apply(wanted[index])
                    self._groups[index] = wanted[index], apply
        except Exception as error:  # the node must outlive any failed change
            reason = str(error) if isinstance(error, CtxError) else repr(error)
            if not isinstance(error, SettingError):
                reason += " The previous settings stay in use."
            self._node.get_logger().warning(f"Refused a parameter change: {reason}")
            return SetParametersResult(successful=False, reason=reason)
        return SetParametersResult(successful=True)


def _for_ros(value: Any) -> Any:
    return (list(value) or [""]) if isinstance(value, tuple) else value


def _value(parameter: Parameter) -> Any:
    return list(parameter.value) if isinstance(parameter.value, array) else parameter.value


def _descriptor(spec: Spec, read_only: bool) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(
        description=spec.description,
        additional_constraints=f"One of: {', '.join(spec.choices)}" if spec.choices else "",
        read_only=read_only,
        # ROS would refuse 1 for a double and [] for a list of strings; Spec.check knows better.
        dynamic_typing=spec.kind in (float, tuple) or spec.default is None,
    )
    if spec.limits and spec.kind is float:
        low, high = map(float, spec.limits)
        descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
    elif spec.limits:
        low, high = map(int, spec.limits)
        descriptor.integer_range = [IntegerRange(from_value=low, to_value=high, step=1)]
    return descriptor
