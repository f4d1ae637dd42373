"""Virtual cameras: any rig's pictures, resampled into the views that the weights were trained on.

A change of lens or orientation can be undone exactly. A change of position needs depth, so each
virtual pixel is taken to show the road or, past FAR_M, a dome. An object then meets the road in
the row that the weights expect, and that row is how they tell distance.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from sparse4d_ros.geometry.cameras import Intrinsics, Rgb
from sparse4d_ros.geometry.frames import Outline
from sparse4d_ros.geometry.lenses import project_rays
from sparse4d_ros.geometry.poses import Floats, Pose, invert, transform_points

FAR_M = 25.0
CELL_PX = 4  # one ray is traced for each cell of this many pixels a side; the rest is interpolated
MIN_COVERAGE = 0.02  # of a view: a smaller piece is not worth a seam
MAX_SHRINK = 1.5  # past this, bilinear sampling aliases, so the picture is halved first


@dataclass(frozen=True, eq=False)
class PlacedCamera:
    """A real or a virtual camera, in a frame on the vehicle whose plane z = 0 is the road."""

    intrinsics: Intrinsics
    road_from_camera: Pose
    body: Outline = ()

    def see(self, points: Floats) -> tuple[Floats, Floats]:
        """Where (..., 3) points land, and how squarely it faces them: 0 if it cannot see them."""
        rays = transform_points(invert(self.road_from_camera), points.reshape(-1, 3))
        pixels, seen = project_rays(self.intrinsics, rays)
        if self.body:
            hidden = np.zeros((self.intrinsics.height, self.intrinsics.width), np.uint8)
            cv2.fillPoly(hidden, [np.array(self.body, np.int32)], [1])
            columns, rows = pixels[seen].astype(int).T
            seen[seen] = hidden[rows, columns] == 0
        facing = seen * (2 + rays[:, 2] / np.linalg.norm(rays, axis=1))
        return pixels.reshape(*points.shape[:-1], 2), facing.reshape(points.shape[:-1])


class Piece:
    """The part of a view that one real camera supplies."""

    def __init__(self, camera: str, cells: NDArray[np.bool_], points: Floats, shrink: float):
        """`points` are what the view's cells show, with a border of one cell."""
        first, last = np.flatnonzero(cells.any(0))[[0, -1]]
        self.camera, self.share = camera, float(cells.mean())
        self.columns = slice(first * CELL_PX, (last + 1) * CELL_PX)
        self.mask = cells[:, first : last + 1].repeat(CELL_PX, 0).repeat(CELL_PX, 1).view(np.uint8)
        self.halvings = max(math.ceil(math.log2(shrink / MAX_SHRINK)), 0)
        self._points = points[:, first : last + 3].copy()
        self._mapped_for = np.zeros((4, 4))

    def sample(self, halved: Rgb, intrinsics: Intrinsics, camera_from_road: Pose) -> Rgb:
        """The map is made again only if this camera fired at another time than the view's first."""
        if np.abs(camera_from_road - self._mapped_for).max() > 1e-6:
            rays = transform_points(camera_from_road, self._points.reshape(-1, 3))
            pixels = (project_rays(intrinsics, rays)[0] + 0.5) / 2**self.halvings - 0.5
            coarse = pixels.T.astype(np.float32).reshape(2, *self._points.shape[:2])
            inner = slice(CELL_PX, -CELL_PX)
            self._x, self._y = (
                cv2.resize(one, None, fx=CELL_PX, fy=CELL_PX)[inner, inner] for one in coarse
            )
            self._mapped_for = camera_from_road
        sampled = cv2.remap(halved, self._x, self._y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
        return np.asarray(sampled)


def pieces_of(view: PlacedCamera, cameras: dict[str, PlacedCamera]) -> list[Piece]:
    """Who supplies what, the largest piece first. Seams cut objects, so each takes all it can."""
    points = _points_shown(view)
    pixels, facing = {}, {}
    for name, camera in cameras.items():
        pixels[name], facing[name] = (part[1:-1, 1:-1] for part in camera.see(points))
    taken = {}
    free = np.ones(points[1:-1, 1:-1].shape[:2], bool)
    while facing:
        name = max(facing, key=lambda name: facing[name][free].sum())
        cells = free & (facing.pop(name) > 0)
        if cells.mean() < MIN_COVERAGE:
            break
        taken[name], free = cells, free & ~cells
    pieces = []
    for name, cells in taken.items():
        steps_px = np.linalg.norm(np.gradient(pixels[name], CELL_PX, axis=1), axis=-1)
        # Over and under what it sees, its edge is drawn out: a black hole would look like a thing.
        filled = cells | free & cells.any(axis=0)
        pieces.append(Piece(name, filled, points, float(np.median(steps_px[cells]))))
    return pieces


def halvings_of(rgb: Rgb, count: int) -> list[Rgb]:
    """The picture, and `count` ever smaller copies of it."""
    copies: list[np.ndarray] = [rgb]
    for _ in range(count):
        copies.append(cv2.resize(copies[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    return copies


def _points_shown(view: PlacedCamera) -> Floats:
    lens, pose = view.intrinsics, view.road_from_camera
    x, y = (np.arange(-1, side // CELL_PX + 1) + 0.5 for side in (lens.width, lens.height))
    pixels = np.stack(np.broadcast_arrays(CELL_PX * x, CELL_PX * y[:, None], 1.0), axis=-1)
    rays = pixels @ (pose[:3, :3] @ np.linalg.inv(lens.matrix)).T
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    height_m = pose[2, 3]
    distances_m = height_m / np.maximum(-rays[..., 2], height_m / FAR_M)
    return np.asarray(pose[:3, 3] + rays * distances_m[..., None])
