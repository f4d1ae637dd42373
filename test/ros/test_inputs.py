"""Vehicles that differ from nuScenes', or that are not all there yet."""

import time
from dataclasses import asdict, replace

import numpy as np
import pytest
import rclpy
from diagnostic_msgs.msg import DiagnosticStatus
from nav_msgs.msg import Odometry
from rclpy.duration import Duration
from rclpy.parameter import Parameter
from rclpy.qos import ReliabilityPolicy, qos_profile_sensor_data
from ros.vehicle import Vehicle, assert_same_boxes, launch_small, with_images
from sensor_msgs.msg import CameraInfo, CompressedImage
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage

from sparse4d_ros.geometry.frames import Picture
from sparse4d_ros.messages.reading import stamp_of
from sparse4d_ros.messages.standard_topics import ego_links, link
from sparse4d_ros.ros.messages import make
from sparse4d_ros.ros.node.inputs import FrameFilter
from sparse4d_ros.ros.node.settings import NodeParameters
from sparse4d_ros.ros.parameters import Parameters
from sparse4d_ros.ros.playback import LATCHED
from sparse4d_ros.ros.player.frame_publisher import FramePublisher, rig_of
from sparse4d_ros.ros.tools.probe import Probe
from sparse4d_ros.sensors.images import decode
from sparse4d_ros.sensors.rig import load_rig
from sparse4d_ros.settings import build


def test_what_never_comes_is_named_again_and_again(probe, small_checkpoint, scene, offline):
    launch_small(probe, small_checkpoint, {"max_pose_wait": 0.2, "output_frame": "trailer"})
    topic = "/CAM_FRONT/image_rect_compressed"
    probe.wait(lambda: probe.log.count(f"nothing publishes {topic}") >= 2)
    assert {status.level for status in probe.statuses.values()} == {DiagnosticStatus.ERROR}
    assert "no transform from map or odom to base_link" in probe.statuses["tf"].message

    def is_reported(subject, text):
        return text in probe.statuses[subject].message

    stranger = probe.node.create_publisher(String, topic, 1)
    probe.wait(lambda: is_reported("camera CAM_FRONT", "carries std_msgs/msg/String"), 10)
    probe.node.destroy_publisher(stranger)

    # Images alone, from best-effort drivers that start after the node.
    create, frames = probe.node.create_publisher, iter(scene)
    names = [image.name for image in scene[0].images]
    cameras = [
        create(CompressedImage, f"/{name}/image_rect_compressed", qos_profile_sensor_data)
        for name in names
    ]
    probe.wait(lambda: all(camera.get_subscription_count() for camera in cameras))
    probe.wait(lambda: is_reported("camera CAM_FRONT", "lost on the way"), 10)

    def send_images_until(subject, text):
        frame = next(frames)
        for camera, image in zip(cameras, frame.images, strict=True):
            camera.publish(make.image(image.picture, make.header(image.stamp_ns, image.name)))
        probe.wait(lambda: is_reported(subject, text), 10)

    send_images_until("model", "TF has no transform from map or odom to base_link")
    send_images_until("camera CAM_FRONT", "no CameraInfo on /CAM_FRONT/camera_info")

    for image in scene[0].images:  # latched, and sent just once
        info = make.camera_info(image.intrinsics, make.header(1, image.name))
        create(CameraInfo, f"/{image.name}/camera_info", LATCHED).publish(info)
    send_images_until("camera CAM_FRONT", "no transform from base_link to CAM_FRONT")
    figures = {entry.key: entry.value for entry in probe.statuses["tf"].values}
    assert figures["frames made"] == "0"  # no pose was taken to be the identity

    vehicle = Vehicle(probe, scene)
    vehicle.stream_until(frames, lambda: "from trailer to base_link" in vehicle.message("model"))
    assert not probe.tracks


def test_odometry_raw_images_a_namespace_and_another_output_frame(small_checkpoint, scene, offline):
    def as_raw(image):
        return replace(image, picture=Picture.from_rgb(decode(image.picture)))

    scene = [with_images(frame, as_raw) for frame in scene[:5]]
    # The topics are named as if they were compressed: the node must follow their real type.
    cameras = {
        n: replace(c, topic=f"{n}/compressed/x") for n, c in rig_of(scene[0]).cameras.items()
    }
    rig = replace(rig_of(scene[0]), cameras=cameras, odometry_topic="wheels/odometry")
    with Probe(namespace="van") as probe:
        vehicle = Vehicle(probe, scene, rig)
        wheels = probe.node.create_publisher(Odometry, "wheels/odometry", 50)
        file = probe.write("my rig.yaml", asdict(rig))
        launch_small(probe, small_checkpoint, {"output_frame": "odom"}, rig=file, namespace="van")
        vehicle.wait_until_heard()
        probe.wait(wheels.get_subscription_count)

        def send(frame):
            for pose in ego_links(frame)[1:]:
                message = Odometry(header=make.header(pose.stamp_ns, "odom"))
                at, turn = message.pose.pose.position, message.pose.pose.orientation
                at.x, at.y, at.z = pose.translation
                turn.x, turn.y, turn.z, turn.w = pose.xyzw
                wheels.publish(message)
            for image in frame.images:
                vehicle.publisher.publish_image(image)

        outputs = vehicle.drive(scene, send)
        assert probe.statuses["model"].name == "van/sparse4d: model"
    assert outputs[0].array.header.frame_id == "odom"
    in_odom = [
        replace(
            result,
            detections=result.detections.transformed(result.frame.fixed_from_base),
            tracks=result.tracks.transformed(result.frame.fixed_from_base),
        )
        for result in offline(scene)
    ]
    assert_same_boxes(outputs, in_odom)


def test_qos_overrides_win(probe):
    topic = "/CAM_FRONT/image_rect_compressed"
    given = {f"qos_overrides.{topic}.subscription.reliability": "best_effort"}
    overrides = [Parameter(name, value=value) for name, value in given.items()]
    node = rclpy.create_node("here", context=probe.node.context, parameter_overrides=overrides)
    FrameFilter(node, load_rig("nuscenes"), Parameters(node, NodeParameters).values, bool)

    def reliability(topic):
        return probe.node.get_subscriptions_info_by_topic(topic)[0].qos_profile.reliability

    assert reliability(topic) == ReliabilityPolicy.BEST_EFFORT
    assert reliability("/CAM_BACK/image_rect_compressed") == ReliabilityPolicy.RELIABLE


def test_joined_in_mid_turn_with_images_lost_and_default_waits_no_frame_mixes_two_turns(
    probe, small_checkpoint, scene
):
    vehicle, rng = Vehicle(probe, scene), np.random.default_rng(5)
    launch_small(probe, small_checkpoint, {"image_wait": 0, "max_pose_wait": 0.2})
    vehicle.wait_until_heard()
    frames = scene[2:]  # the next turn begins 7 ms after this one ends
    turns = [[image for image in frame.images if rng.random() > 0.05] for frame in frames]
    turns[0] = sorted(turns[0], key=lambda image: image.stamp_ns)[3:]
    ahead_s = time.monotonic() - frames[0].stamp_ns / 1e9
    for frame, images in zip(frames, turns, strict=True):
        vehicle.publisher.publish_poses(frame)
        for image in sorted(images, key=lambda image: image.stamp_ns):
            probe.spin_until(image.stamp_ns / 1e9 + ahead_s)
            vehicle.publisher.publish_image(image)
    probe.wait(lambda: probe.tracks and stamp_of(probe.tracks[-1]) > frames[-2].stamp_ns)

    assert len(probe.tracks) > 5
    for array in probe.tracks:
        [turn] = [t for t in turns if any(image.stamp_ns == stamp_of(array) for image in t)]
        until_then = {image.name for image in turn if image.stamp_ns <= stamp_of(array)}
        assert set(array.cameras_used) <= until_then


@pytest.mark.parametrize(
    ("topic", "override"),
    [("/tf_static", {}), ("/tf_static", {"depth": 50}), ("/van/tf_static", {})],
)
def test_mounts_sent_earlier_arrive_also_beside_a_publisher_that_keeps_none(
    probe, scene, topic, override
):
    def mount(name):
        return make.tf_message([link("base_link", name, 0, np.eye(4))])

    probe.node.create_publisher(TFMessage, topic, LATCHED).publish(mount("early"))
    bag = probe.node.create_publisher(TFMessage, topic, 10)
    remap = ["--ros-args", "-r", f"/tf_static:={topic}"]
    node = rclpy.create_node("listener", context=probe.node.context, cli_args=remap)
    probe.node.executor.add_node(node)
    overrides = {"qos_overrides": {topic: {"subscription": override}}}
    frames = FrameFilter(node, rig_of(scene[0]), build(NodeParameters, overrides, ""), bool)

    def knows(name):
        bag.publish(mount("late"))
        return frames.assembler.mounts.base_from(name) is not None

    probe.wait(lambda: knows("early") and knows("late"), 10)


def test_a_backlog_of_poses_is_taken_at_once(probe, scene):
    rig = load_rig("nuscenes")
    publisher = FramePublisher(probe.node, rig)
    ego = FrameFilter(probe.node, rig, NodeParameters(), bool).assembler.ego
    probe.wait(lambda: publisher.publish_poses(scene[0]) or ego.newest_ns)
    first_ns = ego.newest_ns
    for frame in scene[1:]:
        publisher.publish_poses(frame)
    for each in probe.node.publishers:
        assert each.wait_for_all_acked(Duration(seconds=30))
    probe.wait(lambda: ego.newest_ns > first_ns)
    assert ego.newest_ns == scene[-1].stamp_ns
