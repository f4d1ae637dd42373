"""What the checks keep of a picture, and the points that two pictures share."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from sparse4d_ros.geometry.cameras import Rgb
from sparse4d_ros.geometry.frames import CameraImage
from sparse4d_ros.geometry.poses import Floats, Pose, invert
from sparse4d_ros.perception.health.corners import find_corners, pair_up, patches_at, refine
from sparse4d_ros.perception.health.panorama import CELL_PX, panorama_of

# How far a point is sought in a later picture: along the horizon, and across it.
SIDEWAYS_RAD, UPWARD_RAD, UPWARD_SHARE = 0.5, 0.06, 0.3
OVERLAP_RAD = 0.12, 0.1  # and in a neighbour's
UNLIKENESS_IN_TIME, UNLIKENESS_ACROSS = 0.2, 0.1  # neighbours see a thing at the same size


class Look:
    """One camera's picture as a panorama, with its corners and a summary of each cell."""

    def __init__(self, image: CameraImage, rgb: Rgb, base_from_corrected: Pose) -> None:
        self.mount = base_from_corrected[:3, :3]  # `base_from_camera` stays as the rig states it
        self.base_from_camera, self.fixed_from_base = image.base_from_camera, image.fixed_from_base
        self.stamp_ns, self.panorama = image.stamp_ns, panorama_of(image)
        self.grey = self.panorama.draw(rgb)
        self.brightness = cell_means(self.grey)
        self.detail = cell_means(cv2.absdiff(self.grey, cv2.GaussianBlur(self.grey, (5, 5), 0)))
        self.corners = find_corners(self.grey, self.panorama.interior)
        self.rays = self.panorama.rays_at(self.corners)
        self.patches = patches_at(self.grey, self.corners)

    @property
    def heading(self) -> Floats:
        """The optical axis in the base frame."""
        return self.mount[:, 2]

    def overlaps(self, other: "Look") -> bool:
        widths_rad = sum(look.grey.shape[1] / look.panorama.px_per_rad for look in (self, other))
        return bool(self.heading @ other.heading > math.cos(widths_rad / 2))


class Matches(NamedTuple):
    """The same points in two looks, and how the camera moved between them by the ego pose."""

    first: Look
    second: Look
    first_rays: Floats  # (N, 3): unit vectors, each in its camera's frame
    second_rays: Floats
    turn: Floats  # (3, 3): from the first look's base frame to the second's
    step: Floats  # (3,): from the first camera to the second, in the second's base frame


def match_in_time(earlier: Look, later: Look) -> Matches:
    """It does not use the ego pose to find them, so that they can show the pose to be wrong."""
    (x, y), scale = earlier.corners.T, earlier.panorama.px_per_rad
    upward = UPWARD_RAD * scale + UPWARD_SHARE * np.abs(y - CELL_PX * earlier.panorama.horizon)
    windows = np.column_stack([x, y, np.full(len(x), SIDEWAYS_RAD * scale), upward])
    return _match(earlier, later, windows, UNLIKENESS_IN_TIME)


def _match(first: Look, second: Look, windows: Floats, tolerance: float) -> Matches:
    pairs = pair_up(first.patches, second.patches, windows, second.corners, tolerance)
    places, guesses = first.corners[pairs[:, 0]], second.corners[pairs[:, 1]]
    found = refine(first.grey, second.grey, places, guesses)
    kept = found[:, 0] >= 0
    rays = first.rays[pairs[kept, 0]], second.panorama.rays_at(found[kept])
    motion = invert(second.fixed_from_base) @ first.fixed_from_base
    if abs(first.fixed_from_base[2, 3] - second.fixed_from_base[2, 3]) < 1e-6:
        # Such a pose knows nothing of height, as in nuScenes, so on a slope it would dig in.
        up = (motion[:3, 2] + (0, 0, 1)) / 2
        motion[:3, 3] -= up * (up @ motion[:3, 3])
    step = second.base_from_camera[:3, 3] - motion[:3] @ first.base_from_camera[:, 3]
    return Matches(first, second, *rays, motion[:3, :3], step)


def cell_means(values: np.ndarray) -> Floats:
    sums = cv2.integral(values)[::CELL_PX, ::CELL_PX]
    return np.asarray((sums[1:, 1:] - sums[1:, :-1] - sums[:-1, 1:] + sums[:-1, :-1]) / CELL_PX**2)


def match_across(first: Look, second: Look) -> Matches:
    """Points in the overlap of two cameras, near where their calibration puts them."""
    second_from_first = second.mount.T @ first.mount
    places = second.panorama.pixels_of(first.rays @ second_from_first.T)
    reach = np.broadcast_to(np.multiply(OVERLAP_RAD, second.panorama.px_per_rad), places.shape)
    return _match(first, second, np.hstack([places, reach]), UNLIKENESS_ACROSS)
