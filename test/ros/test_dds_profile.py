"""Both versions of Fast DDS take our profiles whole. One unknown tag would cost the segment."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from rclpy.utilities import get_rmw_implementation_identifier

from sparse4d_ros.files import CONFIG
from sparse4d_ros.ros.environment import PROFILE_VARIABLES, dds_profile, localhost_only

KILTED = Path(__file__).parents[2] / ".env" / "kilted" / "bin" / "python"  # has Fast DDS 3
LARGEST_SEGMENT = """
import os, rclpy
rclpy.init()
node = rclpy.create_node("profile")
mapped = [line.split()[-1] for line in open("/proc/self/maps") if "/dev/shm/fast" in line]
print(max(os.path.getsize(path) for path in mapped if os.path.isfile(path)))
"""


@pytest.fixture(params=["this ROS", "Kilted"])
def ros(request):
    """A Python with rclpy, and the environment that it needs."""
    if request.param == "Kilted":
        if not KILTED.exists():
            pytest.skip("needs Fast DDS 3: run scripts/test")
        return KILTED, {"ROS_DISTRO": "kilted", "HOME": str(Path.home())}
    if "fastrtps" not in get_rmw_implementation_identifier():
        pytest.skip("needs Fast DDS")
    return sys.executable, {k: v for k, v in os.environ.items() if k not in PROFILE_VARIABLES}


@pytest.mark.parametrize("profile", ["the launch file's", "a driver's"])
def test_the_segment_holds_128_mb_and_nothing_is_refused(ros, profile):
    python, environment = ros
    environment |= localhost_only(environment) | {"ROS_DOMAIN_ID": "101"}
    chosen = dds_profile(environment)
    if not chosen:
        pytest.skip("needs room in /dev/shm")
    if profile == "a driver's":
        chosen = dict.fromkeys(chosen, str(CONFIG / "fastdds.xml"))
    command = [python, "-c", LARGEST_SEGMENT]
    said = subprocess.check_output(command, env=environment | chosen, stderr=subprocess.STDOUT)
    assert said.strip().isdigit(), said.decode()
    assert 128 << 20 <= int(said) < 140 << 20
