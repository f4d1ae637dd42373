"""Each public converter's bag gives the frames that it was made from."""

from dataclasses import asdict, replace
from itertools import islice

import bag_forms as forms
import numpy as np
import pytest
from bag_frames import assert_same_frames, small_frames, write_rig
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from sparse4d_ros import Perception, open_recording
from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.poses import pose_from_quaternion
from sparse4d_ros.messages.standard_topics import mount_links
from sparse4d_ros.simulation.scenes import generate_scene


@pytest.fixture(scope="module")
def frames():
    """Two keyframes and the five sweeps between them."""
    scene = generate_scene(3, keyframes=[10, 11], sweeps=True)
    return [labelled.frame for labelled in islice(scene, 7)]


def lenses_rig(folder, frame):
    def lens(image):
        return {key: value for key, value in asdict(image.intrinsics).items() if value != ()}

    return write_rig(
        folder, cameras={i.name.lower(): {"intrinsics": lens(i)} for i in frame.images}
    )


def urdf_rig(folder, frame):
    joints = [
        f'<joint name="{name}" type="fixed"><parent link="base_link"/>'
        f'<child link="{name.lower()}_link"/><origin xyz="{" ".join(map(str, each.translation))}" '
        f'rpy="{" ".join(map(str, Rotation.from_quat(each.xyzw).as_euler("xyz")))}"/></joint>'
        for name, each in mount_links(frame).items()
    ]
    (folder / "car.urdf").write_text(f'<robot name="car">{"".join(joints)}</robot>')
    return write_rig(folder, urdf="car.urdf")


def mcap_of(form, serialize=None):
    return lambda folder, frames: forms.write_mcap(folder / "a.mcap", form(frames), serialize)


def ros1_of(form, **settings):
    return lambda folder, frames: forms.write_ros1(folder / "61.bag", form(frames), **settings)


# How each is written, the rig file that it needs, and the error that its pose rate allows, in m.
CONVERTERS = {
    "WATonomous": (mcap_of(forms.watonomous), None, 0.1),
    "nuscenes2bag as ROS 1": (ros1_of(forms.watonomous), None, 0.1),
    "nuscenes2bag as ros1 MCAP": (mcap_of(forms.watonomous, forms.as_ros1), None, 0.1),
    "nuscenes2mcap": (mcap_of(forms.foxglove, forms.as_protobuf), None, 0.01),
    "clynamen": (ros1_of(forms.clynamen, tf_type="tf/msg/tfMessage"), lenses_rig, 1e-6),
    "Chris7462": (mcap_of(forms.chris), urdf_rig, 1e-6),
}


@pytest.fixture(scope="module")
def boxes_of(tiny_checkpoint):
    perception = Perception(checkpoint=tiny_checkpoint, precision="fp32", score_threshold=0)

    def detect(frames):
        perception.reset()
        results = [perception.step(frame) for frame in islice(frames, 2)]
        return [r.detections.transformed(r.frame.map_from_base).centers for r in results]

    return detect


@pytest.mark.parametrize("converter", CONVERTERS)
def test_each_converters_bag_gives_the_clean_frames_and_boxes(
    converter, frames, boxes_of, tmp_path
):
    write, rig, within_m = CONVERTERS[converter]
    recording = open_recording(write(tmp_path, frames), rig=rig and rig(tmp_path, frames[0]))
    assert_same_frames(recording, frames, within_m)
    for found, expected in zip(boxes_of(recording), boxes_of(frames), strict=True):
        assert np.median(cdist(expected, found).min(axis=1)) < max(2 * within_m, 1e-3)


def test_a_bridge_that_stamps_as_it_sends_gets_each_turns_own_pose_and_restarts(
    frames, boxes_of, tmp_path, tiny_checkpoint
):
    turns = [
        replace(f, images=tuple(replace(i, fixed_from_base=f.fixed_from_base) for i in f.images))
        for f in frames[:3]
    ]
    far = pose_from_quaternion((80, 0, 0), (0, 0, 0, 1)) @ turns[0].fixed_from_base
    images = tuple(replace(image, fixed_from_base=far) for image in turns[0].images)
    turns.append(replace(turns[0], fixed_from_base=far, images=images))
    recording = open_recording(forms.write_mcap(tmp_path / "a.mcap", forms.dataset_bridge(turns)))
    assert_same_frames(recording, turns, stamps=False)
    assert recording.frame_names == ("world", "world", "base_link")
    sent = [replace(turn, stamp_ns=f.stamp_ns) for turn, f in zip(turns, recording, strict=True)]
    for found, expected in zip(boxes_of(recording), boxes_of(sent), strict=True):
        assert np.median(cdist(expected, found).min(axis=1)) < 1e-3
    perception = Perception(checkpoint=tiny_checkpoint)
    assert [perception.step(f).warming_up for f in recording] == [True, False, False, True]


def test_images_with_stamp_zero_are_refused(tmp_path):
    frames = small_frames(2)
    folder = forms.write_ros2_folder(tmp_path / "61.bag", forms.clynamen_ros2(frames))
    for rig in None, lenses_rig(tmp_path, frames[0]):
        with pytest.raises(InputError, match=r"cam_front \(/cam_front/raw\): .* have stamp 0"):
            open_recording(folder, rig=rig)
