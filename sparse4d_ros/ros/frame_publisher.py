"""Frames back into messages: images, CameraInfo and TF, as a well-behaved vehicle sends them."""

import re
from array import array
from typing import Any

from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.frames import CameraImage, Frame, Picture
from sparse4d_ros.geometry.poses import Pose, quaternion_of
from sparse4d_ros.ros.messages import make_header
from sparse4d_ros.ros.playback import LATCHED
from sparse4d_ros.ros.tf_poses import transform_message
from sparse4d_ros.sensors.images import COMPRESSED, is_jpeg
from sparse4d_ros.sensors.messages import Transform
from sparse4d_ros.sensors.model_frame import MODEL_HEIGHT_M
from sparse4d_ros.sensors.rig import Camera, Rig

BASE, MODEL = "base_link", "LIDAR_TOP"


def rig_of(frame: Frame) -> Rig:
    """Topics and frames for publishing frames like this one. nuScenes gets the rig `nuscenes`."""
    images = {image.name: image for image in frame.images}
    cameras = {
        name: Camera(_topic(name, images.get(name, frame.images[0])), rectified=False)
        for name in (*images, *frame.missing)
    }
    ground_z = float(frame.base_from_model[2, 3]) - MODEL_HEIGHT_M
    return Rig(cameras, BASE, model_frame=MODEL, ground_z=ground_z, allow_repeated_pictures=True)


class FramePublisher:
    def __init__(self, node: Node, rig: Rig, image_qos: QoSProfile | int = 10) -> None:
        self._node, self._cameras = node, rig.cameras
        self._static = node.create_publisher(TFMessage, "/tf_static", LATCHED)
        self._tf = node.create_publisher(TFMessage, "/tf", 100)
        self._infos = {
            name: node.create_publisher(CameraInfo, camera.camera_info_topic, 10)
            for name, camera in rig.cameras.items()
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
        poses = {image.name: image.base_from_camera for image in frame.images}
        poses[MODEL] = frame.base_from_model
        mounts = self._mounts | {name: _link(BASE, name, 0, pose) for name, pose in poses.items()}
        if mounts != self._mounts:
            self._mounts = mounts
            self._static.publish(TFMessage(transforms=[*map(transform_message, mounts.values())]))

    @property
    def is_heard(self) -> bool:
        publishers = self._static, self._tf, *self._infos.values(), *self._images.values()
        return all(publisher.get_subscription_count() for publisher in publishers)

    def publish(self, frame: Frame) -> None:
        self.advertise(frame)
        self.publish_poses(frame)
        for image in sorted(frame.images, key=lambda image: image.stamp_ns):
            self.publish_image(image)

    def publish_poses(self, frame: Frame) -> None:
        self._tf.publish(TFMessage(transforms=[*map(transform_message, ego_links(frame))]))

    def publish_image(self, image: CameraImage) -> None:
        header = make_header(image.stamp_ns, image.name)
        self._infos[image.name].publish(camera_info(image.intrinsics, header))
        self._images[image.name].publish(image_message(image.picture, header))


def ego_links(frame: Frame) -> list[Transform]:
    """A pose at each image's own stamp, so that nothing has to be interpolated."""
    poses = sorted({image.stamp_ns: image.fixed_from_base for image in frame.images}.items())
    links = [_link("odom", BASE, stamp_ns, pose) for stamp_ns, pose in poses]
    return [_link("map", "odom", links[-1].stamp_ns, frame.map_from_fixed), *links]


def camera_info(lens: Intrinsics, header: Header) -> CameraInfo:
    return CameraInfo(
        header=header,
        width=lens.width,
        height=lens.height,
        distortion_model=lens.distortion_model,
        d=[*map(float, lens.distortion or (0,) * 5)],
        k=lens.matrix.ravel(),
        r=[1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0],
        p=[number for row in lens.matrix.tolist() for number in (*row, 0.0)],
    )


def image_message(picture: Picture, header: Header) -> Any:
    data = array("B")
    data.frombytes(picture.data)
    if _is_compressed(picture):
        codec = "jpeg" if is_jpeg(picture) else "png"
        mosaic = picture.encoding.removeprefix(COMPRESSED).strip()
        form = f"{mosaic}; {codec} compressed" if mosaic else codec
        return CompressedImage(header=header, format=form, data=data)
    layout = {"width": picture.width, "height": picture.height, "step": picture.step}
    return Image(header=header, encoding=picture.encoding, data=data, **layout)


def _is_compressed(picture: Picture) -> bool:
    return picture.encoding.startswith(COMPRESSED)


def _topic(name: str, image: CameraImage) -> str:
    folder = "_".join(re.findall("[A-Za-z0-9]+", name))
    folder = folder if folder[:1].isalpha() else f"camera_{folder or name.encode().hex()}"
    leaf = "image_raw" if image.intrinsics.distortion else "image_rect"
    return f"{folder}/{leaf}{'_compressed' if _is_compressed(image.picture) else ''}"


def _link(parent: str, child: str, stamp_ns: int, pose: Pose) -> Transform:
    return Transform(parent, child, stamp_ns, tuple(pose[:3, 3]), tuple(quaternion_of(pose)))
