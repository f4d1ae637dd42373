import numpy as np
import pytest
from made_up_boxes import CLASSES, box, detections_of, frame_at
from std_msgs.msg import Header
from visualization_msgs.msg import Marker, MarkerArray

from sparse4d_ros.geometry.results import Result
from sparse4d_ros.ros.node.markers import MarkerPublisher
from sparse4d_ros.tracking.manager import TrackManager


def test_markers_arrive_in_the_output_frame_and_are_cleared(probe):
    manager, publisher = TrackManager(CLASSES), MarkerPublisher(probe.node)
    for time_s in (0, 0.5, 1):
        frame = frame_at(time_s, x=500_000, y=4_000_000, yaw=np.pi / 2)
        found, tracks = manager.update(detections_of([box(7, 500_003, 4_000_010)], frame), frame)
    heard = probe.listen(MarkerArray, "probe/markers")
    result = Result(frame, found, tracks, (), {}, None, False, {})

    def is_heard():
        publisher.publish(result, Header(frame_id="map"), frame.fixed_from_base, min_score=0.3)
        return heard

    probe.wait(is_heard)
    first, *rest = heard[0].markers
    car, ego = (next(m for m in rest if m.ns == name) for name in ("boxes", "ego"))
    assert (first.action, first.ns) == (Marker.DELETEALL, "")
    assert (car.type, car.action, car.header.frame_id) == (Marker.CUBE, Marker.ADD, "map")
    assert (car.pose.position.x, car.pose.position.y) == pytest.approx(
        (500_003, 4_000_010), abs=0.01
    )
    assert (ego.pose.position.x, ego.pose.position.y) == pytest.approx(
        (500_000, 4_000_001.3), abs=0.01
    )
    assert all(2 <= marker.lifetime.sec <= 15 for marker in rest)

    publisher.clear()
    probe.wait(lambda: [marker.action for marker in heard[-1].markers] == [Marker.DELETEALL])
