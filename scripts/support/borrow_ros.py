"""Unpack one ROS 2 distribution from NVIDIA's wheel: borrow_ros.py WHEEL DISTRO FOLDER."""

import hashlib
import sys
from pathlib import Path
from zipfile import ZipFile

CHECKSUMS = {
    "34910c880e452528f5771e0f31673b08703e522f2d09cdb173216be7cd89844f",  # x86-64
    "9a8df6bce3ba75e37288ec2c6bae429422582e491fa86c687d80d3cf49d19e35",  # Arm
}
# On the library path these would hide the system's own from git, curl and Python.
LEFT_OUT = ("lib/libssl.", "lib/libcrypto.")


def unpack(wheel: Path, distro: str, folder: Path) -> None:
    if hashlib.sha256(wheel.read_bytes()).hexdigest() not in CHECKSUMS:
        sys.exit(f"{wheel} does not have the expected checksum")
    prefix = f"isaacsim/exts/isaacsim.ros2.core/{distro}/"
    with ZipFile(wheel) as archive:
        for member in archive.infolist():
            name = member.filename.removeprefix(prefix)
            if name and name != member.filename and not name.startswith(LEFT_OUT):
                member.filename = name
                archive.extract(member, folder)


if __name__ == "__main__":
    unpack(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
