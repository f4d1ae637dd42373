"""Environment variables that set up DDS. The launch file imports this: standard library only."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from zlib import crc32

from sparse4d_ros.files import CONFIG, cache_folder, written_whole

PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
SHARED_MEMORY = Path("/dev/shm")
PROFILE_NEEDS_BYTES = 512 << 20  # a 128 MB segment for each process; Docker gives 64 MB in all
ON_FAST_DDS_2 = ("humble", "iron", "jazzy")  # version 3 renamed the variable, and some tags

# For a reliable driver without the profile, whose images overrun its own small segment.
ASK_AGAIN_AT_ONCE = """
  <subscriber profile_name="ask_again_at_once" is_default_profile="true">
    <times><{delay}><sec>0</sec><nanosec>100000</nanosec></{delay}></times>
  </subscriber>
"""
# Such a driver also overwrites its own poses in shared memory, and sends them again only 3 s
# later. `ros2 bag play` is one.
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
    if environment.get("ROS_DISTRO") in ON_FAST_DDS_2:
        variable, delay = PROFILE_VARIABLES[0], "heartbeatResponseDelay"
    else:
        variable, delay = PROFILE_VARIABLES[1], "heartbeat_response_delay"
    subscribers = ASK_AGAIN_AT_ONCE.format(delay=delay)
    if environment.get("ROS_LOCALHOST_ONLY") != "1":  # under which Humble would hear no TF by UDP
        subscribers += TF_BY_UDP
    profile = CONFIG / "fastdds.xml"
    with suppress(OSError):
        profile = _with_subscribers(profile, subscribers)
    return {variable: str(profile)}


def _with_subscribers(profile: Path, subscribers: str) -> Path:
    path = cache_folder() / f"fastdds-{crc32(subscribers.encode()):08x}.xml"
    with written_whole(path, replaces=Path.is_file) as partial:
        partial.write_text(profile.read_text().replace("</profiles>", f"{subscribers}</profiles>"))
    return path


def localhost_only(environment: Mapping[str, str]) -> dict[str, str]:
    if environment.get("ROS_DISTRO") == "humble":
        return {"ROS_LOCALHOST_ONLY": "1"}
    return {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_STATIC_PEERS": ""}
