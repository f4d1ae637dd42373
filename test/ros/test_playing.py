"""bag:= and demo:=true, read by a subscriber in another process."""

from dataclasses import replace

import bag_forms
import numpy as np
import pytest
import rclpy
from end_to_end import assert_matches_authors
from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from ros.vehicle import Output, assert_same_boxes, launch_small, xyz
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CompressedImage, PointCloud2
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray

from sparse4d_ros import open_recording
from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.poses import make_pose
from sparse4d_ros.messages.maker import MessageMaker
from sparse4d_ros.messages.reading import stamp_of, transforms_of
from sparse4d_ros.messages.standard_topics import ego_links, link
from sparse4d_ros.msg import TrackArray
from sparse4d_ros.offline.to_bag import convert_to_bag
from sparse4d_ros.recordings.bags.message_types import bag_types
from sparse4d_ros.recordings.nuscenes.writer import write_dataroot
from sparse4d_ros.ros.messages import make
from sparse4d_ros.ros.player.live_guard import LiveGuard
from sparse4d_ros.sensors.rig import load_rig


def convert(dataroot, bag, **options):
    recording = open_recording(dataroot, sweeps=True, **options)
    convert_to_bag(recording, recording, bag)
    return bag


def played(probe, detections):
    assert probe.process.wait(300) == 0, probe.log
    count = int(probe.log.partition("Played ")[2].split()[0])
    probe.wait(lambda: len(probe.tracks) == len(detections) == count)
    return [Output(*pair) for pair in zip(probe.tracks, detections, strict=True)]


@pytest.fixture(scope="module")
def dataroot(scene, tmp_path_factory):
    """Four cameras with names of their own, and a second scene that follows without a gap."""
    frames = []
    for frame in scene[:12]:
        images = (replace(image, name=f"eye_{n}") for n, image in enumerate(frame.images[1:5]))
        frames.append(replace(frame, images=tuple(images), token="key"))
    path = tmp_path_factory.mktemp("played") / "my drive"
    with write_dataroot(path) as writer:
        writer.add_scene("0103", frames[:7])
        writer.add_scene("0104", frames[7:])
    return path


def test_a_dataroot_of_any_rig_is_played_whole_then_the_launch_ends(
    probe, small_checkpoint, dataroot, offline
):
    detections = probe.listen(Detection3DArray, "sparse4d/detections")
    launch_small(probe, small_checkpoint, bag=dataroot)
    outputs = played(probe, detections)
    assert_same_boxes(outputs, offline(open_recording(dataroot)))
    assert [n for n, output in enumerate(outputs) if output.array.status] == [0, 7]


@pytest.fixture(scope="module")
def bag(scene, tmp_path_factory):
    """Five frames, with a lidar on the roof and commands for the wheels."""
    frames, make = scene[:5], MessageMaker(bag_types)
    roof = link("base_link", "roof", 0, make_pose((1, 0, 2), Rotation.identity()))
    rows = [(frames[0].stamp_ns - 10**8, "/tf_static", make.tf_message([roof]))]
    for index, frame in enumerate(frames):
        header = make.header(frame.stamp_ns, "roof")
        cloud = bag_types("sensor_msgs/msg/PointCloud2")(header=header, data=[index] * 4)
        command = bag_types("geometry_msgs/msg/Twist")()
        rows += [(frame.stamp_ns + 1, "/lidar", cloud), (frame.stamp_ns, "/cmd_vel", command)]
    rows = bag_forms.in_log_order(rows + bag_forms.clean(frames))
    return bag_forms.write_mcap(tmp_path_factory.mktemp("played") / "drive.mcap", rows)


def test_a_looped_bag_repeats_its_boxes_and_its_lidar_but_no_command(
    probe, small_checkpoint, bag, offline
):
    detections = probe.listen(Detection3DArray, "sparse4d/detections")
    clouds, commands = probe.listen(PointCloud2, "/lidar"), probe.listen(Twist, "/cmd_vel")
    poses = probe.listen(TFMessage, "/tf")
    launch_small(probe, small_checkpoint, bag=bag, loop=True)
    probe.wait(lambda: min(len(probe.tracks), len(detections), len(clouds)) >= 15)
    outputs = [Output(*pair) for pair in zip(probe.tracks[:15], detections, strict=False)]
    assert_same_boxes(outputs, offline(open_recording(bag)) * 3)
    assert not outputs[4].ids & outputs[14].ids

    assert [list(cloud.data) for cloud in clouds[:15]] == [[n] * 4 for n in range(5)] * 3
    roofs = [t for message in poses for t in transforms_of(message) if t.child == "roof"]
    assert {t.stamp_ns for t in roofs} == set(map(stamp_of, clouds))
    assert roofs[0].parent == "base_link" and roofs[0].translation == pytest.approx((1, 0, 2))
    assert not commands and "Not played: /cmd_vel" in probe.log


def test_real_frames_give_the_authors_boxes(probe, nuscenes, seeded_checkpoint, tmp_path):
    bag = convert(nuscenes / "boston", tmp_path / "boston.mcap")
    detections = probe.listen(Detection3DArray, "sparse4d/detections")
    file = probe.write("in map.yaml", {"sparse4d": {"ros__parameters": {"output_frame": "map"}}})
    probe.launch(
        {"bag": bag, "checkpoint": seeded_checkpoint, "score_threshold": 0, "params_file": file}
    )
    frames = [
        (
            xyz(box.bbox.center.position for box in output.detections.detections),
            np.array([box.results[0].hypothesis.score for box in output.detections.detections]),
        )
        for output in played(probe, detections)
    ]
    assert_matches_authors(nuscenes, frames)


def test_nothing_is_played_near_a_live_vehicle(probe, small_checkpoint, bag):
    probe.node.create_publisher(PointCloud2, "/lidar", 10)
    clouds = probe.listen(PointCloud2, "/lidar")
    launch_small(probe, small_checkpoint, bag=bag)
    probe.wait(lambda: probe.process.poll() is not None)
    assert probe.process.returncode == 1 and not probe.tracks and not clouds
    assert "/lidar" in probe.log and "allow_live:=true" in probe.log


@pytest.mark.parametrize("live", ["/CAM_BACK/image_rect_compressed", "/wheels", "/tf"])
def test_a_camera_odometry_or_an_ego_pose_gives_a_live_vehicle_away(probe, scene, live):
    kind = {"/tf": TFMessage, "/wheels": Odometry}.get(live, CompressedImage)
    publisher = probe.node.create_publisher(kind, live, 10)
    player = rclpy.create_node("player", context=probe.node.context)
    probe.node.executor.add_node(player)
    guard = LiveGuard(player, [load_rig("nuscenes")], ())
    with pytest.raises(InputError, match=live):
        if kind is TFMessage:
            probe.wait(lambda: publisher.publish(make.tf_message(ego_links(scene[0]))), 10)
        guard.finish_listening()


def test_allow_live_plays_all_the_same_and_one_scene_can_be_chosen(
    probe, small_checkpoint, dataroot
):
    probe.node.create_publisher(Odometry, "/wheels", 10)
    detections = probe.listen(Detection3DArray, "sparse4d/detections")
    in_file = {"score_threshold": 1}
    arguments = {"bag": dataroot, "scene": "0104", "allow_live": True, "score_threshold": 0}
    launch_small(probe, small_checkpoint, in_file, **arguments)
    outputs = played(probe, detections)
    assert [output.array.status for output in outputs] == [TrackArray.WARMING_UP, 0, 0, 0, 0]
    assert outputs[0].detections.detections  # the launch argument won over the file
