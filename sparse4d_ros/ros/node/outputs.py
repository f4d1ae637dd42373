"""The node's publishers. Nothing is built for a topic that has no subscriber."""

import threading
from contextlib import suppress

from rclpy.exceptions import InvalidHandle
from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import Float32, Header
from vision_msgs.msg import Detection3DArray

from sparse4d_ros.drawing.overview import draw_overview
from sparse4d_ros.geometry.frames import Picture
from sparse4d_ros.geometry.poses import Pose
from sparse4d_ros.geometry.results import Result
from sparse4d_ros.messages.results import ResultMessages
from sparse4d_ros.msg import ForecastArray, TrackArray
from sparse4d_ros.ros.messages import make
from sparse4d_ros.ros.node.markers import MarkerPublisher
from sparse4d_ros.ros.node.newest import Newest

DEPTH = 10


class ResultPublishers:
    def __init__(self, node: Node) -> None:
        self._tracks = node.create_publisher(TrackArray, "~/tracks", DEPTH)
        self._forecasts = node.create_publisher(ForecastArray, "~/forecasts", DEPTH)
        self._detections = node.create_publisher(Detection3DArray, "~/detections", DEPTH)
        self._step_ms = node.create_publisher(Float32, "~/step_ms", DEPTH)
        self.idle_s = node.create_publisher(Float32, "~/idle_s", DEPTH)
        self._image = node.create_publisher(Image, "~/debug_image", 2)
        self._messages = ResultMessages(make)
        self.markers = MarkerPublisher(node)
        # Drawing takes as long as a small model does, so it must not hold the next frame back.
        self._to_draw = Newest[tuple[Result, Header, float]]()
        threading.Thread(target=self._draw_forever, name="drawing", daemon=True).start()

    def publish(self, result: Result, frame_id: str, output_from_base: Pose, late: bool) -> None:
        header = make.header(result.frame.stamp_ns, frame_id)
        if self._tracks.get_subscription_count():
            tracks = result.tracks.transformed(output_from_base)
            self._tracks.publish(self._messages.track_array(result, tracks, header, late))
        if self._detections.get_subscription_count():
            detections = result.detections.transformed(output_from_base)
            self._detections.publish(self._messages.detection_array(detections, header))
        if self._forecasts.get_subscription_count():
            tracks = result.tracks.transformed(output_from_base)
            self._forecasts.publish(self._messages.forecast_array(tracks, header))
        self._step_ms.publish(Float32(data=sum(result.stage_ms.values())))

    def show(self, result: Result, frame_id: str, output_from_base: Pose, min_score: float) -> None:
        header = make.header(result.frame.stamp_ns, frame_id)
        self.markers.publish(result, header, output_from_base, min_score)
        if self._image.get_subscription_count():
            self._to_draw.offer((result, header, min_score))

    def _draw_forever(self) -> None:
        while True:
            self._draw(*self._to_draw.take())

    def _draw(self, result: Result, header: Header, min_score: float) -> None:
        picture = draw_overview(result.frame, result.tracks, min_score)
        image = make.image(Picture.from_rgb(picture), header)
        with suppress(InvalidHandle):  # the node may have ended meanwhile
            self._image.publish(image)
