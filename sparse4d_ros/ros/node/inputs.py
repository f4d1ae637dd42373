"""The node's subscriptions, and the filter that turns their messages into Frames."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from message_filters import SimpleFilter
from nav_msgs.msg import Odometry
from rclpy.clock import Clock, ClockType
from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.validate_topic_name import validate_topic_name
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from tf2_msgs.msg import TFMessage

from sparse4d_ros.errors import InputError, unknown_name
from sparse4d_ros.ros.node.scan_topics import scan_types
from sparse4d_ros.ros.node.settings import NodeParameters
from sparse4d_ros.ros.node.subscriptions import LATCHED, VOLATILE, MatchingSubscriber
from sparse4d_ros.ros.node.tf_poses import Tf2Poses
from sparse4d_ros.sensors.assembler import Assembler
from sparse4d_ros.sensors.rig import Rig

POLL_S = 0.02
FOLLOW_S = 0.2
PLAYER_STALL_S = 0.25  # on a busy computer, between two images of one frame
IMAGE_DEPTH = 5
POSE_DEPTH = 200
# By the word in the topic's name. Each is used if its package is installed.
VIDEO_TYPES = {
    "ffmpeg": ("ffmpeg_image_transport_msgs", "FFMPEGPacket"),
    "foxglove": ("foxglove_msgs", "CompressedVideo"),
}


def steady_timer(node: Node, period_s: float, callback: Callable[[], None]) -> None:
    """A timer that also runs while /clock is silent or paused."""
    node.create_timer(period_s, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))


def check_topics(rig: Rig) -> None:
    if not rig.cameras:
        raise InputError("the rig has no cameras")
    topics = [rig.odometry_topic]
    for name, camera in rig.cameras.items():
        if not camera.topic:
            raise InputError(f"the rig gives no topic for camera {name}")
        topics += [camera.topic, camera.camera_info_topic]
    for name, (_, sensor) in rig.range_sensors.items():
        if not sensor.topic:
            raise InputError(f"the rig gives no topic for {name}")
        topics.append(sensor.topic)
    for topic in filter(None, topics):
        try:
            validate_topic_name(topic)
        except InvalidTopicNameException as error:
            raise InputError(f"the rig's topic '{topic}' is not valid: {error}") from None


class FrameFilter(SimpleFilter):
    """Subscribes to everything that a rig needs, and signals each Frame."""

    def __init__(
        self, node: Node, rig: Rig, parameters: NodeParameters, is_paused: Callable[[], bool]
    ) -> None:
        super().__init__()
        image_wait_s = parameters.image_wait or PLAYER_STALL_S * parameters.rig_from_player
        self.assembler = Assembler(
            rig,
            Tf2Poses(),
            parameters.min_cameras,
            parameters.max_pose_wait,
            image_wait_s,
            in_background=True,
        )
        self._node, self._is_paused = node, is_paused
        self._overrides = parameters.qos_overrides
        self._sources: list[MatchingSubscriber] = []
        self._attended_s, self._checked_s = 0.0, time.monotonic()

        # The executor serves subscriptions in this order: calibration and poses before images.
        add: Callable[..., None] = self.assembler.add_transforms
        add_odometry = self.assembler.add_odometry
        add_static = partial(add, static=True)
        self._follow("/tf_static", [TFMessage], POSE_DEPTH, add_static, (LATCHED, VOLATILE))
        self._poses = {self._follow("/tf", [TFMessage], POSE_DEPTH, add): add}
        if rig.odometry_topic:
            odometry = self._follow(rig.odometry_topic, [Odometry], POSE_DEPTH, add_odometry)
            self._poses[odometry] = add_odometry
        for name, camera in rig.cameras.items():
            if topic := camera.camera_info_topic:
                add_info = partial(self.assembler.add_camera_info, name)
                self._follow(topic, [CameraInfo], 1, add_info, (VOLATILE, LATCHED))
        add_scan = self.assembler.scans.add
        self.scanners = {
            name: self._follow(sensor.topic, scan_types(kind), IMAGE_DEPTH, partial(add_scan, name))
            for name, (kind, sensor) in rig.range_sensors.items()
        }
        self.cameras = {
            name: self._follow(
                camera.topic,
                _image_types(camera.topic),
                IMAGE_DEPTH,
                partial(self._add_image, name),
            )
            for name, camera in rig.cameras.items()
        }
        topics = [source.topic for source in self._sources]
        for topic in parameters.qos_overrides.keys() - topics:
            raise unknown_name("topic in qos_overrides", topic, topics)
        steady_timer(node, POLL_S, self._poll)
        steady_timer(node, FOLLOW_S, self._follow_publishers)

    def now(self) -> float:
        """Seconds spent listening. A pause, or a stall of this process, is no camera's fault."""
        before_s, self._checked_s = self._checked_s, time.monotonic()
        if not self._is_paused():
            gap_s = self._checked_s - before_s
            self._attended_s += gap_s if gap_s < 2 * POLL_S else POLL_S / 2
        return self._attended_s

    def _follow(
        self,
        topic: str,
        types: Sequence[type],
        depth: int,
        add: Callable[[Any], None],
        durabilities: Sequence[str] = (VOLATILE,),
    ) -> MatchingSubscriber:
        source = MatchingSubscriber(self._node, topic, types, self._overrides, depth, durabilities)
        source.registerCallback(add)
        source.registerCallback(lambda _: self._poll())
        self._sources.append(source)
        return source

    def _follow_publishers(self) -> None:
        for source in self._sources:
            source.follow()

    def _add_image(self, camera: str, message: Any) -> None:
        self.assembler.add_image(camera, message, self.now())

    def _poll(self) -> None:
        # The executor takes one message from each topic in turn. On a busy computer the poses,
        # which come far oftener than images, would fall behind until no frame had any.
        for source, add in self._poses.items():
            for message in source.take_waiting():
                add(message)
        for frame in self.assembler.poll(self.now()):
            self.signalMessage(frame)


def _image_types(topic: str) -> list[type]:
    """The likelier first, for a publisher that waits for a subscriber."""
    types = {"": Image, "compressed": CompressedImage}
    for word, (package, name) in VIDEO_TYPES.items():
        if find_spec(package) and (kind := getattr(import_module(f"{package}.msg"), name, None)):
            types[word] = kind
    return [types[word] for word in sorted(types, key=lambda w: not (w and w in topic))]
