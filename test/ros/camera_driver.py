"""Six 1600x900 cameras at 12 Hz, in a process with its own DDS settings.

camera_driver.py raw|jpeg reliable|best_effort FRAMES ["in step"]

In step, it sends a frame once the last has its result, so a busy machine loses none.
"""

import gc
import sys
import time

import cv2
import numpy as np
import rclpy
from rclpy.duration import Duration
from rclpy.qos import QoSProfile, ReliabilityPolicy

from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.frames import CameraImage, Frame, Picture
from sparse4d_ros.msg import TrackArray
from sparse4d_ros.ros.player.frame_publisher import FramePublisher
from sparse4d_ros.sensors.jpeg import as_jpeg
from sparse4d_ros.sensors.rig import load_rig
from sparse4d_ros.simulation.rigs import default_rig

form, reliability, count, *in_step = sys.argv[1:]
rng, rig, lens = (
    np.random.default_rng(0),
    default_rig(np.random.default_rng(0)),
    Intrinsics(1600, 900, 1260, 1260, 800, 480),
)
blurs = (cv2.resize(rng.integers(0, 255, (45, 80, 3), np.uint8), (1600, 900)) for _ in range(3))
pictures = [
    Picture.from_rgb(rgb) if form == "raw" else as_jpeg(Picture.from_rgb(rgb)) for rgb in blurs
]


def frame_at(stamp_ns, picture):
    images = (
        CameraImage(c.name, stamp_ns - c.lead_ns, picture, lens, c.base_from_camera, np.eye(4))
        for c in rig.cameras
    )
    return Frame(stamp_ns, tuple(images), np.eye(4), rig.base_from_model)


rclpy.init()
node = rclpy.create_node("cameras")
qos = QoSProfile(depth=5, reliability=ReliabilityPolicy[reliability.upper()])
publisher = FramePublisher(node, load_rig("nuscenes"), qos)
publisher.advertise(frame_at(0, pictures[0]))
results = []
node.create_subscription(TrackArray, "sparse4d/tracks", results.append, 10)
while not (publisher.is_heard and node.count_publishers("sparse4d/tracks")):
    time.sleep(0.05)
time.sleep(0.5)  # best effort loses what is sent before the subscriber has matched in turn
gc.freeze()
start_ns = time.time_ns()
for index in range(int(count)):
    frame = frame_at(start_ns + (index + 1) * 10**9 // 12, pictures[index % 3])
    publisher.publish_poses(frame)
    for image in sorted(frame.images, key=lambda image: image.stamp_ns):
        time.sleep(max(image.stamp_ns - time.time_ns(), 0) * 1e-9)
        publisher.publish_image(image)
    until_s = time.monotonic() + 10
    while in_step and len(results) <= index and time.monotonic() < until_s:
        rclpy.spin_once(node, timeout_sec=0.1)
        start_ns = max(start_ns, time.time_ns() - (index + 1) * 10**9 // 12)
for each in node.publishers:
    each.wait_for_all_acked(Duration(seconds=30))
time.sleep(0 if in_step else 0.5)
node.destroy_node()
