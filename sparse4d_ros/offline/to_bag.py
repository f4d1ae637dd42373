"""Any recording as a clean ROS 2 bag, with its lidar, radar and ground truth beside it."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sparse4d_ros.drawing.markers import MarkerScene, marker_array
from sparse4d_ros.geometry.frames import CameraImage, Frame
from sparse4d_ros.geometry.poses import invert
from sparse4d_ros.geometry.scans import Kind
from sparse4d_ros.messages.clouds import cloud_message
from sparse4d_ros.messages.maker import MessageMaker
from sparse4d_ros.messages.reading import Transform, frame_name
from sparse4d_ros.messages.standard_topics import (
    BASE,
    MODEL,
    ego_links,
    image_topic,
    link,
    mount_links,
)
from sparse4d_ros.offline.range_topics import (
    NEAR_NS,
    RangeTopics,
    Reading,
)
from sparse4d_ros.offline.usable import with_images
from sparse4d_ros.recordings.bags.message_types import bag_types
from sparse4d_ros.recordings.bags.reader import BagRecording
from sparse4d_ros.recordings.bags.writer import BagWriter, write_bag
from sparse4d_ros.recordings.nuscenes.dataroot import Capture, read_cloud
from sparse4d_ros.recordings.nuscenes.scans import LIDAR_POINT, DatarootScans
from sparse4d_ros.recordings.opening import DatarootRecording
from sparse4d_ros.sensors.jpeg import as_jpeg
from sparse4d_ros.sensors.poses.model_frame import ground_under
from sparse4d_ros.sensors.rig import Camera, load_rig
from sparse4d_ros.stopping import until_stopped

_make = MessageMaker(bag_types)


def convert_to_bag(
    recording: BagRecording | DatarootRecording, frames: Iterable[Frame], path: Path
) -> list[str]:
    """`frames` are the recording's. Returns what was left out."""
    with write_bag(path) as bag, until_stopped(frames) as frames:
        cameras = _Cameras(bag)
        extras = (
            _BagExtras(bag, recording)
            if isinstance(recording, BagRecording)
            else _DatarootExtras(bag, recording)
        )
        sequence = None
        for frame in with_images(frames, cameras.cleaned):
            if frame.sequence != sequence:
                sequence = frame.sequence
                bag.begin_sequence(min(image.stamp_ns for image in frame.images))
                cameras.written.clear()
            map_frame, fixed, _ = recording.frame_names
            cameras.write(frame, ("map", "map" if map_frame == fixed else "odom", BASE))
            cameras.write_mounts(frame, extras.write(frame))
        return extras.finish()


class _Cameras:
    def __init__(self, bag: BagWriter) -> None:
        self._bag = bag
        self._mounts: dict[str, Transform] = {}
        self._nuscenes = load_rig("nuscenes").cameras
        self.written: dict[str, int] = {}  # each camera's last stamp

    def cleaned(self, image: CameraImage) -> CameraImage:
        name = image.name.upper() if image.name.upper() in self._nuscenes else image.name
        return replace(image, name=name, picture=as_jpeg(image.picture))

    def write(self, frame: Frame, frame_names: tuple[str, str, str]) -> None:
        for pose in ego_links(frame, frame_names):
            self._bag.write("/tf", pose.stamp_ns, _make.tf_message([pose]))
        for image in sorted(frame.images, key=lambda image: image.stamp_ns):
            if self.written.get(image.name) == image.stamp_ns:
                continue  # a slow camera's image can serve two frames
            self.written[image.name] = image.stamp_ns
            camera = Camera(f"/{image_topic(image.name, image)}")
            header = _make.header(image.stamp_ns, image.name)
            info = _make.camera_info(image.intrinsics, header)
            self._bag.write(str(camera.camera_info_topic), image.stamp_ns, info)
            self._bag.write(camera.topic, image.stamp_ns, _make.image(image.picture, header))

    def write_mounts(self, frame: Frame, others: dict[str, Transform]) -> None:
        mounts = self._mounts | others | mount_links(replace(frame, scans=()))
        if ground_z := ground_under(frame.base_from_model):
            base_from_ground = np.eye(4)
            base_from_ground[2, 3] = ground_z
            mounts["base_footprint"] = link(BASE, "base_footprint", 0, base_from_ground)
        if mounts != self._mounts:
            self._mounts = mounts
            stamp_ns = min(image.stamp_ns for image in frame.images)
            stamped = (mount._replace(stamp_ns=stamp_ns) for mount in mounts.values())
            self._bag.write("/tf_static", stamp_ns, _make.tf_message(stamped))


class _BagExtras:
    """Lidar and radar, under their own topics and frames."""

    def __init__(self, bag: BagWriter, recording: BagRecording) -> None:
        self._bag, self._ranges = bag, RangeTopics(recording)
        self._stamp_ns = 0

    def write(self, frame: Frame) -> dict[str, Transform]:
        """Returns the mounts of the sensors that it wrote."""
        self._stamp_ns, mounts = frame.stamp_ns, {}
        for reading in self._ranges.up_to(frame):
            header, pose = reading.message.header, self._ranges.base_from_sensor(reading)
            name = frame_name(header.frame_id)
            if pose is not None and name != BASE:
                if name == MODEL and not np.allclose(pose, frame.base_from_model):
                    name = header.frame_id = f"{MODEL}_sensor"  # the model frame has its name
                mounts[name] = link(BASE, name, 0, pose)
            self._copy(reading)
        return mounts

    def finish(self) -> list[str]:
        for reading in self._ranges.up_to(None):
            self._copy(reading)
        return self._ranges.left_out()

    def _copy(self, reading: Reading) -> None:
        """It is logged near its frame, even if its stamp is from another clock."""
        log_ns = min(max(reading.stamp_ns, self._stamp_ns - NEAR_NS), self._stamp_ns + NEAR_NS)
        self._bag.write(reading.topic, max(log_ns, 0), reading.message)
        self._ranges.carried[reading.topic] += 1


class _DatarootExtras:
    """The top lidar, the radars' sweeps that are nearest to the frames, and the true boxes."""

    def __init__(self, bag: BagWriter, recording: DatarootRecording) -> None:
        self._bag, self._dataroot, self._sweeps = bag, recording.dataroot, recording.sweeps
        self._markers = MarkerScene()
        self._scene = ""
        self._clouds: deque[Capture] = deque()
        self._turns = self._written = 0
        channels = [name for name in self._dataroot.other_channels if "RADAR" in name.upper()]
        kinds: dict[str, Kind] = dict.fromkeys(channels, "radar")
        self._radars = DatarootScans(self._dataroot, kinds, self._sweeps, None)
        self._radar_ns: dict[str, int] = {}

    def write(self, frame: Frame) -> dict[str, Transform]:
        if frame.sequence != self._scene:
            self._scene = frame.sequence
            captures = self._dataroot.captures(self._scene, self._sweeps)
            self._clouds = deque(c for c in captures if c.has_points)
            self._turns += sum(capture.intrinsics is None for capture in captures)
        while self._clouds and self._clouds[0].stamp_ns <= frame.stamp_ns:
            cloud = self._clouds.popleft()
            if cloud.stamp_ns != frame.stamp_ns:
                pose = link("map", BASE, cloud.stamp_ns, cloud.map_from_base)
                self._bag.write("/tf", cloud.stamp_ns, _make.tf_message([pose]))
            self._bag.write(f"/{MODEL}", cloud.stamp_ns, _point_cloud(cloud))
            self._written += 1
        if frame.token and self._dataroot.class_names:
            boxes = self._dataroot.annotations(frame.token, self._dataroot.class_names)
            boxes = boxes.transformed(invert(frame.map_from_base))
            markers = self._markers.update(boxes, frame.map_from_base, frame.stamp_ns)
            message = marker_array(markers, _make.header(frame.stamp_ns, BASE), bag_types)
            self._bag.write("/markers/annotations", frame.stamp_ns, message)
        mounts = {}
        for scan in self._radars.attach(frame).scans:
            mounts[scan.name] = link(BASE, scan.name, 0, scan.base_from_sensor)
            if self._radar_ns.get(scan.name) != scan.stamp_ns:
                self._radar_ns[scan.name] = scan.stamp_ns
                message = cloud_message(_make, scan.records, _make.header(scan.stamp_ns, scan.name))
                self._bag.write(f"/{scan.name}", scan.stamp_ns, message)
        return mounts

    def finish(self) -> list[str]:
        lost = self._turns - self._written
        lidar = f"{MODEL} ({lost} of {self._turns} turns: without points, or after the last frame)"
        others = [name for name in self._dataroot.other_channels if name not in self._radar_ns]
        return [lidar] * bool(lost) + others


def _point_cloud(capture: Capture) -> Any:
    points = read_cloud(capture.path).ravel().view(LIDAR_POINT)
    return cloud_message(_make, points, _make.header(capture.stamp_ns, MODEL))
