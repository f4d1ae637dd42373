"""The cameras that the generated world is seen through."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.poses import Pose, make_pose

_OPTICAL = Rotation.from_matrix([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
# Position in m, yaw in degrees, focal length in px, and ms before the frame's stamp.
_RING = {
    "CAM_FRONT": ((1.7, 0.0, 1.5), 0, 630, 36),
    "CAM_FRONT_RIGHT": ((1.55, -0.5, 1.5), -55, 630, 28),
    "CAM_FRONT_LEFT": ((1.55, 0.5, 1.5), 55, 630, 43),
    "CAM_BACK": ((0.05, 0.0, 1.55), 180, 400, 10),
    "CAM_BACK_LEFT": ((1.05, 0.5, 1.55), 110, 630, 0),
    "CAM_BACK_RIGHT": ((1.05, -0.5, 1.55), -110, 630, 20),
}


@dataclass(frozen=True, eq=False)
class MountedCamera:
    name: str
    intrinsics: Intrinsics
    base_from_camera: Pose
    lead_ns: int  # it fires this long before the frame's stamp


@dataclass(frozen=True, eq=False)
class MountedRig:
    cameras: tuple[MountedCamera, ...]
    base_from_model: Pose
    ground_z_m: float = 0.0  # in the base frame


def default_rig(rng: np.random.Generator) -> MountedRig:
    """Six cameras laid out like nuScenes', as differently as two vehicles of one fleet."""
    cameras = []
    for name, (position, yaw, focal, lead_ms) in _RING.items():
        turned = np.array([yaw, 0, 0]) + rng.uniform(-1, 1, 3) * (1.0, 0.5, 0.3)
        rotation = Rotation.from_euler("ZYX", turned, degrees=True) * _OPTICAL
        pose = make_pose(position + rng.uniform(-0.02, 0.02, 3), rotation)
        focal_px = focal * rng.uniform(0.99, 1.01)
        cx, cy = (np.array([400, 240]) + rng.uniform(-4, 4, 2)).tolist()
        intrinsics = Intrinsics(800, 450, focal_px, focal_px, cx, cy)
        cameras.append(MountedCamera(name, intrinsics, pose, lead_ms * 1_000_000))
    lidar = make_pose((0.95, 0, 1.84), Rotation.from_euler("z", -90, degrees=True))
    return MountedRig(tuple(cameras), lidar)
