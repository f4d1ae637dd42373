"""`~/markers`"""

import threading
import time

import numpy as np
from rclpy.node import Node
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from sparse4d_ros.drawing.markers import LIFETIME_S, MarkerScene, marker_array, warnings_of
from sparse4d_ros.geometry.poses import Pose
from sparse4d_ros.geometry.results import Result
from sparse4d_ros.ros.messages import make

LONGEST_LIFETIME_S = 15.0


class MarkerPublisher:
    def __init__(self, node: Node) -> None:
        self._publisher = node.create_publisher(MarkerArray, "~/markers", 1)
        self._lock = threading.Lock()  # markers are drawn by one thread and cleared by another
        self._scene = MarkerScene()
        self._header: Header | None = None
        self._last_call_s = time.monotonic()

    def publish(
        self, result: Result, header: Header, output_from_base: Pose, min_score: float
    ) -> None:
        if result.restart:
            self.clear()
        gap_s, self._last_call_s = time.monotonic() - self._last_call_s, time.monotonic()
        if not self._publisher.get_subscription_count():
            return
        # Markers outlast the wait for a slow model's next result, but not a node that was killed.
        lifetime_s = float(np.clip(3 * gap_s, LIFETIME_S, LONGEST_LIFETIME_S))
        with self._lock:
            self._header, self._scene.min_score, frame = header, min_score, result.frame
            markers = self._scene.update(result.tracks, frame.fixed_from_base, frame.stamp_ns)
            markers += warnings_of(result)
            array = marker_array(markers, header, make.types, output_from_base, lifetime_s)
            self._publisher.publish(array)

    def clear(self) -> None:
        with self._lock:
            self._scene.clear()
            if self._header:
                self._publisher.publish(marker_array([], self._header, make.types))
