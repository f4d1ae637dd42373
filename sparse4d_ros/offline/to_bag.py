"""Any recording as a clean ROS 2 bag, with a dataroot's lidar and ground truth beside it."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sparse4d_ros.drawing.markers import MarkerScene, marker_array
from sparse4d_ros.geometry.frames import CameraImage, Frame
from sparse4d_ros.geometry.poses import invert
from sparse4d_ros.messages.maker import MessageMaker
from sparse4d_ros.messages.reading import Transform
from sparse4d_ros.messages.standard_topics import (
    BASE,
    MODEL,
    ego_links,
    image_topic,
    link,
    mount_links,
)
from sparse4d_ros.offline.usable import with_images
from sparse4d_ros.recordings.bags.message_types import bag_types
from sparse4d_ros.recordings.bags.writer import BagWriter, write_bag
from sparse4d_ros.recordings.nuscenes.dataroot import Capture, read_cloud
from sparse4d_ros.recordings.opening import DatarootRecording, Recording
from sparse4d_ros.sensors.jpeg import as_jpeg
from sparse4d_ros.sensors.poses.model_frame import ground_under
from sparse4d_ros.sensors.rig import Camera, load_rig
from sparse4d_ros.stopping import until_stopped

CLOUD_FIELDS = ("x", "y", "z", "intensity", "ring")
FLOAT32 = 7  # PointField's code
_make = MessageMaker(bag_types)


def convert_to_bag(recording: Recording, frames: Iterable[Frame], path: Path) -> None:
    """`frames` are the recording's."""
    with write_bag(path) as bag, until_stopped(frames) as frames:
        cameras = _Cameras(bag)
        extras = (
            _DatarootExtras(bag, recording) if isinstance(recording, DatarootRecording) else None
        )
        sequence = None
        for frame in with_images(frames, cameras.cleaned):
            if frame.sequence != sequence:
                sequence = frame.sequence
                bag.begin_sequence(min(image.stamp_ns for image in frame.images))
                cameras.written.clear()
            map_frame, fixed, _ = recording.frame_names
            cameras.write(frame, ("map", "map" if map_frame == fixed else "odom", BASE))
            if extras:
                extras.write(frame)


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
        self._write_mounts(frame)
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

    def _write_mounts(self, frame: Frame) -> None:
        mounts = self._mounts | mount_links(frame)
        if ground_z := ground_under(frame.base_from_model):
            base_from_ground = np.eye(4)
            base_from_ground[2, 3] = ground_z
            mounts["base_footprint"] = link(BASE, "base_footprint", 0, base_from_ground)
        if mounts != self._mounts:
            self._mounts = mounts
            stamp_ns = min(image.stamp_ns for image in frame.images)
            stamped = (mount._replace(stamp_ns=stamp_ns) for mount in mounts.values())
            self._bag.write("/tf_static", stamp_ns, _make.tf_message(stamped))


class _DatarootExtras:
    def __init__(self, bag: BagWriter, recording: DatarootRecording) -> None:
        self._bag, self._dataroot, self._sweeps = bag, recording.dataroot, recording.sweeps
        self._markers = MarkerScene()
        self._scene = ""
        self._clouds: deque[Capture] = deque()

    def write(self, frame: Frame) -> None:
        if frame.sequence != self._scene:
            self._scene = frame.sequence
            captures = self._dataroot.captures(self._scene, self._sweeps)
            self._clouds = deque(c for c in captures if c.has_points)
        while self._clouds and self._clouds[0].stamp_ns <= frame.stamp_ns:
            cloud = self._clouds.popleft()
            if cloud.stamp_ns != frame.stamp_ns:
                pose = link("map", BASE, cloud.stamp_ns, cloud.map_from_base)
                self._bag.write("/tf", cloud.stamp_ns, _make.tf_message([pose]))
            self._bag.write(f"/{MODEL}", cloud.stamp_ns, _point_cloud(cloud))
        if frame.token and self._dataroot.class_names:
            boxes = self._dataroot.annotations(frame.token, self._dataroot.class_names)
            boxes = boxes.transformed(invert(frame.map_from_base))
            markers = self._markers.update(boxes, frame.map_from_base, frame.stamp_ns)
            message = marker_array(markers, _make.header(frame.stamp_ns, BASE), bag_types)
            self._bag.write("/markers/annotations", frame.stamp_ns, message)


def _point_cloud(capture: Capture) -> Any:
    points, field = read_cloud(capture.path), bag_types("sensor_msgs/msg/PointField")
    return bag_types("sensor_msgs/msg/PointCloud2")(
        header=_make.header(capture.stamp_ns, MODEL),
        height=1,
        width=len(points),
        fields=[
            field(name=name, offset=4 * index, datatype=FLOAT32, count=1)
            for index, name in enumerate(CLOUD_FIELDS)
        ],
        point_step=4 * len(CLOUD_FIELDS),
        row_step=points.nbytes,
        data=points.reshape(-1).view(np.uint8),
        is_dense=True,
    )
