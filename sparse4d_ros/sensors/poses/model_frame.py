"""Where the weights expect their origin: at nuScenes' LIDAR_TOP, or at a virtual stand-in."""

import math
from collections.abc import Iterable

import numpy as np
from scipy.spatial.transform import Rotation

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.poses import Pose, make_pose, turn_of

MODEL_AXES = Rotation.from_euler("z", -90, degrees=True)  # x right, y forward, z up
# A body frame has x forward, y left and z up, and an optical frame x right, y down and z forward.
BODY_FROM_OPTICAL = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1.0]])
MODEL_HEIGHT_M = 1.84
MAX_TILT_DEG = 10.0
MAX_HEIGHT_ERROR_M = 0.3
PLAUSIBLE_CAMERA_HEIGHT_M = (0.3, 5.0)

# Where nuScenes' cameras sit relative to its lidar, by how far from straight ahead they look.
_HEADINGS_DEG = (0, 55, 110, 180)
_AHEAD_M = (0.75, 0.59, 0.08, -0.92)
_OUTWARD_M = (0.0, 0.5, 0.48, 0.0)


def virtual_model_frame(base_from_cameras: Iterable[Pose], ground_z: float | None = None) -> Pose:
    """base_from_model, placed so that these cameras stand around it as nuScenes' do."""
    cameras = np.array(list(base_from_cameras))
    x, y, z = cameras[:, :3, 3].T
    low, high = PLAUSIBLE_CAMERA_HEIGHT_M
    if ground_z is None and not low <= z.mean() <= high:
        raise InputError(
            f"the cameras are {z.mean():.2f} m above the base frame, so that is not on the ground; "
            "give the road's height in the base frame as 'ground_z' in the rig file"
        )
    headings = np.degrees(np.arctan2(cameras[:, 1, 2], cameras[:, 0, 2]))
    ahead = np.interp(abs(headings), _HEADINGS_DEG, _AHEAD_M)
    left = np.interp(abs(headings), _HEADINGS_DEG, _OUTWARD_M) * np.sign(headings)
    origin = (x - ahead).mean(), (y - left).mean(), (ground_z or 0.0) + MODEL_HEIGHT_M
    return make_pose(origin, MODEL_AXES)


def model_frame_fault(base_from_model: Pose, ground_z: float | None = None) -> str | None:
    """Why the weights would give wrong boxes in this frame, if they would."""
    turn_deg = math.degrees(turn_of(MODEL_AXES.as_matrix().T @ base_from_model[:3, :3]))
    if turn_deg > MAX_TILT_DEG:
        return f"its axes are {turn_deg:.0f} degrees from x right, y forward, z up"
    height = base_from_model[2, 3] - (ground_z or 0.0)
    if abs(height - MODEL_HEIGHT_M) > MAX_HEIGHT_ERROR_M:
        return f"it is {height:.2f} m above the ground, and the model expects {MODEL_HEIGHT_M} m"
    return None


def ground_under(base_from_model: Pose) -> float:
    """The road's height in the base frame. Within a lidar's calibration error, it is zero."""
    ground_z = float(base_from_model[2, 3]) - MODEL_HEIGHT_M
    return ground_z if abs(ground_z) > 0.05 else 0.0
