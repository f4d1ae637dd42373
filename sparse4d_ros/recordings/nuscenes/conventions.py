"""nuScenes orders a box's sides as width, length, height, and puts a quaternion's w first."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from sparse4d_ros.geometry.boxes import Boxes
from sparse4d_ros.geometry.poses import Floats, Pose, pose_from_quaternion, quaternion_of

_SWAP_LENGTH_AND_WIDTH = [1, 0, 2]


def box_columns(boxes: Boxes) -> dict[str, Floats]:
    """By nuScenes' names for them."""
    return {
        "translation": boxes.centers,
        "size": boxes.sizes[:, _SWAP_LENGTH_AND_WIDTH],
        "rotation": _wxyz(boxes.rotations) if len(boxes) else np.empty((0, 4)),
        "velocity": boxes.velocities[:, :2],
    }


def sizes_from(wlh: ArrayLike) -> Floats:
    return np.reshape(wlh, (-1, 3))[:, _SWAP_LENGTH_AND_WIDTH]


def rotations_from(wxyz: ArrayLike) -> Floats:
    xyzw = _xyzw(np.reshape(wxyz, (-1, 4)))
    return Rotation.from_quat(xyzw).as_matrix() if len(xyzw) else np.empty((0, 3, 3))


def pose_fields(pose: Pose) -> dict[str, list[float]]:
    return {"translation": pose[:3, 3].tolist(), "rotation": _wxyz(pose).tolist()}


def pose_from(translation: ArrayLike, wxyz: ArrayLike) -> Pose:
    return pose_from_quaternion(translation, _xyzw(wxyz))


def _wxyz(rotations: Floats) -> Floats:
    return np.roll(quaternion_of(rotations), 1, axis=-1)


def _xyzw(wxyz: ArrayLike) -> Floats:
    return np.roll(wxyz, -1, axis=-1)
