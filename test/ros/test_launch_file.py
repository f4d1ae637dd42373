"""What the launch file makes of its arguments and files, with no process started."""

import runpy
import sys
from pathlib import Path

import pytest
from launch import LaunchContext
from launch.utilities import perform_substitutions

from sparse4d_ros.errors import InputError
from sparse4d_ros.ros.launch_files import parameters_in

PATH = Path(__file__).parents[2] / "launch" / "perception.launch.py"
LAUNCH = runpy.run_path(str(PATH))
EVERYONE = "/**:\n  ros__parameters: {use_sim_time: true}\n"


def section(name, body="max_latency: 1.0"):
    return f"{name}:\n  ros__parameters:\n    {body}\n"


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "file.yaml").write_text(text)
        return tmp_path / "file.yaml"

    return write


@pytest.fixture
def start(monkeypatch):
    """The launch file's actions, as `ros2 launch` would have them."""

    def start(**arguments):
        words = [f"{name}:={value}" for name, value in arguments.items()]
        monkeypatch.setattr(sys, "argv", ["ros2", "launch", "sparse4d_ros", PATH.name, *words])
        context = LaunchContext(argv=words)
        context.launch_configurations.update(dict.fromkeys(LAUNCH["ARGUMENTS"], ""))
        context.launch_configurations.update({name: str(v) for name, v in arguments.items()})
        return LAUNCH["start"](context)

    return start


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"chekpoint": "a.pth"}, "did you mean 'checkpoint'?"),
        ({"bag": "~/no such bag"}, f"{Path.home()}/no such bag, which does not exist"),
        ({"demo": "yes please"}, "demo:= must be true or false"),
        ({"scene": "scene-0103"}, "scene:= needs bag:="),
        ({"params_file": "/"}, "cannot read /"),
    ],
)
def test_a_bad_argument_is_named(start, arguments, text):
    with pytest.raises(InputError) as error:
        start(**arguments)
    assert text in str(error.value)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["sparse4d_ros", "perception.launch.py"], True),
        ([str(PATH)], True),
        (["my_van", "perception.launch.py", "lidar:=true"], False),
        (["/opt/van/launch/perception.launch.py"], False),
    ],
)
def test_a_parent_of_the_same_name_is_not_taken_for_ours(monkeypatch, words, expected):
    monkeypatch.setattr(sys, "argv", ["ros2", "launch", *words])
    assert LAUNCH["started_by_hand"]() == expected


@pytest.mark.parametrize(
    ("rig", "demo", "frame"),
    [
        ("base_frame: /van/chassis\t\n", "no", "van/chassis"),
        ("base_frame: chassis", "yes", "base_link"),  # the player's name for it
        ("base_frame:", "no", "base_link"),
        ("[" * 100_000, "no", "base_link"),
    ],
    ids=["named", "played", "empty", "broken"],
)
def test_rviz_looks_from_the_rigs_base_frame(start, file, monkeypatch, rig, demo, frame):
    monkeypatch.setattr("shutil.which", lambda name: name)
    command = start(rig=file(rig), demo=demo, rviz=True)[-1].cmd
    words = [perform_substitutions(LaunchContext(), word) for word in command[1:5]]
    assert words[2:] == ["-f", frame]


@pytest.mark.parametrize(
    ("text", "node", "problem"),
    [
        (section("sparse4d", "rig: a\n    rig: b"), "/sparse4d", "line 4: rig is set twice"),
        (section("sparse4d") + section("/sparse4d"), "/sparse4d", "max_latency is set twice"),
        (section("/**", "a: {b: 1}\n    a.b: 2"), "/sparse4d", "a.b is set twice"),
        (section("sparse"), "/sparse4d", "under '/sparse4d'"),
        (section("/*"), "/van/sparse4d", "under '/van/sparse4d'"),
        *(
            (EVERYONE + section(name), "/sparse4d", f"'/{name}' does not apply")
            for name in ("sprase4d", "Sparse4D", "sparse_4d", "sparse4d_node", "van/sparse4d")
        ),
        (EVERYONE + section("sparse4d"), "/van/sparse4d", "'/sparse4d' does not apply"),
        ("a: &a [x, x]\nb: &b [*a, *a]\nc: [*b, *b]", "/sparse4d", "alias"),
        ("[" * 100_000, "/sparse4d", "nest"),
        ("#" * 2_000_000, "/sparse4d", "over 1 MB"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_mistake_that_ros_would_pass_over_is_named(file, text, node, problem):
    with pytest.raises(InputError, match=problem):
        parameters_in(file(text), node)


def test_a_vehicles_shared_file_gives_this_nodes_parameters(file):
    others = ("planner", "parser", "sparse4d_bridge", "sparse4d", "/truck/sparse4d")
    text = EVERYONE + "".join(section(name, "rig: a\n    rig: b") for name in others)
    text += "van:\n  sparse4d:\n    ros__parameters:\n      use_sim_time: no\t\n"
    text += "      rig: 2024-13-45\t# not a date\n"
    expected = {"use_sim_time": "no", "rig": "2024-13-45"}
    assert parameters_in(file(text), "/van/sparse4d") == expected
