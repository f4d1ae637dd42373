"""Between directions and pixels, through a camera's distortion."""

import cv2
import numpy as np

from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.poses import Floats

WIDEST_SLOPE = 5.0  # of a ray against the optical axis: 79 degrees


def pixels_of(intrinsics: Intrinsics, slopes: Floats) -> Floats:
    """Where rays (x/z, y/z) land, (N, 2). Far outside the view, a lens model folds back."""
    matrix, distortion = intrinsics.matrix, np.array(intrinsics.distortion)
    if not (intrinsics.is_distorted and len(slopes)):
        return np.asarray(slopes * np.diag(matrix)[:2] + matrix[:2, 2])
    rays, zero = np.column_stack([slopes, np.ones(len(slopes))])[:, None], np.zeros(3)
    lens = cv2.fisheye if intrinsics.distortion_model == "equidistant" else cv2
    return np.asarray(lens.projectPoints(rays, zero, zero, matrix, distortion)[0])[:, 0]


def slopes_of(intrinsics: Intrinsics, pixels: Floats) -> Floats:
    """The rays (x/z, y/z) that pixels see, (N, 2), held to WIDEST_SLOPE."""
    matrix = intrinsics.matrix
    bent = (pixels - matrix[:2, 2]) / np.diag(matrix)[:2]
    if not intrinsics.is_distorted:
        return np.asarray(bent)
    # Every lens model is mostly radial. A table inverts that part as far as it keeps rising, and
    # a few steps take out the rest. OpenCV's own inverse fails in the corners of wide lenses.
    radii = np.tan(np.linspace(0, np.arctan(WIDEST_SLOPE), 2000))
    right, left = (pixels_of(intrinsics, np.outer(radii, (side, 0)))[:, 0] for side in (1, -1))
    bent_radii = (right - left) / (2 * intrinsics.fx)
    rising = np.logical_and.accumulate(np.diff(bent_radii, prepend=-1) > 0)
    aim = bent
    for _ in range(4):
        reach = np.maximum(np.hypot(*aim.T), 1e-12)
        slopes = aim * (np.interp(reach, bent_radii[rising], radii[rising]) / reach)[:, None]
        aim = aim + (pixels - pixels_of(intrinsics, slopes)) / np.diag(matrix)[:2]
    return np.asarray(slopes)


def view_bounds(intrinsics: Intrinsics) -> Floats:
    """The lowest and the highest (x/z, y/z) that the picture shows, (2, 2)."""
    grid = np.stack(np.meshgrid(np.linspace(0, 1, 9), np.linspace(0, 1, 9)), -1).reshape(-1, 2)
    slopes = slopes_of(intrinsics, grid * (intrinsics.width, intrinsics.height) - 0.5)
    return np.stack([slopes.min(0), slopes.max(0)])
