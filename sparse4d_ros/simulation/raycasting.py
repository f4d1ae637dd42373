"""How far a sensor's rays get before they meet one of the world's meshes."""

import numpy as np

from sparse4d_ros.geometry.poses import Floats, Pose, invert
from sparse4d_ros.simulation.catalogue import catalogue
from sparse4d_ros.simulation.meshes import Finish
from sparse4d_ros.simulation.projection import compiled


def cast_rays(
    copies: np.ndarray, map_from_sensor: Pose, elevations: Floats, columns: int, reach_m: float
) -> tuple[Floats, Floats, np.ndarray]:
    """(columns, elevations) each, over a whole turn: directions, distances and owners.

    A ray that meets no mesh within reach has an infinite distance. The ground is not a mesh.
    """
    azimuths = np.arange(columns)[:, None] * 2 * np.pi / columns
    level = np.cos(elevations)
    parts = level * np.cos(azimuths), level * np.sin(azimuths), np.sin(elevations)
    rays, meshes = np.stack(np.broadcast_arrays(*parts), axis=-1), catalogue()
    away_m = np.hypot(*(copies["place"][:, :2] - map_from_sensor[:2, 3]).T)
    near = copies[away_m < reach_m + meshes.radii[copies["mesh"]]]
    is_solid = np.isin(meshes.materials[:, 3], (Finish.MATT, Finish.GLOSS))
    distances, owners = np.full(rays.shape[:2], reach_m), np.zeros(rays.shape[:2], np.int64)
    sensor_from_map = invert(map_from_sensor)
    _cast(meshes.quads, is_solid, meshes.starts, near, sensor_from_map, rays, distances, owners)
    return rays, np.where(distances < reach_m, distances, np.inf), owners


@compiled
def _cast(
    quads: Floats,
    is_solid: np.ndarray,
    starts: np.ndarray,
    copies: np.ndarray,
    sensor_from_map: Pose,
    rays: Floats,
    distances: Floats,
    owners: np.ndarray,
) -> None:
    corners, sides = np.empty((4, 3)), np.empty((5, 3))
    for copy in copies:
        cos, sin = np.cos(copy.place[2]), np.sin(copy.place[2])
        for quad in range(starts[copy.mesh], starts[copy.mesh + 1]):
            if not is_solid[quad]:
                continue
            for i in range(4):
                u, v = quads[quad, i, 0] * copy.scale[0], quads[quad, i, 1] * copy.scale[1]
                x, y = copy.place[0] + cos * u - sin * v, copy.place[1] + sin * u + cos * v
                z = quads[quad, i, 2] * copy.scale[2]
                for k in range(3):
                    row = sensor_from_map[k]
                    corners[i, k] = row[0] * x + row[1] * y + row[2] * z + row[3]
            _meet(corners, sides, copy.owner, rays, distances, owners)


@compiled
def _meet(
    corners: Floats, sides: Floats, owner: int, rays: Floats, distances: Floats, owners: np.ndarray
) -> None:
    """The rays that hit a quad lie within the four planes through the sensor and its edges."""
    sides[4] = 0.0  # their normals sum to the quad's
    for i in range(4):
        one, other = corners[i], corners[(i + 1) % 4]
        for k in range(3):
            a, b = (k + 1) % 3, (k + 2) % 3
            sides[i, k] = one[a] * other[b] - one[b] * other[a]
            sides[4, k] += sides[i, k]
    depth = _dot(sides[4], corners[0])
    if depth >= 0:  # its back is turned
        return
    first, least, most, step = np.arctan2(corners[0, 1], corners[0, 0]), 0.0, 0.0, 2 * np.pi
    for i in range(1, 4):
        turn = (np.arctan2(corners[i, 1], corners[i, 0]) - first + np.pi) % (2 * np.pi) - np.pi
        least, most = min(least, turn), max(most, turn)
    if most - least > np.pi:  # it lies over or under the sensor
        least, most = -np.pi, np.pi
    step /= len(rays)
    for index in range(int(np.ceil((first + least) / step)), int((first + most) // step) + 1):
        column = index % len(rays)
        for beam in range(rays.shape[1]):
            ray = rays[column, beam]
            if max(_dot(sides[0], ray), _dot(sides[2], ray)) > 0:
                continue
            if max(_dot(sides[1], ray), _dot(sides[3], ray)) > 0:
                continue
            distance = depth / _dot(sides[4], ray)
            if 0 < distance < distances[column, beam]:
                distances[column, beam], owners[column, beam] = distance, owner


@compiled
def _dot(one: Floats, other: Floats) -> float:
    return float(one[0] * other[0] + one[1] * other[1] + one[2] * other[2])
