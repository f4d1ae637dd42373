"""Frames back into messages: images, scans, CameraInfo and TF, as a good vehicle sends them."""

from dataclasses import replace

from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from tf2_msgs.msg import TFMessage

from sparse4d_ros.geometry.frames import COMPRESSED, CameraImage, Frame, Picture
from sparse4d_ros.geometry.scans import Scan
from sparse4d_ros.messages.clouds import CLOUD, cloud_message
from sparse4d_ros.messages.objects import OBJECTS, objects_message
from sparse4d_ros.messages.reading import Transform
from sparse4d_ros.messages.standard_topics import (
    BASE,
    MODEL,
    ego_links,
    image_topic,
    mount_links,
    scan_frame,
    valid_name,
)
from sparse4d_ros.ros.messages import make
from sparse4d_ros.ros.playback import LATCHED
from sparse4d_ros.sensors.poses.model_frame import ground_under
from sparse4d_ros.sensors.rig import Camera, RangeSensor, Rig


def rig_of(frame: Frame, recorded: Rig | None = None) -> Rig:
    """Topics and frames for publishing frames like this one. nuScenes gets the rig `nuscenes`."""
    images = {image.name: image for image in frame.images}
    cameras = {
        name: Camera(
            image_topic(name, images.get(name, frame.images[0])), rectified=False, cropped=True
        )
        for name in (*images, *frame.missing)
    }
    ground_z = ground_under(frame.base_from_model)
    rig = Rig(cameras, BASE, model_frame=MODEL, ground_z=ground_z, allow_repeated_pictures=True)
    if recorded is None:
        return rig
    lidars, radars, objects = (
        {name: RangeSensor(valid_name(name)) for name in named}
        for named in (recorded.lidars, recorded.radars, recorded.objects)
    )
    return replace(rig, lidars=lidars, radars=radars, objects=objects, body=recorded.body)


class FramePublisher:
    def __init__(self, node: Node, rig: Rig, image_qos: QoSProfile | int = 10) -> None:
        self._node, self._cameras = node, rig.cameras
        self._static = node.create_publisher(TFMessage, "/tf_static", LATCHED)
        self._tf = node.create_publisher(TFMessage, "/tf", 100)
        self._infos = {
            name: node.create_publisher(CameraInfo, topic, 10)
            for name, camera in rig.cameras.items()
            if (topic := camera.camera_info_topic)
        }
        self._scans = {
            name: node.create_publisher(
                make.types(OBJECTS if kind == "objects" else CLOUD), one.topic, 10
            )
            for name, (kind, one) in rig.range_sensors.items()
        }
        self._image_qos = image_qos
        self._images: dict[str, Publisher] = {}
        self._mounts: dict[str, Transform] = {}

    def advertise(self, frame: Frame) -> None:
        """Send what comes before the images, whose type is not known until one is seen."""
        for image in frame.images:
            if image.name not in self._images:
                kind = CompressedImage if _is_compressed(image.picture) else Image
                topic = self._cameras[image.name].topic
                self._images[image.name] = self._node.create_publisher(kind, topic, self._image_qos)
        mounts = self._mounts | mount_links(frame)
        if mounts != self._mounts:
            self._mounts = mounts
            self._static.publish(make.tf_message(mounts.values()))

    @property
    def is_heard(self) -> bool:
        publishers = self._static, self._tf, *self._infos.values(), *self._images.values()
        return all(
            publisher.get_subscription_count() for publisher in (*publishers, *self._scans.values())
        )

    def publish(self, frame: Frame) -> None:
        self.advertise(frame)
        self.publish_poses(frame)
        for scan in frame.scans:
            self.publish_scan(scan)
        for image in sorted(frame.images, key=lambda image: image.stamp_ns):
            self.publish_image(image)

    def publish_poses(self, frame: Frame) -> None:
        self._tf.publish(make.tf_message(ego_links(frame)))

    def publish_scan(self, scan: Scan) -> None:
        header = make.header(scan.stamp_ns, scan_frame(scan))
        if scan.kind == "objects":
            message = objects_message(make, scan.records, scan.base_from_sensor, header)
        else:
            message = cloud_message(make, scan.records, header)
        self._scans[scan.name].publish(message)

    def publish_image(self, image: CameraImage) -> None:
        header = make.header(image.stamp_ns, image.name)
        self._infos[image.name].publish(make.camera_info(image.intrinsics, header))
        self._images[image.name].publish(make.image(image.picture, header))


def _is_compressed(picture: Picture) -> bool:
    return picture.encoding.startswith(COMPRESSED)
