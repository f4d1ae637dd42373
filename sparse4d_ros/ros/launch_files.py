"""What the launch file must know of the user's files. It runs in ROS's own Python, so this reads
them with PyYAML's libyaml, the parser that ROS will use on them too, and leaves values as text."""

import logging
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path

import yaml

from sparse4d_ros.errors import InputError
from sparse4d_ros.files import CONFIG

MAX_BYTES, MAX_DEPTH = 1 << 20, 32
SECTION = "ros__parameters"
log = logging.getLogger("launch.sparse4d")


def parameters_in(path: Path, node: str) -> dict[str, str]:
    """Those for `node`, by dotted name. Refuses the mistakes that ROS passes over in silence."""
    sections: dict[str, dict[str, str]] = defaultdict(dict)  # by the node name that heads them
    for document in _documents(path, aliases=False):
        for keys, value in _leaves(document):
            if SECTION not in keys[:-1]:
                continue  # ROS refuses this itself
            at = keys.index(SECTION)
            heading = posixpath.join("/", *(key.strip("/") for key in keys[:at]))
            name = ".".join(keys[at + 1 :])
            if name in sections[heading] and _names(heading, node):
                raise InputError(f"{path}, line {value.start_mark.line + 1}: {name} is set twice")
            sections[heading][name] = value.value if isinstance(value, yaml.ScalarNode) else ""
    ours = [heading for heading in sections if _names(heading, node)]
    if not ours:
        raise InputError(f"{path} has no '{SECTION}' under '{node}' or '/**'")
    has_its_own = any("*" not in posixpath.basename(heading) for heading in ours)
    for heading in (heading for heading in sections if heading not in ours):
        (space, name), (our_space, our_name) = posixpath.split(heading), posixpath.split(node)
        slip = f"{path}: the section '{heading}' does not apply to the node, which is '{node}'"
        if _is_misspelt(name, our_name):
            raise InputError(slip)
        if name == our_name and not has_its_own:
            if "/" in (space, our_space):
                raise InputError(slip)
            log.warning(slip)  # it may be another vehicle's
    return {name: text for heading in ours for name, text in sections[heading].items()}


def base_frame_of(rig: str) -> str:
    """The node says what is wrong with a rig that cannot be read."""
    shipped = CONFIG / "rigs" / f"{rig}.yaml"
    with suppress(InputError):
        for document in _documents(shipped if shipped.is_file() else Path(rig).expanduser()):
            for key, value in document.value if isinstance(document, yaml.MappingNode) else ():
                if key.value == "base_frame" and value.tag.endswith(":str") and value.value:
                    return str(value.value).lstrip("/")
    return "base_link"


def _documents(path: Path, aliases: bool = True) -> list[yaml.Node]:
    try:
        with path.open("rb") as file:
            text, depth = file.read(MAX_BYTES + 1), 0
        if len(text) > MAX_BYTES:
            raise InputError(f"{path} is over 1 MB, too large for a settings file")
        for event in yaml.parse(text, yaml.CSafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise InputError(f"{path} is nested more than {MAX_DEPTH} deep")
            if isinstance(event, yaml.AliasEvent) and not aliases:
                raise InputError(f"{path} has the alias *{event.anchor}, and ROS takes none")
        return list(yaml.compose_all(text, yaml.CSafeLoader))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None


def _leaves(tree: yaml.Node, keys: tuple[str, ...] = ()) -> Iterator[tuple[list[str], yaml.Node]]:
    if isinstance(tree, yaml.MappingNode):
        for key, branch in tree.value:
            yield from _leaves(branch, (*keys, str(key.value)))
    else:
        yield list(keys), tree


def _names(heading: str, node: str) -> bool:
    """By ROS's rules: * stands for one part of a name, and ** for any number."""
    wildcards = {"*": "/[^/]+", "**": "(/[^/]+)*"}
    parts = re.sub(r"(/\*\*)+", "/**", heading).split("/")[1:]
    return bool(re.fullmatch("".join(wildcards.get(p, f"/{re.escape(p)}") for p in parts), node))


def _is_misspelt(name: str, ours: str) -> bool:
    """A longer name, such as sparse4d_bridge, is taken for another node's."""
    if name.startswith(f"{ours}_"):
        return name in (f"{ours}_node", f"{ours}_ros")
    return name != ours and SequenceMatcher(None, name.lower(), ours).ratio() > 0.8
