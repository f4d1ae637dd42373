"""What is needed from a message, be it rclpy's, a ROS 1 or ROS 2 bag's, or Foxglove's."""

import math
import re
from typing import Any, NamedTuple

import numpy as np

from sparse4d_ros.geometry.frames import COMPRESSED, Picture
from sparse4d_ros.geometry.poses import Pose, pose_from_quaternion

NS_PER_S = 1_000_000_000
_VIDEO = re.compile(r"h\.?26[45]|hevc|av1|vp[89]|theora|ffmpeg", re.IGNORECASE)
_BAYER = re.compile(r"bayer_[rgb]{4}")


class Transform(NamedTuple):
    """parent_from_child at one instant."""

    parent: str
    child: str
    stamp_ns: int
    translation: tuple[float, ...]
    xyzw: tuple[float, ...]

    @property
    def pose(self) -> Pose:
        return pose_from_quaternion(self.translation, self.xyzw)

    @property
    def is_finite(self) -> bool:
        return math.isfinite(sum(self.translation) + sum(self.xyzw))


def stamp_of(message: Any) -> int:
    time = message.header.stamp if hasattr(message, "header") else message.timestamp
    if hasattr(time, "seconds"):
        return int(time.seconds * NS_PER_S + time.nanos)
    return int(time.sec * NS_PER_S + time.nanosec)


def frame_of(message: Any) -> str:
    return frame_name(getattr(message, "header", message).frame_id)


def frame_name(text: str) -> str:
    """ROS 1 allowed a leading slash, which names the same frame."""
    return text.strip().lstrip("/")


def picture_of(image: Any) -> Picture:
    """From an Image or a CompressedImage, whose bytes it shares."""
    data = memoryview(image.data).cast("B") if len(image.data) else b""
    if not hasattr(image, "encoding"):
        return Picture(data, f"{COMPRESSED} {mosaic_in(image.format) or ''}".strip())
    if getattr(image, "is_bigendian", False) and "16" in image.encoding:
        data = np.frombuffer(data, np.uint16, len(data) // 2).byteswap().tobytes()
    return Picture(data, image.encoding, image.width, image.height, image.step)


def video_format_of(image: Any) -> str | None:
    """What an FFMPEGPacket, a CompressedVideo or a CompressedImage calls its video, if any."""
    if hasattr(image, "pts"):
        return str(image.encoding) or "unnamed"
    form = getattr(image, "format", "")
    return form if _VIDEO.search(form) else None


def mosaic_in(form: str) -> str | None:
    """The Bayer encoding that a compressed format names, unless it was turned to colour first."""
    mosaic = _BAYER.search(form)
    return f"{mosaic[0]}8" if mosaic and not re.search(r"\b(bgr|rgb)(8|16)", form) else None


def transforms_of(message: Any) -> list[Transform]:
    """From a TFMessage, or Foxglove's FrameTransform or FrameTransforms."""
    found = []
    for entry in getattr(message, "transforms", (message,)):
        motion = getattr(entry, "transform", entry)
        parent = entry.header.frame_id if hasattr(entry, "header") else entry.parent_frame_id
        frames = frame_name(parent), frame_name(entry.child_frame_id)
        found.append(_transform(*frames, stamp_of(entry), motion.translation, motion.rotation))
    return found


def ego_transform_of(message: Any, base_frame: str) -> Transform:
    """From an Odometry, or from a stamped pose, which does not say what it is the pose of."""
    pose = getattr(message.pose, "pose", message.pose)
    child = frame_name(getattr(message, "child_frame_id", "")) or base_frame
    return _transform(frame_of(message), child, stamp_of(message), pose.position, pose.orientation)


def _transform(parent: str, child: str, stamp_ns: int, at: Any, turn: Any) -> Transform:
    norm = math.hypot(turn.x, turn.y, turn.z, turn.w) or math.nan  # all zeros is no rotation
    xyzw = turn.x / norm, turn.y / norm, turn.z / norm, turn.w / norm
    return Transform(parent, child, stamp_ns, (at.x, at.y, at.z), xyzw)
