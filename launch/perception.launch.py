"""Sparse4D on live cameras, on a recording (bag:=PATH) or on generated scenes (demo:=true).

`ros2 launch` runs this file in ROS's own Python, so it imports nothing that pip installs.
"""

import os
import posixpath
import shutil
import sys
from pathlib import Path
from typing import Any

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
from sparse4d_ros.ros.launch_files import base_frame_of, parameters_in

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
FOR_NODE = (*FOR_PERCEPTION, "rig", "calibration", "use_sim_time")
FOR_PLAYER = ("scene", "sweeps", "loop", "allow_live", "rig")
YES, NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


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
        given["calibration"] = settings.get("calibration") or recording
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
        sim_time = bool(recording) or str(settings.get("use_sim_time")).lower() in YES
        frame = "base_link" if recording else base_frame_of(settings.get("rig") or "nuscenes")
        what = {"package": "rviz2", "executable": "rviz2", "exec_name": "rviz2"}
        layout = ["-d", str(CONFIG / "perception.rviz"), "-f", frame]
        clock = [{"use_sim_time": sim_time}]
        actions.append(Node(arguments=layout, parameters=clock, **what, **common))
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
    truths = {word: word in YES for word in YES + NO}
    try:
        return truths[text.lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        wanted = {bool: "true or false", int: "a whole number"}.get(kind, "a number")
        raise InputError(f"{name}:= must be {wanted}, not '{text}'") from None


def node_name(context: LaunchContext, given: dict[str, Any]) -> str:
    pushed = context.launch_configurations.get("ros_namespace", "")
    return posixpath.join("/", pushed, given.get("namespace", ""), "sparse4d")


def typed(settings: dict[str, Any], names: tuple[str, ...], **more: Any) -> dict[str, Any]:
    """Keep text as text: launch_ros would read a scene called 0103 as a number."""
    values = {name: settings[name] for name in names if name in settings} | more
    return {name: ParameterValue(value, value_type=type(value)) for name, value in values.items()}


def started_by_hand() -> bool:
    """False when another launch file includes this one, even one of the same name."""
    by_package = {"sparse4d_ros", Path(__file__).name} <= set(sys.argv)
    return by_package or os.path.realpath(__file__) in map(os.path.realpath, sys.argv)


def end(event: Any, context: LaunchContext) -> list[Shutdown]:
    if context.is_shutdown:
        return []
    if event.returncode:
        raise RuntimeError(f"{event.process_name} failed: see its message above")  # exit status 1
    return [Shutdown(reason=f"{event.process_name} has finished")]
