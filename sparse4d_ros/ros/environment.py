"""Environment variables that set up DDS. The launch file imports this: standard library only."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from sparse4d_ros.files import CONFIG, cache_folder, written_whole

PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
SHARED_MEMORY = Path("/dev/shm")
PROFILE_NEEDS_BYTES = 512 << 20  # a 128 MB segment for each process; Docker gives 64 MB in all
TF_BY_UDP = """
  <subscriber profile_name="/tf">
    <unicastLocatorList><locator><udpv4/></locator></unicastLocatorList>
  </subscriber>
"""


def dds_profile(environment: Mapping[str, str]) -> dict[str, str]:
    """Our profile for large images, unless the user has one or there is no room for it."""
    if any(map(environment.get, PROFILE_VARIABLES)) or not SHARED_MEMORY.is_dir():
        return {}
    if shutil.disk_usage(SHARED_MEMORY).free < PROFILE_NEEDS_BYTES:
        return {}
    profile = CONFIG / "fastdds.xml"
    if environment.get("ROS_LOCALHOST_ONLY") != "1":  # under which Humble would hear no TF by UDP
        with suppress(OSError):
            profile = _with_tf_by_udp(profile)
    return {PROFILE_VARIABLES[0]: str(profile)}


def _with_tf_by_udp(profile: Path) -> Path:
    """A process that sends raw images without the profile overwrites its own poses in shared
    memory, and sends them again only 3 s later. `ros2 bag play` is one."""
    path = cache_folder() / profile.name
    with written_whole(path, replaces=Path.is_file) as partial:
        partial.write_text(profile.read_text().replace("</profiles>", f"{TF_BY_UDP}</profiles>"))
    return path


def localhost_only(environment: Mapping[str, str]) -> dict[str, str]:
    if environment.get("ROS_DISTRO") == "humble":
        return {"ROS_LOCALHOST_ONLY": "1"}
    return {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_STATIC_PEERS": ""}
