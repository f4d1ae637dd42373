"""Between directions and pixels, through a camera's distortion."""

import math
from functools import lru_cache

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import NDArray

from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.poses import Floats

WIDEST_SLOPE = 5.0  # of a ray against the optical axis: 79 degrees


def pixels_of(intrinsics: Intrinsics, slopes: Floats) -> Floats:
    """Where rays (x/z, y/z) land, (N, 2). Far outside the view, a lens model folds back."""
    return _land(intrinsics, np.column_stack([slopes, np.ones(len(slopes))]))


def project_rays(intrinsics: Intrinsics, rays: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """Where (N, 3) rays land, and which of them the picture shows. A fisheye may see backward."""
    widest = _radial_table(intrinsics)[0][-1]
    rays = rays.copy()
    nearest_z = np.hypot(rays[:, 0], rays[:, 1]) / math.tan(widest)
    in_reach = rays[:, 2] > nearest_z
    rays[:, 2] = np.maximum(rays[:, 2], nearest_z + 1e-9)
    x, y = (pixels := _land(intrinsics, rays)).T
    return pixels, in_reach & (x >= 0) & (x < intrinsics.width) & (y >= 0) & (y < intrinsics.height)


def _land(intrinsics: Intrinsics, rays: Floats) -> Floats:
    """OpenCV's lens models. Its own functions also work out Jacobians, and stop at 90 degrees."""
    x, y, z = rays.T
    if intrinsics.distortion_model == "equidistant":
        radius = np.maximum(np.hypot(x, y), 1e-12)
        angle = np.arctan2(radius, z)
        scale = angle * polyval(angle**2, (1, *intrinsics.distortion)) / radius
        x, y = x * scale, y * scale
    else:
        x, y = x / z, y / z
        if intrinsics.is_distorted:
            k1, k2, p1, p2, k3, *below = (*intrinsics.distortion, 0, 0, 0, 0)[:8]
            square = x * x + y * y
            scale = polyval(square, (1, k1, k2, k3)) / polyval(square, (1, *below))
            scale += 2 * (p1 * y + p2 * x)
            x, y = x * scale + p2 * square, y * scale + p1 * square
    return np.stack([intrinsics.fx * x + intrinsics.cx, intrinsics.fy * y + intrinsics.cy], axis=-1)


@lru_cache(maxsize=64)
def _radial_table(intrinsics: Intrinsics) -> tuple[Floats, Floats]:
    """Angles from the axis and how far out they land, in focal lengths, while that rises."""
    is_fisheye = intrinsics.distortion_model == "equidistant"
    angles = np.radians(np.linspace(0, 120 if is_fisheye else 85, 2000))
    rays = np.column_stack([np.sin(angles), np.zeros_like(angles), np.cos(angles)])
    widths = _land(intrinsics, rays)[:, 0] - _land(intrinsics, rays * (-1, 1, 1))[:, 0]
    rising = np.logical_and.accumulate(np.diff(widths, prepend=-1) > 0)
    return angles[rising], widths[rising] / (2 * intrinsics.fx)


def rays_of(intrinsics: Intrinsics, pixels: Floats) -> Floats:
    """The unit rays that (N, 2) pixels see, held to where the lens model folds back."""
    focal, center = (intrinsics.fx, intrinsics.fy), (intrinsics.cx, intrinsics.cy)
    # Every lens model is mostly radial. A table inverts that part, and a few steps take out the
    # rest. OpenCV's own inverse fails in the corners of wide lenses.
    table_angles, table_radii = _radial_table(intrinsics)
    aim = (pixels - center) / focal
    for _ in range(4):
        reach = np.maximum(np.hypot(*aim.T), 1e-12)
        angles = np.interp(reach, table_radii, table_angles)
        rays = np.column_stack([aim * (np.sin(angles) / reach)[:, None], np.cos(angles)])
        aim = aim + (pixels - _land(intrinsics, rays)) / focal
    return rays


def slopes_of(intrinsics: Intrinsics, pixels: Floats) -> Floats:
    """The rays (x/z, y/z) that pixels see, (N, 2). A distorted lens is held to WIDEST_SLOPE."""
    if not intrinsics.is_distorted:
        return (pixels - (intrinsics.cx, intrinsics.cy)) / (intrinsics.fx, intrinsics.fy)
    rays = rays_of(intrinsics, pixels)
    return rays[:, :2] / np.maximum(rays[:, 2], np.hypot(*rays[:, :2].T) / WIDEST_SLOPE)[:, None]


def view_bounds(intrinsics: Intrinsics) -> Floats:
    """The lowest and the highest (x/z, y/z) that the picture shows, (2, 2)."""
    grid = np.stack(np.meshgrid(np.linspace(0, 1, 9), np.linspace(0, 1, 9)), -1).reshape(-1, 2)
    slopes = slopes_of(intrinsics, grid * (intrinsics.width, intrinsics.height) - 0.5)
    return np.stack([slopes.min(0), slopes.max(0)])
