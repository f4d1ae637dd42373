"""What goes into the model: one exposure of each camera, with calibration and poses.

Three frames recur. `base` is the vehicle's, x forward and z up. `fixed` stands still and never
jumps: `odom` where there is one, else `map`. `model` is where the weights expect their origin,
with the axes of nuScenes' LIDAR_TOP: x right, y forward, z up.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from sparse4d_ros.geometry.cameras import Intrinsics, Rgb
from sparse4d_ros.geometry.poses import Pose, invert
from sparse4d_ros.geometry.scans import Scan

COMPRESSED = "compressed"  # followed by a Bayer encoding if the JPEG or PNG holds a mosaic
Outline: TypeAlias = tuple[tuple[int, int], ...]  # the corners of a polygon, as (column, row)


@dataclass(frozen=True, eq=False)
class Picture:
    """An image as it was sent. It is decoded only if its frame reaches the model."""

    data: bytes | memoryview
    encoding: str  # "compressed" for JPEG or PNG bytes, else a sensor_msgs/Image encoding
    width: int = 0  # these three are for raw encodings only
    height: int = 0
    step: int = 0

    @property
    def is_jpeg(self) -> bool:
        return self.encoding.startswith(COMPRESSED) and self.data[:2] == b"\xff\xd8"

    @staticmethod
    def from_rgb(rgb: Rgb) -> "Picture":
        height, width = rgb.shape[:2]
        return Picture(np.ascontiguousarray(rgb).data.cast("B"), "rgb8", width, height, 3 * width)


@dataclass(frozen=True, eq=False)
class CameraImage:
    name: str
    stamp_ns: int
    picture: Picture
    intrinsics: Intrinsics
    base_from_camera: Pose
    fixed_from_base: Pose  # at this image's own stamp
    body: Outline = ()  # of the own vehicle in the picture


@dataclass(frozen=True, eq=False)
class Frame:
    stamp_ns: int
    images: tuple[CameraImage, ...]
    fixed_from_base: Pose  # at the frame's stamp
    base_from_model: Pose
    map_from_fixed: Pose = field(default_factory=lambda: np.eye(4))
    missing: tuple[str, ...] = ()  # the rig's cameras that have no image here
    sequence: str = ""  # a scene or a lap of a bag; the memory starts afresh when it changes
    token: str | None = None  # the nuScenes sample, on a dataroot's keyframes
    scans: tuple[Scan, ...] = ()  # of the rig's lidars, radars and other detectors
    silent: dict[str, str] = field(default_factory=dict)  # those that have none, each with why

    @property
    def fixed_from_model(self) -> Pose:
        return self.fixed_from_base @ self.base_from_model

    @property
    def map_from_base(self) -> Pose:
        return self.map_from_fixed @ self.fixed_from_base

    def camera_from_base(self, image: CameraImage) -> Pose:
        """From the vehicle at the frame's stamp to the camera at the image's stamp."""
        return invert(image.fixed_from_base @ image.base_from_camera) @ self.fixed_from_base


def seconds_between(previous: Frame, frame: Frame) -> float:
    return (frame.stamp_ns - previous.stamp_ns) * 1e-9


def spaced(frames: Iterable[Frame], gap_s: float) -> Iterator[Frame]:
    """The first frame, and then each that is at least `gap_s` from the last one given."""
    last = None
    for frame in frames:
        if last is None or abs(seconds_between(last, frame)) >= gap_s:
            yield (last := frame)
