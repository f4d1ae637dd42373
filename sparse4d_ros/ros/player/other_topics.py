"""Plays what a bag holds beside its cameras, such as the lidar, so that RViz can show it."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from rclpy.node import Node
from rclpy.publisher import Publisher
from tf2_msgs.msg import TFMessage

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import invert
from sparse4d_ros.messages.reading import frame_name
from sparse4d_ros.messages.standard_topics import BASE, MODEL, link
from sparse4d_ros.recordings.bags.message_types import typestore
from sparse4d_ros.recordings.bags.reader import BagRecording
from sparse4d_ros.recordings.bags.topics import Kind, Record, Topic
from sparse4d_ros.ros.messages import make
from sparse4d_ros.ros.playback import LATCHED
from sparse4d_ros.sensors.rig import Rig

# Observations only. A message of any other type may be a command, and must not be sent again.
PLAYED_TYPES = {
    "sensor_msgs": "PointCloud2 LaserScan Range Image CompressedImage CameraInfo Imu NavSatFix",
    "nav_msgs": "Odometry OccupancyGrid",
    "visualization_msgs": "Marker MarkerArray",
    "vision_msgs": "Detection3DArray",
}
AHEAD_NS = 50_000_000  # a lidar's sweep ends just after the pictures that it belongs to
log = logging.getLogger(__name__)


class OtherTopics:
    """`rig` is the one that the player publishes."""

    def __init__(self, node: Node, bag: BagRecording, rig: Rig) -> None:
        self._node, self._bag = node, bag
        cameras = [*bag.rig.cameras.values(), *rig.cameras.values()]
        taken = {
            (name or "").lstrip("/") for c in cameras for name in (c.topic, c.camera_info_topic)
        }
        scanners = *bag.rig.range_sensors.values(), *rig.range_sensors.values()
        taken |= {sensor.topic.lstrip("/") for _, sensor in scanners}
        others = [
            topic
            for topic, count in bag.storage.counts.items()
            if count and topic.kind is not Kind.TRANSFORMS and topic.name[1:] not in taken
        ]
        self._topics = {topic for topic in others if _is_played(topic)}
        self.names = [topic.name[1:] for topic in self._topics]  # relative, like the cameras'
        if left_out := sorted({topic.name for topic in others if topic not in self._topics}):
            log.info("Not played: %s", ", ".join(left_out))
        self._publishers: dict[Topic, Publisher] = {}
        self._tf = node.create_publisher(TFMessage, "/tf", 100)
        self._our_frames = {"map", "odom", BASE, MODEL, *rig.cameras}
        self._frames: set[str] = set()
        self._warned: set[Topic] = set()
        self._records: Iterator[Record] = iter(())
        self._next: Record | None = None

    def advertise(self) -> None:
        for topic in self._topics:
            qos = LATCHED if self._bag.storage.counts[topic] == 1 else 10  # a map is sent once
            kind = make.types(topic.type)
            self._publishers[topic] = self._node.create_publisher(kind, topic.name[1:], qos)

    def rewind(self) -> None:
        self._records = self._bag.storage.records(self._topics)
        self._next = next(self._records, None)

    def play(self, frame: Frame) -> None:
        """All that was recorded up to `frame`, which the bag has just given."""
        while self._next and self._next.log_ns <= self._bag.log_ns + AHEAD_NS:
            self._publish(self._next)
            self._next = next(self._records, None)
        # The player's TF is not the bag's, so these topics' frames are hung from its base frame.
        links = []
        for name in self._frames - self._our_frames:
            with suppress(InputError):
                pose = invert(self._bag.assembler.frame_from_base(name, frame))
                links.append(link(BASE, name, frame.stamp_ns, pose))
        if links:
            self._tf.publish(make.tf_message(links))

    def _publish(self, record: Record) -> None:
        topic = record.topic
        try:
            message = topic.decode(record.data)
            data = bytes(typestore().serialize_cdr(message, topic.type))
        except Exception as error:  # damage, or a ROS 1 type that has changed since
            if topic not in self._warned:
                log.warning("skipping messages on %s that do not decode: %s", topic.name, error)
            self._warned.add(topic)
            return
        parts: list[Any] = getattr(message, "markers", [message])
        self._frames.update(frame_name(part.header.frame_id) for part in parts)
        self._publishers[topic].publish(data)


def _is_played(topic: Topic) -> bool:
    package, _, name = topic.type.partition("/msg/")
    is_valid = re.fullmatch(r"(/[A-Za-z_]\w*)+", topic.name, re.ASCII)
    is_earlier_output = "/sparse4d/" in topic.name
    return (
        bool(is_valid) and not is_earlier_output and name in PLAYED_TYPES.get(package, "").split()
    )
