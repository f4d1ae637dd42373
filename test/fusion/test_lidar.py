"""What is read from one turn of a lidar."""

from dataclasses import replace

import numpy as np
import pytest
from made_up_boxes import box, detections_of, frame_at
from numpy.lib.recfunctions import unstructured_to_structured

from sparse4d_ros import open_recording
from sparse4d_ros.geometry.scans import Scan, Twist
from sparse4d_ros.recordings.nuscenes.categories import DETECTION_CLASSES
from sparse4d_ros.tracking.box_errors import camera_errors
from sparse4d_ros.tracking.fusion.fitting import fit_boxes
from sparse4d_ros.tracking.fusion.lidar import LEAST_QUALITY, clarity
from sparse4d_ros.tracking.fusion.obstacles import find_obstacles
from sparse4d_ros.tracking.fusion.pillars import TOP, pillars_of

BODY, FRAME = (-1.2, 3.7, -1.1, 1.1), frame_at(0)


def block(x, y, z, time_s=0.0):
    """Returns all through that part of space."""
    axes = (np.arange(low, high + 0.01, 0.1) for low, high in (x, y, z))
    return np.stack(np.meshgrid(*axes, [time_s]), axis=-1).reshape(-1, 4)


def pillars(*blocks, twist=(0, 0, 0)):
    mount, values = np.eye(4), np.vstack(blocks) - (0, 0, 1.84, 0)
    mount[2, 3] = 1.84
    points = unstructured_to_structured(values, names=["x", "y", "z", "time"])
    return pillars_of(Scan("top", "lidar", 0, points, mount, np.eye(4), Twist(*twist)), FRAME, BODY)


def test_a_hill_the_own_roof_and_lost_rays_leave_no_pillar():
    ground, post = block((-20, 20), (-9, 9), (0, 0)), block((15.05, 15.05), (3.05, 3.05), (0, 1.1))
    for part in ground, post:
        part[:, 2] += 0.1 * np.maximum(part[:, 0] - 5, 0)
    lost = [[np.nan] * 4, [0, 0, 1.84, 0], [np.inf, 0, 0, 0]]
    (row,) = pillars(ground, post, block((0, 2), (-0.8, 0.8), (1.5, 1.5)), lost).rows
    assert (*row[:2], row[TOP]) == pytest.approx((15.05, 3.05, 1.25), abs=0.01)


def test_each_return_counts_at_its_own_time():
    """We do 10 m/s and the car 20. Its back is at 17.75 m at the stamp, and hit 80 ms later."""
    back = block((18.55, 18.55), (-0.9, 0.9), (0.4, 1.4), time_s=0.08)
    turn = pillars(block((5, 9), (-2, 2), (0, 0)), back, twist=(10, 0, 0))
    car = detections_of([box(0, 21, 0, vx=20)], FRAME)
    assert fit_boxes(car, np.array([[0.5, 0.2]]), turn).moves[0] == pytest.approx([-1, 0], abs=0.02)


def test_a_crate_is_an_obstacle_and_a_pole_a_tree_and_a_fence_are_not():
    crate, pole = block((10, 11), (2, 2.6), (0, 0.9)), block((9, 9.1), (-5, -5), (0, 6))
    tree = block((15, 15.3), (6, 6.3), (0, 4)), block((13, 17), (5, 7), (4, 4.5))
    turn = pillars(crate, pole, *tree, block((-10, 10), (-8, -8), (0, 1.2)))
    (outline,) = find_obstacles(turn, np.zeros(len(turn.rows), bool))
    assert outline[:6] == pytest.approx([10.5, 2.3, 0.5, 1, 0.6, 1], abs=0.21)  # a pillar


def test_boxes_moved_along_their_rays_come_back_on_a_real_cloud(nuscenes):
    recording = open_recording(nuscenes / "singapore", rig="nuscenes_fused")
    frame = next(iter(recording))
    labelled = recording.dataroot.labelled_frame(frame.token, DETECTION_CLASSES)
    turn, truth = pillars_of(frame.scans[0], frame, BODY), labelled.annotations
    truth = truth[np.argsort(np.hypot(*truth.centers[:, :2].T))]
    inside = (
        abs((labelled.points - truth.centers[:, None]) @ truth.rotations) < truth.sizes[:, None] / 2
    )
    offsets, count = truth.centers[:, :2] - turn.sensor[:2], len(truth)
    axes = camera_errors(0.55, 0.2).axes(offsets, np.zeros(count), np.full(count, 0.7))
    errors_m = []
    for shift_m in (-1, 1):
        shifts = shift_m * offsets / np.hypot(*offsets.T)[:, None]
        centers = truth.centers + np.pad(shifts, ((0, 0), (0, 1)))
        boxes = replace(truth, centers=centers, velocities=np.zeros((count, 3)))
        fits = fit_boxes(boxes, np.linalg.norm(axes[:, :2, :2], axis=1), turn)
        left = shifts + fits.moves * (fits.qualities >= LEAST_QUALITY)[:, None]
        errors_m.append(np.hypot(*left[inside.all(axis=2).sum(axis=1) >= 5].T))
    assert np.median(errors_m) < 0.25
    assert clarity(turn) > 0.95 and len(frame.silent) == 5
