"""bag:= and demo:=true, read by a subscriber in another process."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from end_to_end import assert_matches_authors
from nav_msgs.msg import Odometry
from ros.vehicle import Output, assert_same_boxes, launch_small, xyz
from sensor_msgs.msg import CompressedImage
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray

from sparse4d_ros import open_recording
from sparse4d_ros.messages.standard_topics import ego_links
from sparse4d_ros.msg import TrackArray
from sparse4d_ros.recordings.nuscenes.writer import write_dataroot
from sparse4d_ros.ros.messages import make


def convert(dataroot, bag, *options):
    subprocess.run(
        [sys.executable, "-m", "sparse4d_ros", "convert", dataroot, bag, *options], check=True
    )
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


def test_a_looped_bag_repeats_its_boxes_under_new_ids(
    probe, small_checkpoint, dataroot, offline, tmp_path
):
    bag = convert(dataroot, tmp_path / "drive.mcap", "--scene", "0104")
    detections = probe.listen(Detection3DArray, "sparse4d/detections")
    launch_small(probe, small_checkpoint, bag=bag, loop=True)
    probe.wait(lambda: min(len(probe.tracks), len(detections)) >= 15)
    outputs = [Output(*pair) for pair in zip(probe.tracks[:15], detections, strict=False)]
    assert_same_boxes(outputs, offline(open_recording(bag)) * 3)
    assert not outputs[4].ids & outputs[14].ids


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


@pytest.mark.parametrize("live", ["/CAM_BACK/image_rect_compressed", "/wheels", "/tf"])
def test_nothing_is_played_near_a_live_vehicle(probe, small_checkpoint, dataroot, scene, live):
    kind = {"/tf": TFMessage, "/wheels": Odometry}.get(live, CompressedImage)
    publisher = probe.node.create_publisher(kind, live, 10)
    if kind is TFMessage:
        probe.node.create_timer(
            0.1, lambda: publisher.publish(make.tf_message(ego_links(scene[0])))
        )
    launch_small(probe, small_checkpoint, bag=dataroot)
    probe.wait(lambda: probe.process.poll() is not None)
    assert probe.process.returncode == 1 and not probe.tracks
    assert live in probe.log and "allow_live:=true" in probe.log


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
