"""YAML files to dataclasses, with errors that name the file and the key."""

import re
import reprlib
from dataclasses import is_dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from sparse4d_ros.errors import InputError, unknown_name

T = TypeVar("T")
MAX_FILE_BYTES = 1 << 20
MAX_VALUES = 100_000  # once aliases are written out
MAX_DEPTH = 50
EXPECTED = {  # by the first word of pydantic's name for the error
    "int": "a whole number",
    "float": "a number",
    "finite": "a number",
    "string": "text",
    "bool": "true or false",
    "tuple": "a list",
    "dict": "keys with values",
    "dataclass": "keys with values",
}


def read_yaml(path: Path) -> Any:
    """Parse YAML 1.2, in which `1e-3` is a number and a repeated key is an error."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over 1 MB, too large for a settings file")
        return parse_yaml(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def parse_yaml(text: bytes, where: str) -> Any:
    # YAML allows a tab wherever it does not indent, and the parser does not.
    text = re.sub(rb"(?<=\S)[ \t]+", lambda gap: b" " * len(gap[0]), text)
    yaml = YAML(typ="safe", pure=True)
    # No setting is a date, so what looks like one is text.
    yaml.constructor.yaml_constructors = yaml.constructor.yaml_constructors | {
        "tag:yaml.org,2002:timestamp": lambda _, node: node.value
    }
    yaml.max_depth = MAX_DEPTH
    try:
        tree = yaml.compose(text)
        _refuse_endless(tree)
        return tree and yaml.constructor.construct_document(tree)
    except (YAMLError, ValueError, TypeError, KeyError) as error:  # a bad `!!int` is a ValueError
        raise InputError(f"{where} is not valid YAML: {error}") from None


def _refuse_endless(tree: Node) -> None:
    waiting = [(tree, 0)]
    for node, depth in waiting:
        if isinstance(node, MappingNode):
            waiting += ((part, depth + 1) for pair in node.value for part in pair)
        elif isinstance(node, SequenceNode):
            waiting += ((item, depth + 1) for item in node.value)
        if len(waiting) > MAX_VALUES or depth > MAX_DEPTH:
            raise ValueError(f"it stands for over {MAX_VALUES:,} values or {MAX_DEPTH} levels")


def build(kind: type[T], data: Any, where: str) -> T:
    """Check parsed `data` against the annotations of the dataclass `kind`, and construct it."""
    try:
        built: T = _adapter(kind).validate_python([_as_typed(data)])[0]  # type: ignore[arg-type]
    except ValidationError as failure:
        # A misspelt key is also a missing one, and the spelling says more.
        error = min(failure.errors(), key=lambda error: error["type"] == "missing")
        raise InputError(f"{where}{_describe(kind, error)}") from None
    return built


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    """Of a list, as pydantic lets a plain dataclass inherit a config but not be given one."""
    return TypeAdapter(list[kind], config=ConfigDict(extra="forbid", allow_inf_nan=False))


def _as_typed(value: Any) -> Any:
    """Keys and truth values as text: a camera may be called 3, and `true` is not the number 1."""
    if isinstance(value, dict):
        return {str(key): _as_typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_typed(item) for item in value]
    return str(value).lower() if isinstance(value, bool) else value


def _describe(kind: Any, error: Any) -> str:
    """The keys that lead to a mistake, and what it is."""
    path, problem, found = "", error["type"], error["input"]
    for key in error["loc"][1:]:
        hints = get_type_hints(kind) if is_dataclass(kind) else {}
        if problem == "unexpected_keyword_argument" and hints and key not in hints:
            return f"{path}: {unknown_name('key', key, hints)}"
        if not hints and get_origin(kind) not in (dict, tuple):
            break  # the rest names one member of a union
        path += f"[{key}]" if isinstance(key, int) else f": {key}"
        kind = hints.get(key) or get_args(kind)[get_origin(kind) is dict]
        if type(None) in get_args(kind):
            kind = get_args(kind)[0]
    if problem == "literal_error":
        return f"{path}: {unknown_name('value', str(found)[:80], map(str, get_args(kind)))}"
    if problem == "value_error":
        return f"{path}: {error['ctx']['error']}"
    if problem == "missing":
        return f"{path} is missing"
    expected = EXPECTED.get(problem.partition("_")[0])
    return f"{path}: {f'expected {expected}' if expected else error['msg']}, found {_short(found)}"


_short = reprlib.Repr().repr
