"""Rigid transforms, as float64 4x4 matrices. `a_from_b` takes points in frame b to frame a."""

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial.transform import Rotation

Floats: TypeAlias = NDArray[np.float64]
Pose: TypeAlias = Floats


def make_pose(translation: ArrayLike, rotation: Rotation) -> Pose:
    pose = np.eye(4)
    pose[:3, :3] = rotation.as_matrix()
    pose[:3, 3] = translation
    return pose


def pose_from_quaternion(translation: ArrayLike, xyzw: ArrayLike) -> Pose:
    return make_pose(translation, Rotation.from_quat(xyzw))


def quaternion_of(pose: Floats) -> Floats:
    """The rotation of poses or 3x3 matrices, in ROS's order: x, y, z, w."""
    return np.asarray(Rotation.from_matrix(pose[..., :3, :3]).as_quat())


def yaw_rotations(yaws: ArrayLike) -> Floats:
    """Rotations about z, (..., 3, 3)."""
    cos, sin = np.cos(yaws), np.sin(yaws)
    rotations = np.zeros((*np.shape(yaws), 3, 3))
    rotations[..., 0, 0], rotations[..., 0, 1] = cos, -sin
    rotations[..., 1, 0], rotations[..., 1, 1] = sin, cos
    rotations[..., 2, 2] = 1.0
    return rotations


def yaw_of(pose: Floats) -> Floats:
    """The heading of the x axis of poses or 3x3 matrices."""
    return np.arctan2(pose[..., 1, 0], pose[..., 0, 0])


def turn_of(pose: Floats) -> float:
    """How far a pose or a 3x3 matrix rotates, about whichever axis, in radians."""
    return math.acos(min(max((np.trace(pose[:3, :3]) - 1) / 2, -1), 1))


def invert(pose: Pose) -> Pose:
    inverse = np.eye(4)
    inverse[:3, :3] = pose[:3, :3].T
    inverse[:3, 3] = -inverse[:3, :3] @ pose[:3, 3]
    return inverse


def transform_points(pose: Pose, points: Floats) -> Floats:
    return points @ pose[:3, :3].T + pose[:3, 3]


def transform_covariances(pose: Pose, covariances: Floats) -> Floats:
    """R C R^T of (N, 3, 3) matrices, as one product, which is faster than 2N small ones."""
    both_sides = (pose[:3, None, :3, None] * pose[:3, None, :3]).reshape(9, 9)
    return (covariances.reshape(-1, 9) @ both_sides.T).reshape(-1, 3, 3)


def interpolate(start: Pose, end: Pose, fraction: float) -> Pose:
    """Linear in position and spherical in rotation, as tf2 does it."""
    turn = Rotation.from_matrix(start[:3, :3].T @ end[:3, :3]).as_rotvec()
    pose = start @ make_pose(np.zeros(3), Rotation.from_rotvec(fraction * turn))
    pose[:3, 3] += fraction * (end[:3, 3] - start[:3, 3])
    return pose
