"""Full-size images over DDS, from drivers that start after the node."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from rclpy.utilities import get_rmw_implementation_identifier
from ros.vehicle import launch_small

from sparse4d_ros.files import CONFIG
from sparse4d_ros.ros.environment import PROFILE_VARIABLES, dds_profile
from sparse4d_ros.ros.tools.probe import Probe

PROFILE = {PROFILE_VARIABLES[0]: str(CONFIG / "fastdds.xml")}
DRIVER = Path(__file__).with_name("camera_driver.py")


@pytest.fixture(scope="module")
def node(small_checkpoint):
    with Probe() as probe:
        launch_small(probe, small_checkpoint, {"image_wait": 1})
        probe.wait(lambda: probe.statuses)
        yield probe


def run_driver(probe, form, reliability, with_profile, count):
    """How many cameras each result used."""
    environment = {k: v for k, v in probe.environment.items() if k not in PROFILE_VARIABLES}
    command = [sys.executable, DRIVER, form, reliability, str(count), "in step"]
    probe.tracks.clear()
    with subprocess.Popen(command, env=environment | (PROFILE if with_profile else {})) as driver:
        try:
            probe.wait(lambda: driver.poll() is not None)
        finally:
            driver.kill()
    assert driver.returncode == 0
    return [len(array.cameras_used) for array in probe.tracks]


def camera_figures(probe, key):
    statuses = (status for name, status in probe.statuses.items() if name.startswith("camera"))
    return [entry.value for status in statuses for entry in status.values if entry.key == key]


@pytest.mark.parametrize("form", ["jpeg", "raw"])
@pytest.mark.parametrize("reliability", ["best_effort", "reliable"])
def test_every_image_arrives(node, form, reliability):
    """With the wrong QoS or profile, most of the raw ones would be lost."""
    if form == "raw" and not (
        "fastrtps" in get_rmw_implementation_identifier() and dds_profile({})
    ):
        pytest.skip("raw images at this rate need Fast DDS and room in /dev/shm")
    count, with_profile = 5, reliability == "best_effort"  # as many as a publisher keeps
    node.statuses.clear()
    node.wait(lambda: node.statuses)
    expected = [str(int(n) + count) for n in camera_figures(node, "received")]
    camera_counts = run_driver(node, form, reliability, with_profile, count)
    node.wait(lambda: camera_figures(node, "received") == expected, 10)
    assert camera_figures(node, "reliability") == [reliability] * 6
    if with_profile:  # without it, a busy machine gets some only when they are sent again
        assert camera_counts == [6] * count


@pytest.mark.parametrize("variable", PROFILE_VARIABLES)
def test_the_users_own_profile_is_left_alone(variable):
    assert dds_profile({variable: "mine.xml"}) == {}


@pytest.mark.parametrize(
    ("free_mb", "environment", "has_udp"),
    [(64, {}, []), (1024, {}, [True]), (1024, {"ROS_LOCALHOST_ONLY": "1"}, [False])],
)
def test_our_profile_is_used_where_there_is_room(monkeypatch, free_mb, environment, has_udp):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=free_mb << 20))
    profiles = [Path(name).read_text() for name in dds_profile(environment).values()]
    assert ["<udpv4/>" in text for text in profiles] == has_udp
    assert all("<segment_size>" in text for text in profiles)
