"""Files that release 0.1.0 wrote. Every later release must read them as it did."""

from pathlib import Path

import numpy as np
import torch

from sparse4d_ros.checkpoints.loading import load_network
from sparse4d_ros.checkpoints.model_files import load_spec
from sparse4d_ros.network.anchors import NO_MOTION
from sparse4d_ros.recordings.bags.message_types import typestore
from sparse4d_ros.runtimes.step import Step
from sparse4d_ros.sensors.rig import load_rig

STORED = Path(__file__).parent / "stored"


@torch.no_grad()
def second_frames_boxes(network):
    images = torch.arange(32 * 64 * 3).remainder(251).view(1, 1, 32, 64, 3).byte()
    projections = torch.tensor([[[[40.0, 32, 0, 0], [0, 8, -40, 0], [0, 1, 0, 0]]]])
    inputs = images, projections, torch.ones(1, 1), *NO_MOTION, torch.tensor(0)
    _, _, *memory = Step(network)(*inputs)
    return Step(network)(*inputs, *memory)[0][0].numpy()


def test_a_checkpoint_gives_the_same_boxes_and_describes_its_model_file():
    network = load_network(None, STORED / "format_1.safetensors")
    expected = np.loadtxt(STORED / "format_1.boxes.txt")
    np.testing.assert_allclose(second_frames_boxes(network), expected, atol=1e-3)
    assert network.spec == load_spec(STORED / "model.yaml")


def test_a_rig_file_keeps_its_meaning():
    rig = load_rig(STORED / "rig.yaml")
    front, rear = rig.cameras["front"], rig.cameras["rear"]
    assert (rig.ground_z, rig.odometry_topic) == (-0.35, "/ins/odometry")
    assert (front.camera_info_topic, rear.time_offset) == ("/front/camera_info", -0.04)
    assert rear.stated_lens("rear").intrinsics(rectified=False).fx == 640
    looks_back = [[0, 0, -1, -0.3], [1, 0, 0, 0], [0, -1, 0, 1.3]]
    np.testing.assert_allclose(rear.extrinsics.pose[:3], looks_back, atol=1e-9)


def test_recorded_tracks_keep_their_fields():
    data = (STORED / "track_array.cdr").read_bytes()
    array = typestore().deserialize_cdr(data, "sparse4d_ros/msg/TrackArray")
    [track] = array.tracks
    assert (array.status, array.cameras_used, array.cameras_missing) == (2, ["front"], ["rear"])
    assert (track.id, track.state, track.class_name, track.score) == (7, 2, "car", 0.5)
    assert (track.pose.position.x, track.size.y, track.velocity.z) == (1, 2, 3)
    assert (track.position_covariance[8], track.velocity_covariance[8]) == (8, 16)
    assert (track.yaw_variance, track.heading_confidence) == (0.125, 0.75)
    assert (track.age, track.time_since_seen) == (4, 0.25)
