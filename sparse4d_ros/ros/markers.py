"""`~/markers`"""

import time

import numpy as np
from rclpy.node import Node
from rosidl_runtime_py.utilities import get_message
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from sparse4d_ros.drawing.markers import LIFETIME_S, MarkerScene, marker_array
from sparse4d_ros.drawing.style import MIN_SCORE
from sparse4d_ros.geometry.poses import Pose, invert
from sparse4d_ros.geometry.results import Tracks

LONGEST_LIFETIME_S = 15.0


class MarkerPublisher:
    def __init__(self, node: Node, min_score: float = MIN_SCORE) -> None:
        self.min_score = min_score
        self._publisher = node.create_publisher(MarkerArray, "~/markers", 1)
        self._scene = MarkerScene()
        self._header: Header | None = None
        self._last_call_s = time.monotonic()

    def publish(
        self, tracks: Tracks, header: Header, fixed_from_output: Pose, output_from_base: Pose
    ) -> None:
        """`tracks` are in the header's frame."""
        gap_s, self._last_call_s = time.monotonic() - self._last_call_s, time.monotonic()
        if not self._publisher.get_subscription_count():
            return
        self._header, self._scene.min_score = header, self.min_score
        markers = self._scene.update(
            tracks.transformed(invert(output_from_base)),
            fixed_from_output @ output_from_base,
            header.stamp.sec * 10**9 + header.stamp.nanosec,
        )
        # Markers outlast the wait for a slow model's next result, but not a node that was killed.
        lifetime_s = float(np.clip(3 * gap_s, LIFETIME_S, LONGEST_LIFETIME_S))
        array = marker_array(markers, header, get_message, output_from_base, lifetime_s)
        self._publisher.publish(array)

    def clear(self) -> None:
        self._scene.clear()
        if self._header:
            self._publisher.publish(marker_array([], self._header, get_message))
