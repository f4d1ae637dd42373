"""Full-size images over DDS, from drivers that start after the node."""

import os
import subprocess
import sys
from pathlib import Path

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
        launch_small(probe, small_checkpoint, {"image_wait": 0})
        probe.wait(lambda: probe.statuses)
        yield probe


def is_busy():
    return os.getloadavg()[0] > len(os.sched_getaffinity(0))


def run_driver(probe, form, reliability, with_profile, count):
    """How many cameras each result used."""
    environment = {k: v for k, v in probe.environment.items() if k not in PROFILE_VARIABLES}
    command = [sys.executable, DRIVER, form, reliability, str(count)]
    probe.tracks.clear()
    with subprocess.Popen(command, env=environment | (PROFILE if with_profile else {})) as driver:
        try:
            probe.wait(lambda: driver.poll() is not None)
        finally:
            driver.kill()
    assert driver.returncode == 0
    return [len(array.cameras_used) for array in probe.tracks]


@pytest.mark.parametrize("form", ["jpeg", "raw"])
@pytest.mark.parametrize("reliability", ["reliable", "best_effort"])
def test_complete_sets_arrive(node, form, reliability):
    """How many do depends on the machine's load. With the wrong QoS or profile, none would."""
    if form == "raw" and not (
        "fastrtps" in get_rmw_implementation_identifier() and dds_profile({})
    ):
        pytest.skip("raw images at this rate need Fast DDS and room in /dev/shm")
    camera_counts = run_driver(node, form, reliability, reliability == "best_effort", 18)
    if 6 not in camera_counts and (form, reliability) == ("raw", "reliable") and is_busy():
        pytest.skip("without the profile, raw images need a core that is free to receive them")
    assert 6 in camera_counts
    figures = {entry.key: entry.value for entry in node.statuses["camera CAM_FRONT"].values}
    assert figures["reliability"] == reliability


@pytest.mark.parametrize("variable", PROFILE_VARIABLES)
def test_the_users_own_profile_is_left_alone(variable):
    assert dds_profile({variable: "mine.xml"}) == {}
    for path in dds_profile({"ROS_LOCALHOST_ONLY": "1"}).values():
        assert "udpv4" not in Path(path).read_text()
