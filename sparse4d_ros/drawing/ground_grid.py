"""The road as calibration has it, drawn over a picture to see whether the two agree."""

import cv2
import numpy as np

from sparse4d_ros.geometry.cameras import Intrinsics, Rgb
from sparse4d_ros.geometry.poses import Floats, Pose, transform_points

SPACING_M, REACH_M = 5, 40
GRID, HORIZON = (0, 255, 120), (255, 60, 60)
_SUBPIXEL_BITS = 4


def draw_ground_grid(rgb: Rgb, pinhole: Intrinsics, camera_from_base: Pose, ground_z: float) -> Rgb:
    canvas = rgb.copy()
    along = np.linspace(-REACH_M, REACH_M, 8 * REACH_M + 1)
    for offset in range(-REACH_M, REACH_M + 1, SPACING_M):
        line = np.column_stack([along, np.full_like(along, offset), np.full_like(along, ground_z)])
        for points in line, line[:, [1, 0, 2]]:
            _draw(canvas, pinhole, transform_points(camera_from_base, points), GRID)
    angles = np.linspace(0, 2 * np.pi, 361)
    far_away = np.column_stack([np.cos(angles), np.sin(angles), np.zeros_like(angles)])
    _draw(canvas, pinhole, far_away @ camera_from_base[:3, :3].T, HORIZON)
    return canvas


def _draw(canvas: Rgb, pinhole: Intrinsics, points: Floats, colour: tuple[int, int, int]) -> None:
    ahead = points[:, 2] > 0.05
    pixels = (points / np.where(ahead, points[:, 2], 1)[:, None] @ pinhole.matrix.T)[:, :2]
    segments = np.stack([pixels[:-1], pixels[1:]], axis=1)[ahead[:-1] & ahead[1:]]
    lines = np.round(segments * 2**_SUBPIXEL_BITS).astype(np.int32)
    cv2.polylines(canvas, list(lines), False, colour, 1, cv2.LINE_AA, _SUBPIXEL_BITS)
