"""ROS parameters, declared from dataclasses and checked by the same code as settings files."""

from dataclasses import dataclass, field, replace
from typing import Any, Generic, Literal, TypeVar

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.node import Node
from rclpy.parameter import Parameter

from sparse4d_ros.errors import InputError, unknown_name
from sparse4d_ros.fields import flatten, nest
from sparse4d_ros.settings import build

T = TypeVar("T")
ROS_OWN = ("use_sim_time", "start_type_description_service")


@dataclass(frozen=True)
class QosOverride:
    """What `qos_overrides.TOPIC.subscription` may set, under ROS's usual names."""

    reliability: Literal["reliable", "best_effort"] | None = None
    durability: Literal["volatile", "transient_local"] | None = None
    history: Literal["keep_last"] = "keep_last"  # every queue is bounded
    depth: int | None = None

    def __post_init__(self) -> None:
        if self.depth is not None and not 1 <= self.depth <= 1000:
            raise InputError(f"depth must be 1 to 1000, not {self.depth}")


@dataclass(frozen=True)
class TopicQos:
    subscription: QosOverride = field(default_factory=QosOverride)


class Parameters(Generic[T]):
    """Declares a node's parameters, and keeps `values` up to date.

    A nested dataclass gives dotted names, and a dict gives whatever names the user adds to its own.
    """

    def __init__(self, node: Node, kind: type[T]) -> None:
        # rclpy has no public way to see what was given but not declared.
        overrides = node._parameter_overrides
        given = {name: item.value for name, item in overrides.items() if name not in ROS_OWN}
        self._known = {name: metadata for name, metadata, _ in flatten(kind())}
        open_ended = tuple(f"{n}." for n, _, value in flatten(kind()) if isinstance(value, dict))
        for name in given:
            if name not in self._known and not name.startswith(open_ended):
                raise unknown_name("parameter", name, [*self._known, *ROS_OWN])
        self.values: T = build(kind, nest(given), "parameters")

        for name, metadata, value in flatten(self.values):
            if not isinstance(value, dict):
                node.declare_parameter(name, value, _descriptor(value, metadata), True)
        for name in given.keys() - self._known.keys():
            node.declare_parameter(name, descriptor=_descriptor(given[name], {}))
        node.add_on_set_parameters_callback(self._on_set)

    def _on_set(self, changes: list[Parameter]) -> SetParametersResult:
        values: Any = self.values
        try:
            for change in changes:
                if change.name in self._known:
                    kind = type(getattr(values, change.name))
                    if isinstance(change.value, str) and kind is not str:
                        raise InputError(f"{change.name} is not text")
                    value = build(kind, change.value, change.name)
                    values = replace(values, **{change.name: value})
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.values = values
        return SetParametersResult(successful=True)


def _descriptor(value: Any, metadata: Any) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(
        description=metadata.get("description", ""),
        read_only=not metadata.get("live"),
        dynamic_typing=True,  # so that 1 will do for 1.0
    )
    if limits := metadata.get("limits"):
        low, high = map(type(value), limits)
        if isinstance(value, float):
            descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
        else:
            descriptor.integer_range = [IntegerRange(from_value=low, to_value=high, step=1)]
    return descriptor
