"""Environment variables that set up DDS. The launch file imports this: standard library only."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from sparse4d_ros.files import CONFIG

PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
SHARED_MEMORY = Path("/dev/shm")
PROFILE_NEEDS_BYTES = 512 << 20  # a 128 MB segment for each process; Docker gives 64 MB in all


def dds_profile(environment: Mapping[str, str]) -> dict[str, str]:
    """Our profile for large images, unless the user has one or there is no room for it."""
    if any(map(environment.get, PROFILE_VARIABLES)) or not SHARED_MEMORY.is_dir():
        return {}
    if shutil.disk_usage(SHARED_MEMORY).free < PROFILE_NEEDS_BYTES:
        return {}
    return {PROFILE_VARIABLES[0]: str(CONFIG / "fastdds.xml")}


def localhost_only(environment: Mapping[str, str]) -> dict[str, str]:
    if environment.get("ROS_DISTRO") == "humble":
        return {"ROS_LOCALHOST_ONLY": "1"}
    return {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_STATIC_PEERS": ""}
