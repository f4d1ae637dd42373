"""Random changes to a clip. Geometric ones hold for the whole clip, so that memory stays true."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from sparse4d_ros.geometry.cameras import Rgb
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import Floats, make_pose
from sparse4d_ros.network.encoder import RGB_MEAN
from sparse4d_ros.training.recipe import Augmentation


@dataclass(frozen=True)
class Warp:
    zoom: float = 1.0
    flip: bool = False
    roll_deg: float = 0.0
    yaw_deg: float = 0.0

    @staticmethod
    def draw(limits: Augmentation, rng: Generator) -> "Warp":
        roll_deg, yaw_deg = rng.uniform(-1, 1, 2) * (limits.roll_deg, limits.yaw_deg)
        return Warp(
            rng.uniform(*limits.zoom), limits.flip and rng.random() < 0.5, roll_deg, yaw_deg
        )

    def turn_model(self, frame: Frame) -> Frame:
        turn = make_pose(np.zeros(3), Rotation.from_euler("z", self.yaw_deg, degrees=True))
        return replace(frame, base_from_model=frame.base_from_model @ turn)

    def flip_and_roll(self, rgb: Rgb, projection: Floats) -> tuple[Rgb, Floats]:
        if not self.flip and not self.roll_deg:
            return rgb, projection
        height, width = rgb.shape[:2]
        new_from_old = np.eye(3)
        new_from_old[:2] = cv2.getRotationMatrix2D((width / 2, height / 2), self.roll_deg, 1)
        if self.flip:
            new_from_old = new_from_old @ [[-1, 0, width], [0, 1, 0], [0, 0, 1]]
        # OpenCV counts from a pixel's centre, and projections from its corner.
        affine = new_from_old[:2].copy()
        affine[:, 2] += affine[:, :2].sum(axis=1) / 2 - 0.5
        return np.asarray(cv2.warpAffine(rgb, affine, (width, height))), new_from_old @ projection


def distort_photometry(rgb: Rgb, settings: Augmentation, rng: Generator) -> Rgb:
    """Changes that move nothing, drawn anew for each image."""
    if settings.colour_jitter:
        rgb = _jitter_colours(rgb, rng)
    return _mask_grid(rgb, rng) if rng.random() < settings.grid_mask_share else rgb


def _jitter_colours(rgb: Rgb, rng: Generator) -> Rgb:
    """Brightness, contrast, saturation and hue, each changed half of the time."""
    brightness, contrast, saturation, hue = rng.uniform(-1, 1, 4) * (rng.random(4) < 0.5)
    lit = ((rgb + np.float32(32 * brightness)) * np.float32(1 + contrast / 2)).clip(0, 255)
    hsv = cv2.cvtColor(lit.astype(np.float32), cv2.COLOR_RGB2HSV)
    hsv[..., 0] = (hsv[..., 0] + 18 * hue) % 360
    hsv[..., 1] = hsv[..., 1] * (1 + saturation / 2)
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB).round().clip(0, 255).astype(np.uint8)


def _mask_grid(rgb: Rgb, rng: Generator) -> Rgb:
    """Hide a quarter of the image under a regular grid of squares."""
    period = rng.integers(2, len(rgb))
    rows, columns = (
        (np.arange(side) + rng.integers(period)) % period < period // 2 for side in rgb.shape[:2]
    )
    return np.where((rows[:, None] & columns)[..., None], np.array(RGB_MEAN, np.uint8), rgb)
