"""Settings as dataclass fields that carry their own description and limits.

The node's parameters, the launch arguments and the command line's flags are all made from such
fields. The launch file runs in ROS's own Python, so this and the settings import nothing from pip.
"""

from collections.abc import Iterator, Mapping
from dataclasses import field, fields, is_dataclass
from typing import Any

from sparse4d_ros.errors import InputError


def setting(
    default: Any, description: str, limits: tuple[float, float] | None = None, live: bool = False
) -> Any:
    """A `live` one can be changed while the node runs. A dict's `limits` hold for its values."""
    about = {"description": description, "limits": limits, "live": live}
    if isinstance(default, dict):
        return field(default_factory=default.copy, metadata=about)
    return field(default=default, metadata=about)


def flatten(settings: Any, prefix: str = "") -> Iterator[tuple[str, Mapping[str, Any], Any]]:
    """The dotted name, the metadata and the value of each field."""
    for item in fields(settings):
        value = getattr(settings, item.name)
        if is_dataclass(value):
            yield from flatten(value, f"{prefix}{item.name}.")
        else:
            yield prefix + item.name, item.metadata, value


def nest(dotted: dict[str, Any]) -> dict[str, Any]:
    """{"a.b": 1} as {"a": {"b": 1}}."""
    groups: dict[str, dict[str, Any]] = {}
    for name, value in dotted.items():
        group, dot, rest = name.partition(".")
        if dot:
            groups.setdefault(group, {})[rest] = value
    plain = {name: value for name, value in dotted.items() if "." not in name}
    return {name: nest(group) for name, group in groups.items()} | plain


def check_limits(settings: Any) -> None:
    for name, about, value in flatten(settings):
        if limits := about.get("limits"):
            for number in value.values() if isinstance(value, dict) else [value]:
                if not limits[0] <= number <= limits[1]:
                    raise InputError(f"{name} must be {limits[0]} to {limits[1]}, not {number}")
