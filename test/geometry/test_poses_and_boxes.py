import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation, Slerp

from sparse4d_ros.geometry.boxes import EDGES, Boxes
from sparse4d_ros.geometry.poses import (
    interpolate,
    invert,
    make_pose,
    pose_from_quaternion,
    quaternion_of,
    transform_covariances,
    transform_points,
    yaw_rotations,
)
from sparse4d_ros.network.anchors import EgoMotion, advance


def vectors(reach):
    return st.tuples(*[st.floats(-reach, reach)] * 3).map(np.array)


poses = st.builds(make_pose, vectors(5e6), vectors(0.8).map(Rotation.from_rotvec))
yaws = st.floats(-3.1, 3.1)


def box(center, yaw, velocity):
    one = np.zeros(1, np.int64)
    size = np.array([[4.0, 2.0, 1.5]])
    return Boxes(center[None], size, yaw_rotations([yaw]), velocity[None], one, one, ("car",))


@given(poses, vectors(100))
def test_a_pose_and_its_inverse_cancel_even_in_utm_coordinates(pose, point):
    back = transform_points(invert(pose), transform_points(pose, point))
    np.testing.assert_allclose(back, point, atol=1e-7)
    np.testing.assert_allclose(
        pose_from_quaternion(pose[:3, 3], quaternion_of(pose)), pose, atol=1e-12
    )


@given(poses, st.lists(vectors(5), min_size=3, max_size=6).map(np.array))
def test_transformed_points_have_the_transformed_covariance(pose, points):
    [found] = transform_covariances(pose, np.cov(points.T)[None])
    np.testing.assert_allclose(found, np.cov(transform_points(pose, points).T), atol=1e-6)


@given(poses, poses, st.floats(0, 1))
def test_interpolation_is_linear_and_spherical(start, end, fraction):
    rotation = Slerp([0, 1], Rotation.from_matrix([start[:3, :3], end[:3, :3]]))(fraction)
    expected = make_pose((1 - fraction) * start[:3, 3] + fraction * end[:3, 3], rotation)
    np.testing.assert_allclose(interpolate(start, end, fraction), expected, atol=1e-7)


@given(poses, vectors(50), yaws, vectors(20))
def test_a_transformed_box_has_the_transformed_corners(pose, center, yaw, velocity):
    boxes = box(center, yaw, velocity)
    corners = boxes.transformed(pose).corners[0]
    np.testing.assert_allclose(corners, transform_points(pose, boxes.corners[0]), atol=1e-7)
    lengths = np.linalg.norm(corners[EDGES[:, 0]] - corners[EDGES[:, 1]], axis=1)
    np.testing.assert_allclose(np.sort(lengths), np.repeat([1.5, 2, 4], 4), atol=1e-7)


@given(vectors(10), yaws, vectors(50), yaws, vectors(20), st.floats(0.05, 2))
def test_a_remembered_anchor_moves_as_its_box_does(shift, turn, center, yaw, velocity, gap_s):
    pose = make_pose(shift, Rotation.from_euler("z", turn))
    moved = box(center + gap_s * velocity, yaw, velocity).transformed(pose)
    anchor = torch.tensor([[[*center, 1, 2, 3, np.sin(yaw), np.cos(yaw), *velocity]]])
    motion = EgoMotion(torch.tensor(pose[None]), torch.tensor([gap_s], dtype=torch.float64))
    sin_cos = np.sin(yaw + turn), np.cos(yaw + turn)
    for exchange, heading in ((False, sin_cos), (True, sin_cos[::-1])):
        expected = [*moved.centers[0], 1, 2, 3, *heading, *moved.velocities[0]]
        np.testing.assert_allclose(advance(anchor, motion, exchange)[0, 0], expected, atol=1e-9)
