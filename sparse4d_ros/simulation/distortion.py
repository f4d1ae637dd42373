"""Pictures through a distorting lens, stitched from pinhole renderings."""

import math
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.lenses import project_rays, rays_of
from sparse4d_ros.geometry.poses import Pose, make_pose
from sparse4d_ros.simulation.rendering import Renderer, Rendering

WIDEST_TILE_DEG = 100
STEEPEST_DEG = 70  # above and below the optical axis; a fisheye is black past this


class Tile(NamedTuple):
    lens: Intrinsics
    camera_from_tile: Pose
    places: np.ndarray  # (height, width, 2): where each pixel of the picture lies in it, or -9


def shoot_through_lens(
    renderer: Renderer,
    users: np.ndarray,
    lens: Intrinsics,
    map_from_camera: Pose,
    rng: np.random.Generator,
) -> Rendering:
    """What it counts as seen are the tiles' pixels, which reach a little past the picture."""
    rgb, parts = np.zeros((lens.height, lens.width, 3), np.uint8), []
    for tile in _tiles(lens):
        parts.append(
            renderer.shoot(users, tile.lens, map_from_camera @ tile.camera_from_tile, 0, rng)
        )
        placed = cv2.remap(parts[-1].rgb, tile.places, None, cv2.INTER_LINEAR)  # type: ignore[call-overload]
        rgb += np.asarray(placed, np.uint8)
    seen_px, whole_px = np.sum([(part.seen_px, part.whole_px) for part in parts], axis=0)
    return Rendering(rgb, seen_px, whole_px, np.concatenate([part.points for part in parts]))


@lru_cache(maxsize=16)
def _tiles(lens: Intrinsics) -> list[Tile]:
    pixels = np.mgrid[: lens.height, : lens.width][::-1].reshape(2, -1).T.astype(float)
    rays = rays_of(lens, pixels)
    shown = np.abs(project_rays(lens, rays)[0] - pixels).max(axis=1) < 0.5
    shown &= np.abs(rays[:, 1]) < math.sin(math.radians(STEEPEST_DEG))
    bearings = np.degrees(np.arctan2(rays[:, 0], rays[:, 2]))
    left, right = bearings[shown].min(), bearings[shown].max() + 1e-6
    edges = np.linspace(left, right, math.ceil((right - left) / WIDEST_TILE_DEG) + 1)
    tiles = []
    for start, end in pairwise(edges):
        turn = Rotation.from_euler("y", (start + end) / 2, degrees=True)
        mine = shown & (start <= bearings) & (bearings < end)
        turned = rays[mine] @ turn.as_matrix()
        landed = lens.fx * turned[:, :2] / turned[:, 2:]
        center = 2 - np.floor(landed.min(axis=0))
        width, height = np.ceil(landed.max(axis=0) + center + 3).astype(int).tolist()
        places = np.full(pixels.shape, -9, np.float32)
        places[mine] = landed + center
        pinhole = Intrinsics(width, height, lens.fx, lens.fx, *center.tolist())
        pose = make_pose(np.zeros(3), turn)
        tiles.append(Tile(pinhole, pose, places.reshape(lens.height, lens.width, 2)))
    return tiles
