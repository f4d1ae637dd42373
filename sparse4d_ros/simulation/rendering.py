"""One camera's picture of the world, with what it saw of each road user and of the surfaces."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from sparse4d_ros.geometry.cameras import Intrinsics, Rgb
from sparse4d_ros.geometry.poses import Floats, Pose
from sparse4d_ros.simulation import raster
from sparse4d_ros.simulation.catalogue import COPY, catalogue, pack
from sparse4d_ros.simulation.meshes import Mesh
from sparse4d_ros.simulation.projection import POLYGON, Eye, project
from sparse4d_ros.simulation.scenery import Weather

POINT_RANGE_M = 60.0
_NOISE_STARTS = 1 << 15


@dataclass(frozen=True, eq=False)
class Rendering:
    rgb: Rgb
    seen_px: np.ndarray  # by ID
    whole_px: np.ndarray  # by ID: what would be seen with nothing in the way
    points: Floats  # (P, 3), on the map


class Renderer:
    def __init__(self, ground: Mesh, scenery: np.ndarray, weather: Weather) -> None:
        self._ground, self._scenery, self._weather = pack({"ground": [ground]}), scenery, weather

    def shoot(
        self,
        users: np.ndarray,
        intrinsics: Intrinsics,
        map_from_camera: Pose,
        top_row: int,
        rng: np.random.Generator,
    ) -> Rendering:
        eye = _eye(intrinsics, map_from_camera, top_row)
        polygons = self._polygons(np.concatenate([self._scenery, users]), eye)
        noise_starts = rng.integers(_NOISE_STARTS, size=eye.height)
        rgb, probes, seen, whole = raster.rasterise(
            polygons, eye, self._weather, _tile(), _noise(eye.width), noise_starts
        )
        return Rendering(rgb, seen, whole, _surface_points(probes, eye))

    def _polygons(self, copies: np.ndarray, eye: Eye) -> np.ndarray:
        ground = np.zeros(1, COPY)
        ground["scale"] = 1
        quads = len(self._ground.quads) + np.diff(catalogue().starts)[copies["mesh"]].sum()
        out, count = np.empty(2 * quads + 1, POLYGON), 0  # each quad may cast a shadow
        for meshes, placed in ((self._ground, ground), (catalogue(), copies)):
            arrays = meshes.quads, meshes.materials, meshes.starts, meshes.radii
            count = project(*arrays, placed, eye, self._weather, out, count)
        return out[:count]


def _eye(intrinsics: Intrinsics, map_from_camera: Pose, top_row: int) -> Eye:
    pixels = intrinsics.matrix @ map_from_camera[:3, :3].T
    width, height = intrinsics.width, intrinsics.height
    sides = np.array([(1, 0, 1), (-1, 0, width), (0, 1, 1 - top_row), (0, -1, height)]) @ pixels
    frustum = sides / np.linalg.norm(sides, axis=1, keepdims=True)
    position = map_from_camera[:3, 3].copy()
    return Eye(position, np.linalg.inv(pixels), pixels, frustum, width, top_row, height)


def _surface_points(probes: np.ndarray, eye: Eye) -> Floats:
    """A coarse grid over everything, and a finer one on road users the farther they are."""
    solid = (probes >> 8).astype(np.float32) / raster.DEPTH_SCALE
    wanted = (probes & 255 > 0) & (solid < 1 / 20)
    wanted[::2, ::2] |= (probes[::2, ::2] & 255 > 0) & (solid[::2, ::2] < 1 / 8)
    wanted[::4, ::4] = True
    wanted[: -(-eye.top // raster.PROBE_STRIDE)] = False
    rows, columns = np.nonzero(wanted)
    x = columns * raster.PROBE_STRIDE + raster.SAMPLE_SHIFTS[raster.PROBE]
    y = rows * raster.PROBE_STRIDE + (raster.PROBE - 1.5) / 4
    rays = np.stack([x, y, np.ones(len(x))], axis=1) @ eye.rays.T
    inverse_depths = np.maximum(solid[rows, columns], -rays[:, 2] / eye.position[2])
    near = inverse_depths > 1 / POINT_RANGE_M
    return np.asarray(eye.position + rays[near] / inverse_depths[near, None])


@cache
def _tile() -> np.ndarray:
    """Seamless noise with detail at every scale, for the ground and the clouds."""
    frequencies = np.fft.fftfreq(raster.TILE)
    radii = np.hypot(frequencies[:, None], frequencies)
    white = np.fft.fft2(np.random.default_rng(0).normal(size=radii.shape))
    tile = np.fft.ifft2(white * np.exp(-((radii / 0.3) ** 2)) / (radii + 0.015) ** 1.5).real
    return np.asarray((tile - tile.mean()) / tile.std(), np.float32).ravel()


@cache
def _noise(width: int) -> np.ndarray:
    return np.random.default_rng(1).standard_normal(_NOISE_STARTS + width, np.float32)
