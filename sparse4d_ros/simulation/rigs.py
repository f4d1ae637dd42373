"""The cameras that the generated world is seen through."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.poses import Pose, make_pose
from sparse4d_ros.sensors.poses.history import PoseHistory
from sparse4d_ros.sensors.poses.model_frame import MODEL_AXES, MODEL_HEIGHT_M
from sparse4d_ros.sensors.poses.mounts import Mounts
from sparse4d_ros.sensors.poses.transform_tree import TransformTree
from sparse4d_ros.sensors.rig import Camera, load_rig

LOWEST_CAMERA_M = 0.2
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
    lidar = make_pose((0.95, 0, MODEL_HEIGHT_M), MODEL_AXES)
    return MountedRig(tuple(cameras), lidar)


def mount_rig(name_or_path: str) -> MountedRig | None:
    """A rig file's cameras, firing together. None stands for the default rig."""
    if name_or_path in ("nuscenes", "nuscenes_fused"):  # whose files hold no calibration
        return None
    rig = replace(load_rig(name_or_path), model_frame=None)
    if not rig.cameras:
        raise InputError(f"{name_or_path} has no cameras")
    mounts = Mounts(rig, rig.base_frame or "base_link", TransformTree(PoseHistory()))
    cameras = []
    for name, camera in rig.cameras.items():
        try:
            cameras.append(_mount(name, camera, mounts))
        except InputError as error:
            raise InputError(f"{name_or_path}: camera '{name}': {error}") from None
    return MountedRig(tuple(cameras), mounts.base_from_model(), mounts.ground_z or 0.0)


def _mount(name: str, camera: Camera, mounts: Mounts) -> MountedCamera:
    calibration, pose = (
        camera.stated_lens(name),
        mounts.base_from_camera(name, camera.frame or name),
    )
    if calibration is None:
        raise InputError("to be simulated, it needs 'intrinsics' or a 'calibration_file'")
    if pose is None:
        raise InputError("to be simulated, it needs 'extrinsics', or a 'frame' in the rig's 'urdf'")
    if pose[2, 3] - (mounts.ground_z or 0.0) < LOWEST_CAMERA_M:
        raise InputError(f"it is under {LOWEST_CAMERA_M} m above the road; check 'ground_z'")
    lens = calibration.intrinsics(camera.is_rectified, cropped=camera.cropped)
    return MountedCamera(name, lens, pose, 0)
