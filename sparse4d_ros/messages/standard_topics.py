"""The topics and transforms of a well-behaved vehicle, for publishing Frames or bagging them."""

import re

from sparse4d_ros.geometry.frames import COMPRESSED, CameraImage, Frame
from sparse4d_ros.geometry.poses import Pose, quaternion_of
from sparse4d_ros.geometry.scans import Scan
from sparse4d_ros.messages.reading import Transform

BASE, MODEL = "base_link", "LIDAR_TOP"


def image_topic(name: str, image: CameraImage) -> str:
    """Relative, and valid in ROS 2 whatever the camera is called."""
    leaf = "image_raw" if image.intrinsics.is_distorted else "image_rect"
    suffix = "_compressed" if image.picture.encoding.startswith(COMPRESSED) else ""
    return f"{valid_name(name, 'camera')}/{leaf}{suffix}"


def valid_name(name: str, kind: str = "sensor") -> str:
    words = "_".join(re.findall("[A-Za-z0-9]+", name))
    return words if words[:1].isalpha() else f"{kind}_{words or name.encode().hex()}"


def scan_frame(scan: Scan) -> str:
    """Boxes are sent in the base frame. A lidar may not be where the model frame is."""
    return BASE if scan.kind == "objects" else f"{scan.name}_sensor"


def mount_links(frame: Frame) -> dict[str, Transform]:
    poses = {image.name: image.base_from_camera for image in frame.images}
    poses |= {scan_frame(s): s.base_from_sensor for s in frame.scans if scan_frame(s) != BASE}
    poses[MODEL] = frame.base_from_model
    return {name: link(BASE, name, 0, pose) for name, pose in poses.items()}


def ego_links(frame: Frame, names: tuple[str, str, str] = ("map", "odom", BASE)) -> list[Transform]:
    """A pose at each image's own stamp, so that nothing has to be interpolated."""
    map_frame, fixed, base = names
    poses = {frame.stamp_ns: frame.fixed_from_base}
    poses |= {image.stamp_ns: image.fixed_from_base for image in frame.images}
    links = [link(fixed, base, stamp_ns, poses[stamp_ns]) for stamp_ns in sorted(poses)]
    if map_frame == fixed:
        return links
    newest_ns = max((image.stamp_ns for image in frame.images), default=frame.stamp_ns)
    return [link(map_frame, fixed, newest_ns, frame.map_from_fixed), *links]


def link(parent: str, child: str, stamp_ns: int, pose: Pose) -> Transform:
    translation, xyzw = pose[:3, 3].tolist(), quaternion_of(pose).tolist()
    return Transform(parent, child, stamp_ns, tuple(translation), tuple(xyzw))
