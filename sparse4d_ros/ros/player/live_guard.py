"""Keeps recorded data away from a live vehicle."""

from collections import Counter
from collections.abc import Iterable

from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from tf2_msgs.msg import TFMessage

from sparse4d_ros.errors import InputError
from sparse4d_ros.messages.reading import transforms_of
from sparse4d_ros.sensors.rig import Rig

ADVICE = (
    "Recorded data must not reach a live vehicle: use another ROS_DOMAIN_ID, or allow_live:=true"
)


class LiveGuard:
    """Raises InputError if another node publishes these rigs' cameras, `topics` or an ego pose."""

    def __init__(self, node: Node, rigs: Iterable[Rig], topics: Iterable[str]) -> None:
        self._node = node
        self._topics = set(map(node.resolve_topic_name, topics))
        self._vehicle_frames = {"base_link", "base_footprint", "odom"}
        for rig in rigs:
            inputs = [rig.odometry_topic, *(camera.topic for camera in rig.cameras.values())]
            inputs += [sensor.topic for _, sensor in rig.range_sensors.values()]
            self._topics.update(map(node.resolve_topic_name, filter(None, inputs)))
            self._vehicle_frames.add(rig.base_frame)
        self._tf = node.create_subscription(TFMessage, "/tf", self._on_tf, qos_profile_sensor_data)

    def finish_listening(self) -> None:
        """Call it after spinning for a while, and before anything is published."""
        self._node.destroy_subscription(self._tf)
        for topic, types in self._node.get_topic_names_and_types():
            if "nav_msgs/msg/Odometry" in types:
                self._topics.add(topic)
        self.check_topics()

    def check_topics(self) -> None:
        """Call it while playing too: a camera driver may start later."""
        ours = Counter(publisher.topic_name for publisher in self._node.publishers)
        for topic in sorted(self._topics):
            if self._node.count_publishers(topic) > ours[topic]:
                raise InputError(f"another node already publishes {topic}. {ADVICE}")

    def _on_tf(self, message: TFMessage) -> None:
        for link in transforms_of(message):
            if link.child in self._vehicle_frames:
                raise InputError(
                    f"another node already publishes the ego pose, {link.parent} -> {link.child} "
                    f"on /tf. {ADVICE}"
                )
