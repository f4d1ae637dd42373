"""How a camera's image becomes the network's input: scaled, undistorted and cropped.

Pixel coordinates here start at the image's corner, as the authors' projections do.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from sparse4d_ros.geometry.cameras import Intrinsics, Rgb
from sparse4d_ros.geometry.poses import Floats, Pose
from sparse4d_ros.network.spec import InputSpec

BICUBIC_REACH_PX = 2


@dataclass(frozen=True)
class View:
    """The window at (`left`, `top`) of the source once it is scaled. Outside it is black."""

    source: Intrinsics
    scaled: tuple[int, int]  # width, height
    left: int
    top: int
    width: int
    height: int

    @cached_property
    def intrinsics(self) -> Intrinsics:
        source = self.source
        x, y = self.scaled[0] / source.width, self.scaled[1] / source.height
        center = source.cx * x - self.left, source.cy * y - self.top
        return Intrinsics(self.width, self.height, source.fx * x, source.fy * y, *center)

    @property
    def unused_rows(self) -> int:
        """Source rows above the window that can be dropped without shifting the pixel grid."""
        if self.source.is_distorted:
            return 0
        periods = math.gcd(self.scaled[1], self.source.height)
        unused = max(self.top - BICUBIC_REACH_PX, 0) * periods // self.scaled[1]
        return min(unused, periods - 1) * self.source.height // periods

    def projection(self, camera_from_model: Pose) -> Floats:
        """(3, 4), from the model frame to input pixels."""
        return self.intrinsics.matrix @ camera_from_model[:3]

    def apply(self, rgb: Rgb) -> Rgb:
        return self.window(self.scale(rgb, torch.device("cpu"))).contiguous().numpy()

    def scale(self, rgb: Rgb, device: torch.device) -> Tensor:
        """The first half of `apply`, on any device. It uses one core, and suits a thread pool.

        It is Pillow's antialiased bicubic, which the released weights were trained with.
        """
        rgb = np.require(rgb[self.unused_rows :], requirements=("C", "W"))
        size = len(rgb) * self.scaled[1] // self.source.height, self.scaled[0]
        image = torch.from_numpy(rgb) if device.type == "cpu" else _upload(rgb, device).float()
        image = F.interpolate(image[None].permute(0, 3, 1, 2), size, mode="bicubic", antialias=True)
        return _as_bytes(image)

    def window(self, scaled: Tensor) -> Tensor:
        """The second half: (1, 3, rows, columns) to (height, width, 3)."""
        if self.source.is_distorted:
            grid = _ray_grid(self, scaled.device)
            window = F.grid_sample(scaled.float(), grid, align_corners=False)
            return _as_bytes(window)[0].permute(1, 2, 0)
        right = self.left + self.width - self.scaled[0]
        bottom = self.top + self.height - self.scaled[1]
        top = self.height - scaled.shape[2] - bottom
        return F.pad(scaled[0].permute(1, 2, 0), (0, 0, -self.left, right, top, bottom))


def fit_view(source: Intrinsics, base_from_camera: Pose, spec: InputSpec, zoom: float = 1) -> View:
    """The authors' bottom-centre crop, unless that is far from what the model was trained on."""
    scale = max(spec.height / source.height, spec.width / source.width)
    scale = zoom * float(np.clip(scale * source.fy, spec.focal_px[0], spec.focal_px[1])) / source.fy
    width, height = max(round(source.width * scale), 1), max(round(source.height * scale), 1)

    _, up_y, up_z = base_from_camera[2, :3]
    top = height - spec.height
    if up_y < -0.5:  # the camera is upright enough to have a horizon to go by
        horizon = scale * (source.cy - source.fy * up_z / up_y)
        if not spec.horizon_row[0] <= horizon - top <= spec.horizon_row[1]:
            top = round(horizon - sum(spec.horizon_row) / 2)
            # A steeply tilted camera would lose its picture to the horizon.
            top = int(np.clip(top, -spec.height // 2, max(height - spec.height // 2, 0)))
    return View(source, (width, height), (width - spec.width) // 2, top, spec.width, spec.height)


def _upload(rgb: Rgb, device: torch.device) -> Tensor:
    pinned = torch.empty(rgb.shape, dtype=torch.uint8, pin_memory=True)
    np.copyto(pinned.numpy(), rgb)
    return pinned.to(device, non_blocking=True)


def _as_bytes(image: Tensor) -> Tensor:
    return image.round_().clamp_(0, 255).byte() if image.is_floating_point() else image


@lru_cache(maxsize=64)
def _ray_grid(view: View, device: torch.device) -> Tensor:
    """Where each pixel of the view lies in the distorted source, as `grid_sample` wants it."""
    source, target = view.source, view.intrinsics.matrix
    target[:2, 2] -= 0.5
    fisheye = source.distortion_model == "equidistant"
    undistort = cv2.fisheye.initUndistortRectifyMap if fisheye else cv2.initUndistortRectifyMap
    size = view.width, view.height
    x, y = undistort(
        source.matrix, np.array(source.distortion), np.eye(3), target, size, cv2.CV_32F
    )
    grid = 2 * np.stack([x / source.width, y / source.height], axis=-1) - 1
    return torch.from_numpy(grid)[None].to(device)
