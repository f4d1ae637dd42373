"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sparse4d_ros.errors import InputError
from sparse4d_ros.fields import flatten, nest
from sparse4d_ros.perception.settings import PerceptionSettings

Recording = Annotated[Path, Argument(help="A bag, or a dataroot in nuScenes' format.")]
Model = Annotated[
    str | None,
    Option(help="A model's name or file. Default: the checkpoint's own, else sparse4dv3_r50."),
]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Rig = Annotated[str | None, Option(help="A rig's name or file.")]
Sweeps = Annotated[bool, Option("--sweeps", help="Every exposure, not only the keyframes.")]
Smooth = Annotated[bool, Option("--smooth", help="Smooth the tracks with hindsight.")]
Version = Annotated[str | None, Option(help="A dataroot's folder of tables, such as v1.0-mini.")]
Split = Annotated[str | None, Option(help="A nuScenes split, such as val, or 'all'.")]
Scenes = Annotated[list[str] | None, Option("--scene", help="Only this scene. May be repeated.")]
Future = Annotated[
    int | None,
    Option(help="Later frames to look at, for a model trained so. Default: the model's number."),
]
Command = Callable[..., None]


def with_settings(*only: str, without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Gives a command a flag for each of the PerceptionSettings, in place of its `settings`."""
    chosen = {
        name: (about, default)
        for name, about, default in flatten(PerceptionSettings())
        if (group := name.partition(".")[0]) not in without and (group in only or not only)
    }

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_flags(**given: Any) -> None:
            from sparse4d_ros.settings import build

            values = {name: _parsed(name, given.pop(name.replace(".", "_"))) for name in chosen}
            command(settings=build(PerceptionSettings, nest(values), "options"), **given)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]
        flags = [_flag(name, *rest) for name, rest in chosen.items()]
        with_flags.__signature__ = inspect.Signature(own + flags)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {one.name: one.annotation for one in own + flags}
        return with_flags

    return decorate


def _flag(name: str, about: Mapping[str, Any], default: Any) -> inspect.Parameter:
    kind: Any = type(default)
    panel = name.partition(".")[0].title() if "." in name else "Perception"
    option = Option(help=about["description"], rich_help_panel=panel)
    if kind is dict:
        kind, default, option.metavar = list[str], [], "NAME=VALUE"
    return inspect.Parameter(
        name.replace(".", "_"),
        inspect.Parameter.KEYWORD_ONLY,
        default=default,
        annotation=Annotated[kind, option],
    )


def _parsed(name: str, value: Any) -> Any:
    if not isinstance(value, list):
        return value
    if not all("=" in pair for pair in value):
        raise InputError(f"give each of {name} as NAME=VALUE")
    return dict(pair.split("=", 1) for pair in value)
