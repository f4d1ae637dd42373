"""A camera's picture as a small, grey, level strip along the horizon.

In Mercator's projection a thing looks the same through every lens and in every part of the
picture, so the checks need to know nothing of lenses.
"""

import math
from functools import lru_cache, partial
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import minimum_filter

from sparse4d_ros.geometry.cameras import Intrinsics, Rgb
from sparse4d_ros.geometry.frames import CameraImage, Outline
from sparse4d_ros.geometry.lenses import project_rays, rays_of
from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.tracking.compiled import compiled

Grey: TypeAlias = NDArray[np.uint8]  # (height, width)

PX_PER_RAD = 260.0
CELL_PX = 12
MARGIN_PX = 8  # a corner's patch reaches this far
ABOVE_RAD, BELOW_RAD = 0.27, 0.37

kernel = partial(compiled, nogil=True, fastmath=True)


class Panorama:
    """The strip's layout for one lens. `up` is the vehicle's z axis in the camera's frame."""

    def __init__(self, lens: Intrinsics, up: tuple[float, ...], body: Outline) -> None:
        self.px_per_rad, self._shape = min(PX_PER_RAD, lens.fx), (lens.height, lens.width, 3)
        edges = np.array(
            [(0, lens.cy), (lens.width, lens.cy), (lens.cx, 0), (lens.cx, lens.height)]
        )
        *sides_rad, top_rad, bottom_rad = np.arccos(rays_of(lens, edges)[:, 2])
        self._camera_from_strip = _level_axes(np.array(up), top_rad, bottom_rad)
        left, right, above, below = (
            max(round(angle * self.px_per_rad / CELL_PX), 1)
            for angle in (*sides_rad, ABOVE_RAD, BELOW_RAD)
        )
        self.horizon = above  # the first row of cells under it
        self.band = slice(max(above - 2, 0), above + 2)  # the rows in which road users appear
        self._centre = CELL_PX * np.array([left, above]) - 0.5

        rows, columns = np.indices((CELL_PX * (above + below), CELL_PX * (left + right)))
        rays = self.rays_at(np.column_stack([columns.ravel(), rows.ravel()]))
        pixels, in_picture = project_rays(lens, rays)
        corner, fraction = np.divmod(np.clip(pixels, 0, (lens.width - 1.01, lens.height - 1.01)), 1)
        indices = (corner @ (1, lens.width)).astype(np.uint32)
        self._greens, self._fractions = 3 * indices + 1, np.ascontiguousarray(256 * fraction, "u1")

        on_body = np.zeros((lens.height, lens.width), np.uint8)
        cv2.fillPoly(on_body, [np.array(body, np.int32)] if body else [], (1,))
        self.seen = (in_picture & (on_body.flat[indices] == 0)).reshape(rows.shape)
        self.lowest_rad = (
            np.count_nonzero(self.seen[CELL_PX * above :, CELL_PX * left])
        ) / self.px_per_rad
        self.seen_cells = self.seen.reshape(above + below, CELL_PX, -1, CELL_PX).all((1, 3))
        self.interior = _shrunk(self.seen, 4) & _shrunk(np.ones_like(self.seen), MARGIN_PX)

    def draw(self, rgb: Rgb) -> Grey:
        assert rgb.shape == self._shape, "the compiled loop does not check its bounds"
        strip = _sample(rgb.ravel(), 3 * rgb.shape[1], self._greens, self._fractions)
        return np.asarray(cv2.GaussianBlur(strip.reshape(self.seen.shape), (3, 3), 0))

    def rays_at(self, pixels: NDArray[np.number]) -> Floats:
        """Unit vectors in the camera's frame, (N, 3)."""
        across, down = ((pixels - self._centre) / self.px_per_rad).T
        rays = np.array([np.sin(across), np.sinh(down), np.cos(across)]) / np.cosh(down)
        return np.asarray(rays.T @ self._camera_from_strip.T)

    def pixels_of(self, rays: Floats) -> Floats:
        x, y, z = np.moveaxis(rays @ self._camera_from_strip, -1, 0)
        angles = np.stack([np.arctan2(x, z), np.arcsinh(y / np.sqrt(x * x + z * z))], -1)
        return np.asarray(angles * self.px_per_rad + self._centre)


def panorama_of(image: CameraImage) -> Panorama:
    """Nearly level is enough, so a mount that trembles keeps its layout."""
    return _cached(
        image.intrinsics, tuple(np.round(image.base_from_camera[2, :3] * 50).tolist()), image.body
    )


_cached = lru_cache(maxsize=64)(Panorama)


def _level_axes(up: Floats, top_rad: float, bottom_rad: float) -> Floats:
    """Right, down and ahead. They dip only as far as it takes to keep the strip in the picture."""
    roll, pitch = math.atan2(up[0], -up[1]), math.atan2(up[2], math.hypot(up[0], up[1]))
    lift = np.clip(-pitch, -0.8 * bottom_rad, 0.8 * top_rad)
    right = np.array([math.cos(roll), math.sin(roll), 0])
    ahead = np.array([0, 0, math.cos(lift)]) + math.sin(lift) * np.cross(right, (0, 0, 1))
    return np.column_stack([right, np.cross(ahead, right), ahead])


def _shrunk(mask: NDArray[np.bool_], by_px: int) -> NDArray[np.bool_]:
    return np.asarray(minimum_filter(mask, 2 * by_px + 1, mode="constant"))


@kernel("u1[::1](Array(u1, 1, 'C', readonly=True), u8, u4[::1], u1[:, ::1])")
def _sample(rgb: np.ndarray, step: int, greens: np.ndarray, fractions: np.ndarray) -> np.ndarray:
    """A bilinear remap of the green channel alone, which OpenCV cannot do without a copy."""
    strip, beside = np.empty(len(greens), np.uint8), np.uint64(3)
    for i in range(len(greens)):
        at, u, v = np.uint64(greens[i]), np.int64(fractions[i, 0]), np.int64(fractions[i, 1])
        upper = (256 - u) * rgb[at] + u * rgb[at + beside]
        lower = (256 - u) * rgb[at + step] + u * rgb[at + step + beside]
        strip[i] = ((256 - v) * upper + v * lower + (1 << 15)) >> 16
    return strip
