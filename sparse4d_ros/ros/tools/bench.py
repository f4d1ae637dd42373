"""Times the real node over DDS, from the last image sent to the result received."""

import gc
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from rclpy.serialization import deserialize_message
from std_msgs.msg import Float32
from vision_msgs.msg import Detection3DArray

from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.messages.reading import NS_PER_S
from sparse4d_ros.msg import TrackArray
from sparse4d_ros.ros.player.frame_publisher import FramePublisher, rig_of
from sparse4d_ros.ros.tools.probe import Probe


@dataclass(frozen=True, eq=False)
class NodeTimes:
    """A row for each frame but the first, which also waits for the cameras' order to show."""

    total_ms: Floats
    step_ms: Floats  # inside Perception.step, as the node reports it
    track_counts: list[int]
    first_result_s: float  # after `ros2 launch` was started

    @property
    def added_ms(self) -> Floats:
        return self.total_ms - self.step_ms


def time_node(frames: Sequence[Frame], **launch_arguments: Any) -> NodeTimes:
    """Each frame is sent once the last one's tracks and detections have both come.

    They count as received before they are decoded, which is the subscriber's work.
    """
    with Probe(raw=True) as probe:
        detections = probe.listen(Detection3DArray, "sparse4d/detections", raw=True)
        steps = probe.listen(Float32, "sparse4d/step_ms")
        rig = rig_of(frames[0])
        publisher = FramePublisher(probe.node, rig)
        publisher.advertise(frames[0])
        launched_s = time.monotonic()
        probe.launch(launch_arguments | {"rig": probe.write("rig.yaml", asdict(rig))})
        probe.wait(lambda: probe.statuses and publisher.is_heard)
        gc.freeze()

        sent_s, received_s, track_counts = [], [], []
        for frame in frames:
            sent_s.append(_send_as_exposed(frame, publisher, probe))
            probe.wait(lambda: probe.tracks and detections)
            received_s.append(time.monotonic())
            track_counts.append(len(deserialize_message(probe.tracks.pop(), TrackArray).tracks))
            detections.clear()
        probe.wait(lambda: len(steps) == len(frames))
    total_ms = 1e3 * (np.array(received_s) - sent_s)
    step_ms = np.array([step.data for step in steps])
    return NodeTimes(total_ms[1:], step_ms[1:], track_counts[1:], received_s[0] - launched_s)


def _send_as_exposed(frame: Frame, publisher: FramePublisher, probe: Probe) -> float:
    """The cameras fire in turn, as they did on the vehicle. Returns when the last one began."""
    images = sorted(frame.images, key=lambda image: image.stamp_ns)
    publisher.publish_poses(frame)
    started_s = time.monotonic()
    for image in images:
        probe.spin_until(started_s + (image.stamp_ns - images[0].stamp_ns) / NS_PER_S)
        sent_s = time.monotonic()
        publisher.publish_image(image)
    return sent_s
