"""A vehicle's sensors and frames, as a rig file describes them. What it states wins over data."""

import re
from dataclasses import dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from ruamel.yaml import YAML
from scipy.spatial.transform import Rotation

from sparse4d_ros.errors import InputError, unknown_name
from sparse4d_ros.files import CONFIG, written_whole
from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.frames import Outline
from sparse4d_ros.geometry.poses import Pose, make_pose
from sparse4d_ros.geometry.scans import Footprint, Kind
from sparse4d_ros.messages.reading import Transform, frame_name
from sparse4d_ros.sensors.cameras.calibration_files import read_lens
from sparse4d_ros.sensors.cameras.camera_info import LensCalibration
from sparse4d_ros.sensors.plausibility import check_degrees, check_ground, check_lens, check_reach
from sparse4d_ros.sensors.poses.model_frame import BODY_FROM_OPTICAL
from sparse4d_ros.sensors.poses.urdf import fixed_joints
from sparse4d_ros.settings import build, read_yaml

MAX_CAMERAS, MAX_RANGE_SENSORS = 16, 10
_SENSOR_LISTS = "cameras", "lidars", "radars", "objects"
_TRANSPORT = re.compile(r"/(compressed|theora|ffmpeg|foxglove)$")


@dataclass(frozen=True)
class Placement:
    """Where a frame lies in the base frame."""

    translation: tuple[float, float, float]
    rotation: tuple[float, float, float, float] | None = None  # x, y, z, w
    rpy_deg: tuple[float, float, float] | None = None  # of the housing: x forward, z up

    def __post_init__(self) -> None:
        if (self.rotation is None) == (self.rpy_deg is None):
            raise InputError("give either 'rotation' (x, y, z, w) or 'rpy_deg'")
        if self.rotation and abs(np.linalg.norm(self.rotation) - 1) > 0.02:
            raise InputError(f"the rotation {list(self.rotation)} is not a unit quaternion")
        check_reach(self.translation)

    @property
    def body_pose(self) -> Pose:
        if self.rotation:
            return make_pose(self.translation, Rotation.from_quat(self.rotation))
        return make_pose(self.translation, Rotation.from_euler("xyz", self.rpy_deg, degrees=True))

    @property
    def pose(self) -> Pose:
        """Of a camera's optical frame."""
        return self.body_pose if self.rotation else self.body_pose @ BODY_FROM_OPTICAL


@dataclass(frozen=True)
class Camera:
    topic: str = ""
    info_topic: str | None = None  # by default `camera_info` beside the topic
    frame: str | None = None  # by default the images' own frame_id
    time_offset: float = 0.0  # seconds, added to the images' stamps
    rectified: bool | None = None  # by default, whether the topic's name says so
    intrinsics: Intrinsics | None = None
    calibration_file: str | None = None  # ROS's, OpenCV's or Kalibr's, in place of `intrinsics`
    extrinsics: Placement | None = None
    cropped: bool = False  # its principal point may be anywhere
    body: Outline = ()  # of the own vehicle in the picture: other cameras fill in there
    bits: int | None = None  # in use, of a 16-bit image; by default, judged from the pictures

    def __post_init__(self) -> None:
        if self.intrinsics and self.calibration_file:
            raise InputError("give either 'intrinsics' or 'calibration_file'")
        if any(abs(value) > 100_000 for corner in self.body for value in corner):
            raise InputError("the corners of 'body' are in pixels of the picture")
        if self.bits is not None and not 8 <= self.bits <= 16:
            raise InputError(f"'bits' must be 8 to 16, not {self.bits}")
        if self.intrinsics:
            check_lens(self.intrinsics, self.cropped)

    def stated_lens(self, name: str) -> LensCalibration | None:
        """What the rig says in place of CameraInfo, for the camera of this name."""
        if self.calibration_file:
            ours = base_topic(self.topic).strip("/") or None
            path = Path(self.calibration_file)
            return read_lens(path, name, lambda topic: base_topic(topic).strip("/") == ours)
        return LensCalibration.from_intrinsics(self.intrinsics) if self.intrinsics else None

    @property
    def is_rectified(self) -> bool:
        if self.rectified is not None:
            return self.rectified
        if self.intrinsics:  # they describe the image as it arrives
            return False
        return bool(re.search(r"(^|[/_])(rect|rectified|undistorted)([/_]|$)", self.topic.lower()))

    @property
    def camera_info_topic(self) -> str | None:
        """Where its calibration comes from, unless the rig has it."""
        if self.intrinsics or self.calibration_file:
            return None
        return self.info_topic or re.sub(r"[^/]*$", "camera_info", base_topic(self.topic), count=1)


@dataclass(frozen=True)
class RangeSensor:
    """A lidar, a radar or another detector."""

    topic: str = ""
    frame: str | None = None  # by default the messages' own frame_id
    extrinsics: Placement | None = None
    classes: tuple[str, ...] = ()  # in order, for a detector that sends class numbers


@dataclass(frozen=True)
class Rig:
    cameras: dict[str, Camera] = field(default_factory=dict)
    base_frame: str = ""  # by default base_link, or what a bag has in its place
    fixed_frame: str | None = None  # by default `odom`, else `map`, else TF's root
    model_frame: str | None = None  # by default nuScenes' LIDAR_TOP, else a virtual one
    ground_z: float | None = None  # the road's height in the base frame
    odometry_topic: str | None = None  # the ego pose, in place of TF's
    urdf: str | None = None
    stamped_when_sent: bool = False  # stamps are not exposure times; each turn's pose follows it
    allow_repeated_pictures: bool = False  # a simulator's camera may rightly send the same bytes
    lidars: dict[str, RangeSensor] = field(default_factory=dict)
    radars: dict[str, RangeSensor] = field(default_factory=dict)
    objects: dict[str, RangeSensor] = field(default_factory=dict)
    body: Footprint | None = None  # lidars ignore it; by default, a margin around the sensors

    def __post_init__(self) -> None:
        if len(self.cameras) > MAX_CAMERAS:
            raise InputError(f"{len(self.cameras)} cameras are more than the {MAX_CAMERAS} allowed")
        topics = [camera.topic for camera in self.cameras.values() if camera.topic]
        for topic in topics:
            if topics.count(topic) > 1:
                raise InputError(f"two cameras have the topic {topic}")
        names = [*self.cameras, *self.lidars, *self.radars, *self.objects]
        if len(names) - len(self.cameras) > MAX_RANGE_SENSORS:
            raise InputError(f"a rig takes {MAX_RANGE_SENSORS} lidars, radars and objects in all")
        for name in self.range_sensors:
            if names.count(name) > 1 or name in ("cameras", "obstacles", "radars"):
                raise InputError(f"the name '{name}' is taken: give that sensor another")
        if self.body and not (self.body[0] < self.body[1] and self.body[2] < self.body[3]):
            raise InputError("'body' is the least and the most x, then the least and the most y")
        check_ground(self.ground_z or 0.0)
        placed = {name: camera.extrinsics for name, camera in self.cameras.items()}
        check_degrees({name: at.rpy_deg for name, at in placed.items() if at and at.rpy_deg})

    @property
    def range_sensors(self) -> dict[str, tuple[Kind, RangeSensor]]:
        kinds: dict[Kind, dict[str, RangeSensor]]
        kinds = {"lidar": self.lidars, "radar": self.radars, "objects": self.objects}
        return {name: (kind, one) for kind, named in kinds.items() for name, one in named.items()}

    @property
    def mounts(self) -> list[Transform]:
        return fixed_joints(Path(self.urdf).read_bytes(), self.urdf) if self.urdf else []


def base_topic(topic: str) -> str:
    """Without image_transport's suffix."""
    return _TRANSPORT.sub("", topic)


def load_rig(name_or_path: str | Path) -> Rig:
    path = _find(name_or_path)
    rig = build(Rig, _without_empty_values(read_yaml(path)), str(path))
    return replace(
        rig,
        cameras={name: _resolved(camera, path.parent) for name, camera in rig.cameras.items()},
        base_frame=frame_name(rig.base_frame),
        fixed_frame=rig.fixed_frame and frame_name(rig.fixed_frame),
        model_frame=rig.model_frame and frame_name(rig.model_frame),
        urdf=rig.urdf and str(_beside(path.parent, rig.urdf)),
    )


def save_rig(rig: Rig, path: Path) -> None:
    """Only what differs from the defaults."""
    yaml = YAML(typ="safe", pure=True)
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 200
    with written_whole(path) as partial:
        yaml.dump(_stated(rig), partial)


def _stated(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _stated(item) for key, item in value.items()}
    if not is_dataclass(value):
        return list(value) if isinstance(value, tuple) else value
    values = {f.name: (getattr(value, f.name), f.default) for f in fields(value)}
    return {name: _stated(v) for name, (v, default) in values.items() if v not in (default, {})}


def _find(name_or_path: str | Path) -> Path:
    shipped = {path.stem: path for path in (CONFIG / "rigs").glob("*.yaml")}
    path = shipped.get(str(name_or_path)) or Path(name_or_path).expanduser()
    if not path.is_file() and not path.suffix and len(path.parts) == 1:
        raise unknown_name("rig", str(name_or_path), shipped)
    return path


def _without_empty_values(data: Any) -> Any:
    """`front:` with nothing under it is a sensor with no settings."""
    for key in _SENSOR_LISTS:
        if isinstance(data, dict) and isinstance(data.get(key), dict):
            data = data | {key: {n: {} if c is None else c for n, c in data[key].items()}}
    return data


def _beside(folder: Path, name: str) -> Path:
    path = (folder / Path(name.removeprefix("file://")).expanduser()).absolute()
    if not path.is_file():
        raise InputError(f"the rig file names {path}, which does not exist")
    return path


def _resolved(camera: Camera, folder: Path) -> Camera:
    file = camera.calibration_file and str(_beside(folder, camera.calibration_file))
    return replace(camera, frame=camera.frame and frame_name(camera.frame), calibration_file=file)
