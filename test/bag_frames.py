"""Frames to write into bags, and the check that they come out the same."""

import numpy as np
from ruamel.yaml import YAML
from vehicle import LENS, LIDAR, MOUNTS, MS, RING, ego_pose, picture, turn_end_ns

from sparse4d_ros.geometry.frames import CameraImage, Frame
from sparse4d_ros.sensors.images import decode


def small_frames(count, picture=picture):
    def image(name, stamp_ns):
        return CameraImage(
            name, stamp_ns, picture(stamp_ns), LENS, MOUNTS[name], ego_pose(stamp_ns)
        )

    ends = [turn_end_ns(turn) for turn in range(count)]
    return [
        Frame(end, tuple(image(n, end - RING[n][0] * MS) for n in RING), ego_pose(end), LIDAR)
        for end in ends
    ]


def write_rig(folder, **content):
    YAML().dump(content, folder / "rig.yaml")
    return folder / "rig.yaml"


def by_name(frame):
    return {image.name.upper(): image for image in frame.images}


def assert_same_frames(found, expected, within_m=1e-6, stamps=True):
    found = list(found)
    assert len(found) == len(expected)
    for frame, true_frame in zip(found, expected, strict=True):
        assert by_name(frame).keys() == by_name(true_frame).keys()
        np.testing.assert_allclose(frame.base_from_model, true_frame.base_from_model, 0, 1e-9)
        np.testing.assert_allclose(frame.map_from_base, true_frame.map_from_base, 0, within_m)
        for name, image in by_name(frame).items():
            true = by_name(true_frame)[name]
            assert image.intrinsics == true.intrinsics
            assert image.stamp_ns == true.stamp_ns or not stamps
            assert np.array_equal(decode(image.picture), decode(true.picture))
            np.testing.assert_allclose(image.base_from_camera, true.base_from_camera, 0, 1e-9)
            map_from_base = frame.map_from_fixed @ image.fixed_from_base
            np.testing.assert_allclose(map_from_base, true.fixed_from_base, 0, within_m)
