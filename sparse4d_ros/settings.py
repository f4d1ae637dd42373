"""YAML files to dataclasses, with errors that name the file and the key."""

import math
from dataclasses import MISSING, fields, is_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from ruamel.yaml import YAML, YAMLError

from sparse4d_ros.errors import InputError, unknown_name

T = TypeVar("T")
MAX_FILE_BYTES = 1 << 20


def read_yaml(path: Path) -> Any:
    """Parse YAML 1.2, in which `1e-3` is a number and a repeated key is an error."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over 1 MB, too large for a settings file")
        return YAML(typ="safe", pure=True).load(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None


def build(kind: type[T], data: Any, where: str) -> T:
    """Check parsed `data` against the annotations of the dataclass `kind`, and construct it."""
    built: T = _convert(kind, data, where)
    return built


def _convert(kind: Any, value: Any, where: str) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return _convert_either(arguments, value, where)
    if origin is Literal:
        if value not in arguments:
            raise InputError(f"{where}: {unknown_name('value', str(value), map(str, arguments))}")
        return value
    if origin is tuple:
        return _convert_list(arguments, value, where)
    if origin is dict and isinstance(value, dict):
        return {str(key): _convert(arguments[1], v, f"{where}: {key}") for key, v in value.items()}
    if is_dataclass(kind) and isinstance(value, dict):
        return _convert_fields(kind, value, where)
    if kind in (int, float) and type(value) in (int, float):
        if math.isfinite(value) and kind(value) == value:
            return kind(value)
    elif kind is Any or type(value) is kind:
        return value
    names = {int: "a whole number", float: "a number", str: "text", bool: "true or false"}
    raise InputError(f"{where}: expected {names.get(kind, 'keys with values')}, found {value!r}")


def _convert_either(kinds: tuple[Any, ...], value: Any, where: str) -> Any:
    if value is None and NoneType in kinds:
        return None
    *others, last = (kind for kind in kinds if kind is not NoneType)
    for kind in others:
        try:
            return _convert(kind, value, where)
        except InputError:
            continue
    return _convert(last, value, where)


def _convert_list(kinds: tuple[Any, ...], value: Any, where: str) -> tuple[Any, ...]:
    if not isinstance(value, list | tuple):
        raise InputError(f"{where}: expected a list, found {value!r}")
    if kinds[-1] is Ellipsis:
        kinds = kinds[:1] * len(value)
    if len(kinds) != len(value):
        raise InputError(f"{where}: expected {len(kinds)} values, found {len(value)}")
    return tuple(_convert(kinds[i], item, f"{where}[{i}]") for i, item in enumerate(value))


def _convert_fields(kind: Any, value: dict[Any, Any], where: str) -> Any:
    hints = get_type_hints(kind)
    for key in value:
        if key not in hints:
            raise InputError(f"{where}: {unknown_name('key', str(key), hints)}")
    for field in fields(kind):
        if field.name not in value and field.default is field.default_factory is MISSING:
            raise InputError(f"{where}: the key '{field.name}' is missing")
    converted = {key: _convert(hints[key], item, f"{where}: {key}") for key, item in value.items()}
    try:
        return kind(**converted)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
