"""Sparse4D on live cameras, on a recording (bag:=PATH) or on generated scenes (demo:=true).

`ros2 launch` runs this file in ROS's own Python, so it imports nothing that pip installs.
"""

import posixpath
import shutil
import sys
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import yaml
from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.substitutions import LaunchConfiguration
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from sparse4d_ros.errors import InputError, unknown_name
from sparse4d_ros.fields import flatten
from sparse4d_ros.files import CONFIG
from sparse4d_ros.perception.settings import PerceptionSettings
from sparse4d_ros.ros.environment import dds_profile, localhost_only

FOR_PERCEPTION = {
    name: (type(default), about["description"])
    for name, about, default in flatten(PerceptionSettings())
    if not isinstance(default, dict)
}
# An argument that is left out sets nothing, so it cannot hide a value in the params_file.
ARGUMENTS = FOR_PERCEPTION | {
    "rig": (str, "A rig's name or file. Default: nuscenes, or what the bag holds."),
    "params_file": (Path, "A YAML file of the node's parameters."),
    "calibration": (str, "A recording that calibrates int8. Default: what is played."),
    "bag": (Path, "Play this bag or nuScenes dataroot, then end."),
    "scene": (str, "Play only this scene of the dataroot."),
    "sweeps": (bool, "Play every exposure of the dataroot, not only its keyframes."),
    "demo": (bool, "Play a generated scene to the demo model, then end."),
    "loop": (bool, "Play again and again."),
    "allow_live": (bool, "Play even though another node publishes cameras or the ego pose."),
    "rviz": (bool, "Open RViz."),
    "use_sim_time": (bool, "Take the node's clock from /clock."),
    "namespace": (str, "The namespace of the node and of its relative topics."),
}
FOR_NODE = (*FOR_PERCEPTION, "rig", "calibration", "image_wait", "use_sim_time")
PLAYER_STALL_S = 0.25  # on a busy computer, between two images of one frame
FOR_PLAYER = ("scene", "sweeps", "loop", "allow_live", "rig")


def generate_launch_description() -> LaunchDescription:
    declarations = [
        DeclareLaunchArgument(name, default_value="", description=description)
        for name, (_, description) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=start)])


def start(context: LaunchContext) -> list[Node]:
    given = read_arguments(context)
    recording = "demo" if given.get("demo") else str(given.get("bag", ""))
    files = [given["params_file"]] if "params_file" in given else []
    settings = (parameters_in(files[0], node_name(context, given)) if files else {}) | given
    if recording:
        defaults = {"calibration": recording, "image_wait": PLAYER_STALL_S}
        given |= {name: settings.get(name) or value for name, value in defaults.items()}
    if given.get("demo") and not (settings.get("model") or settings.get("checkpoint")):
        given["model"] = "demo"

    is_confined = given.get("demo") and not given.get("allow_live")
    environment = localhost_only(context.environment) if is_confined else {}
    environment |= dds_profile({**context.environment, **environment})
    common = {
        "namespace": given.get("namespace", ""),
        "additional_env": environment,
        "output": "screen",
        # launch leaves its children running when it is terminated or killed.
        "prefix": [
            "setpriv --pdeathsig TERM " if shutil.which("setpriv") else "",
            LaunchConfiguration("launch-prefix", default=""),
        ],
    }
    # In a vehicle's larger launch, this node's end must not stop the others.
    on_exit = end if recording or started_by_hand() else None

    def ours(program: str, name: str, *values: Any) -> Node:
        what = {"package": "sparse4d_ros", "executable": program, "exec_name": program}
        return Node(name=name, parameters=list(values), on_exit=on_exit, **what, **common)

    chosen = typed(given, FOR_NODE, rig_from_player=bool(recording))
    actions = [ours("node", "sparse4d", *files, chosen)]
    if recording:
        chosen = typed(settings, FOR_PLAYER, recording=recording)
        actions.append(ours("player", "sparse4d_player", chosen))
    if given.get("rviz"):
        sim_time = {"use_sim_time": bool(recording) or given.get("use_sim_time", False)}
        what = {"package": "rviz2", "executable": "rviz2", "exec_name": "rviz2"}
        layout = ["-d", str(CONFIG / "perception.rviz")]
        actions.append(Node(arguments=layout, parameters=[sim_time], **what, **common))
    return actions


def read_arguments(context: LaunchContext) -> dict[str, Any]:
    if started_by_hand():
        for name in (word.partition(":=")[0] for word in context.argv if ":=" in word):
            if name not in ARGUMENTS and not name.startswith("launch-prefix"):
                raise unknown_name("launch argument", name, ARGUMENTS)
    texts = {name: context.launch_configurations[name] for name in ARGUMENTS}
    given = {name: parse(name, text) for name, text in texts.items() if text}
    if given.get("demo") and given.get("bag"):
        raise InputError("give bag:=PATH or demo:=true, not both")
    if given.get("scene") and not given.get("bag"):
        raise InputError("scene:= needs bag:=, a nuScenes dataroot")
    if given.get("rviz") and not shutil.which("rviz2"):
        raise InputError("rviz:=true needs rviz2, which is not installed")
    return given


def parse(name: str, text: str) -> Any:
    kind = ARGUMENTS[name][0]
    if kind is Path:
        if not (path := Path(text).expanduser().absolute()).exists():
            raise InputError(f"{name}:= names {path}, which does not exist")
        return path
    truths = {"true": True, "1": True, "false": False, "0": False}
    try:
        return truths[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        wanted = {bool: "true or false", int: "a whole number"}.get(kind, "a number")
        raise InputError(f"{name}:= must be {wanted}, not '{text}'") from None


def node_name(context: LaunchContext, given: dict[str, Any]) -> str:
    pushed = context.launch_configurations.get("ros_namespace", "")
    return posixpath.join("/", pushed, given.get("namespace", ""), "sparse4d")


def parameters_in(path: Path, node: str) -> dict[str, Any]:
    """ROS passes over a file that names other nodes in silence, and the defaults would apply."""

    def sections(tree: Any, name: str) -> Iterator[dict[str, Any]]:
        for key, branch in tree.items() if isinstance(tree, dict) else ():
            if key != "ros__parameters":
                yield from sections(branch, posixpath.join(name, str(key).strip("/")))
            elif fnmatchcase(node, name.replace("/**", "*")):
                yield branch or {}

    try:
        found = list(sections(yaml.safe_load(path.read_bytes()), "/"))
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if not found:
        raise InputError(f"{path} has no 'ros__parameters' under '{node}' or '/**'")
    return {name: value for section in found for name, value in section.items()}


def typed(settings: dict[str, Any], names: tuple[str, ...], **more: Any) -> dict[str, Any]:
    """Keep text as text: launch_ros would read a scene called 0103 as a number."""
    values = {name: settings[name] for name in names if name in settings} | more
    return {name: ParameterValue(value, value_type=type(value)) for name, value in values.items()}


def started_by_hand() -> bool:
    """False when another launch file includes this one."""
    return any(Path(word).name == Path(__file__).name for word in sys.argv)


def end(event: Any, context: LaunchContext) -> list[Shutdown]:
    if context.is_shutdown:
        return []
    if event.returncode:
        raise RuntimeError(f"{event.process_name} failed: see its message above")  # exit status 1
    return [Shutdown(reason=f"{event.process_name} has finished")]
