"""docs/node.md and config/parameters.yaml say what the code does."""

import runpy
from pathlib import Path

from sparse4d_ros.fields import flatten
from sparse4d_ros.files import CONFIG
from sparse4d_ros.ros.node.diagnostics import Diagnostics
from sparse4d_ros.ros.node.outputs import ResultPublishers
from sparse4d_ros.ros.node.settings import NodeParameters
from sparse4d_ros.settings import build, read_yaml

ROOT = Path(__file__).parents[2]


def table(first_heading):
    text = (ROOT / "docs" / "node.md").read_text().partition(f"\n| {first_heading} |")[2]
    return text.partition("\n\n")[0].splitlines()[2:]


def argument_rows():
    launch = runpy.run_path(ROOT / "launch" / "perception.launch.py")
    names = (name for name in launch["ARGUMENTS"] if name not in launch["FOR_PERCEPTION"])
    return [f"| `{name}` | {launch['ARGUMENTS'][name][1]} |" for name in names]


def parameter_rows():
    rows = []
    for name, about, value in flatten(NodeParameters()):
        default = "" if value in ("", {}) else str(value).lower()
        limits = "{:g} to {:g}".format(*about["limits"]) if about.get("limits") else ""
        name = f"`{name}.*`" if value == {} else f"`{name}`{' (live)' * about.get('live', False)}"
        rows.append(f"| {name} | {default} | {limits} | {about['description']} |")
    return rows


def test_the_launch_arguments_are_listed():
    assert table("Argument") == argument_rows()


def test_the_parameters_are_listed():
    assert table("Parameter") == parameter_rows()


def test_the_topics_are_listed(probe):
    before = set(probe.node.publishers)
    ResultPublishers(probe.node), Diagnostics(probe.node)
    published = {
        (
            p.topic_name.replace("/probe", "~"),
            f"{p.msg_type.__module__.split('.')[0]}/{p.msg_type.__name__}",
        )
        for p in set(probe.node.publishers) - before
    }
    assert {tuple(row.split("`")[1:4:2]) for row in table("Output")} == published


def test_the_example_file_holds_the_defaults():
    given = read_yaml(CONFIG / "parameters.yaml")["/**"]["ros__parameters"]
    assert build(NodeParameters, given, "parameters.yaml") == NodeParameters()
