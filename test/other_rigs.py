"""Rigs that the demo model was never trained on."""

import numpy as np

from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.sensors.poses.model_frame import virtual_model_frame
from sparse4d_ros.sensors.rig import Placement
from sparse4d_ros.simulation.rigs import MountedCamera, MountedRig


def ring(count, lens, height_m=1.5):
    """Equal cameras, evenly spread."""
    cameras = []
    for yaw in np.radians(np.arange(count) * 360 / count):
        position = 0.8 * np.cos(yaw), 0.5 * np.sin(yaw), height_m
        pose = Placement(position, rpy_deg=(0, 0, np.degrees(yaw))).pose
        cameras.append(MountedCamera(f"camera{len(cameras)}", lens, pose, 0))
    return _rig_of(cameras)


def random_rig(rng):
    """3 to 12 cameras that see all round, 0.6 to 2.8 m high. Those too wide for a pinhole, and
    some others, are fisheyes."""
    count, height_m = int(rng.integers(3, 13)), rng.uniform(0.6, 2.8)
    half_size_m, first_deg = rng.uniform((0.3, 0.25), (1.2, 0.8)), rng.uniform(0, 360)
    cameras = []
    for index in range(count):
        yaw_deg = first_deg + 360 * index / count + rng.uniform(-3, 3)
        field = np.radians(max(360 / count + 20, 60) + rng.uniform(0, 25))
        if field > np.radians(115) or rng.random() < 0.15:
            focal, lens = 1280 / field, {"distortion_model": "equidistant", "distortion": (0,) * 4}
        else:
            focal, lens = 640 / np.tan(field / 2), {"distortion": (-rng.uniform(0, 0.02), 0, 0, 0)}
        outward = np.cos(np.radians(yaw_deg)), np.sin(np.radians(yaw_deg))
        position = *(half_size_m * outward), height_m + rng.uniform(-0.05, 0.05)
        angles = rng.uniform(-1, 1), rng.uniform(-2, 8), yaw_deg
        pose = Placement(position, rpy_deg=angles).pose
        intrinsics = Intrinsics(1280, 720, focal, focal, 640, 360, **lens)
        cameras.append(MountedCamera(f"camera{index}", intrinsics, pose, 0))
    return _rig_of(cameras)


def _rig_of(cameras):
    return MountedRig(tuple(cameras), virtual_model_frame(one.base_from_camera for one in cameras))
