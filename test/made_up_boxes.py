"""Frames and detections without a network, for tests of what comes after it."""

import numpy as np
from scipy.spatial.transform import Rotation

from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import invert, make_pose, yaw_rotations
from sparse4d_ros.geometry.results import Detections

CLASSES = ("car", "truck", "pedestrian", "traffic_cone")
SIZES = np.array([[4.5, 1.9, 1.6], [7.0, 2.5, 3.0], [0.7, 0.7, 1.75], [0.4, 0.4, 0.7]])


def frame_at(time_s, x=0.0, y=0.0, yaw=0.0, **fields):
    fixed_from_base = make_pose([x, y, 0], Rotation.from_euler("z", yaw))
    base_from_model = make_pose([0.95, 0, 1.84], Rotation.from_euler("z", -np.pi / 2))
    return Frame(round(time_s * 1e9), (), fixed_from_base, base_from_model, **fields)


def box(id_, x, y, vx=0.0, vy=0.0, yaw=0.0, name="car", probability=0.8):
    return id_, CLASSES.index(name), x, y, vx, vy, yaw, probability


def detections_of(boxes, frame):
    """From rows of `box`, given in the fixed frame."""
    ids, labels, x, y, vx, vy, yaws, probabilities = np.reshape(boxes, (-1, 8)).astype(float).T
    sizes = SIZES[labels.astype(int)]
    return Detections(
        centers=np.column_stack([x, y, sizes[:, 2] / 2]),
        sizes=sizes,
        rotations=yaw_rotations(yaws),
        velocities=np.column_stack([vx, vy, 0 * vx]),
        labels=labels.astype(np.int64),
        ids=ids.astype(np.int64),
        classes=CLASSES,
        scores=0.8 * probabilities,
        probabilities=probabilities,
        heading_confidences=np.full(len(x), 0.9),
    ).transformed(invert(frame.fixed_from_base))
