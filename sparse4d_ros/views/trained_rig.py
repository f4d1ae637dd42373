"""The cameras that a model's weights know, and whether a vehicle's are the same."""

import logging
import math
from collections.abc import Iterable
from functools import cache

import numpy as np

from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import Pose, turn_of
from sparse4d_ros.network.spec import InputSpec, TrainedRig
from sparse4d_ros.sensors.poses.model_frame import MODEL_HEIGHT_M
from sparse4d_ros.sensors.rig import Placement
from sparse4d_ros.views.view import fit_view
from sparse4d_ros.views.virtual import PlacedCamera

FOCAL_TOLERANCE = 0.05
HEIGHT_TOLERANCE_M = 0.25

_warn_once = cache(logging.getLogger(__name__).warning)


def road_from_base(frame: Frame) -> Pose:
    """The road frame has the base frame's axes, and lies on the road under the model frame."""
    pose = np.eye(4)
    pose[:3, 3] = (0, 0, MODEL_HEIGHT_M) - frame.base_from_model[:3, 3]
    return pose


def trained_views(spec: InputSpec, rig: TrainedRig, zoom: float = 1) -> dict[str, PlacedCamera]:
    """What the network saw of each of these cameras."""
    views = {}
    for name, camera in rig.cameras.items():
        pose = Placement(camera.translation, rpy_deg=(0, camera.pitch_deg, camera.yaw_deg)).pose
        x, y = (center + 0.5 for center in camera.center_px)  # views count from a pixel's corner
        lens = Intrinsics(*camera.size, camera.focal_px, camera.focal_px, x, y)
        views[name] = PlacedCamera(fit_view(lens, pose, spec, zoom).intrinsics, pose)
    return views


def is_trained_rig(cameras: Iterable[PlacedCamera], spec: InputSpec, rig: TrainedRig) -> bool:
    """Whether a plain crop of each camera is, within the rig's tolerances, a trained view."""
    unclaimed = list(trained_views(spec, rig).values())
    for camera in cameras:
        pose = camera.road_from_camera
        cropped = PlacedCamera(fit_view(camera.intrinsics, pose, spec).intrinsics, pose)
        others = [view for view in unclaimed if not _are_alike(cropped, view, rig)]
        if len(others) == len(unclaimed):
            return False
        unclaimed = others
    return True


def warn_of_height(cameras: Iterable[PlacedCamera], rig: TrainedRig) -> None:
    """Height is the one thing that resampling cannot undo."""
    height_m = np.mean([camera.road_from_camera[2, 3] for camera in cameras])
    trained_m = np.mean([camera.translation[2] for camera in rig.cameras.values()])
    if abs(height_m - trained_m) > HEIGHT_TOLERANCE_M:
        _warn_once(
            f"The cameras are {height_m:.1f} m above the road, and the weights know "
            f"{trained_m:.1f} m. That costs accuracy, which `sparse4d adapt` can win back in part."
        )


def _are_alike(one: PlacedCamera, other: PlacedCamera, rig: TrainedRig) -> bool:
    lens, pose = one.intrinsics, one.road_from_camera
    other_lens, other_pose = other.intrinsics, other.road_from_camera
    center_shift = math.dist((lens.cx, lens.cy), (other_lens.cx, other_lens.cy)) / lens.fx
    turn = max(turn_of(pose[:3, :3].T @ other_pose[:3, :3]), center_shift)
    return bool(
        math.dist(pose[:3, 3], other_pose[:3, 3]) <= rig.tolerance_m
        and math.degrees(turn) <= rig.tolerance_deg
        and np.allclose((lens.fx, lens.fy), other_lens.fx, rtol=FOCAL_TOLERANCE)
    )
