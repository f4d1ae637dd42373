"""From placed meshes to lit, flat-coloured polygons on a camera's screen."""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.simulation.meshes import Finish
from sparse4d_ros.simulation.scenery import Weather

compiled = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
# For steps that allocate nothing, where counting references to arguments would dominate.
_NO_COUNTING: dict[str, Any] = {"forceinline": True, "_nrt": False}
inlined = njit(fastmath=True, error_model="numpy", **_NO_COUNTING)

NEAR_M = 0.3
FAR_M = 190.0
ON_GROUND, SHADOW, SOLID = 0, 1, 2  # layers, in the order of drawing

POLYGON = np.dtype(
    [
        ("x", np.float32, 5),  # a quad gains a corner where the near plane cuts it
        ("y", np.float32, 5),
        ("corners", np.int32),
        ("top", np.float32),
        ("bottom", np.float32),
        ("plane", np.float32, 3),  # inverse depth = plane . (x, y, 1)
        ("nearest", np.float32),  # the largest inverse depth
        ("colour", np.uint32),  # red in the lowest byte; a shadow's darkness in the highest
        ("layer", np.int32),
        ("owner", np.int32),
    ]
)


class Eye(NamedTuple):
    """A pinhole camera on the map."""

    position: Floats
    rays: Floats  # (3, 3): pixel (x, y, 1) to a direction on the map, one metre deep
    pixels: Floats  # its inverse
    frustum: Floats  # (4, 3): the inward normals of the view's sides
    width: int
    top: int  # the first row drawn
    height: int


@compiled
def project(
    quads: Floats,
    materials: Floats,
    starts: np.ndarray,
    radii: Floats,
    copies: np.ndarray,
    eye: Eye,
    weather: Weather,
    out: np.ndarray,
    count: int,
) -> int:
    """Append to the first `count` polygons of `out`. Returns the new count."""
    corners, fallen, scratch = np.empty((4, 3)), np.empty((4, 3)), np.empty((4, 3))
    sun = weather.sun
    for copy in copies:
        origin = (
            copy.place[0] - eye.position[0],
            copy.place[1] - eye.position[1],
            -eye.position[2],
        )
        radius = radii[copy.mesh] * copy.scale.max()
        outside = _distance_outside(origin, eye.frustum)
        if outside > radius / sun[2] or np.hypot(origin[0], origin[1]) > FAR_M + radius:
            continue
        cos, sin = np.cos(copy.place[2]), np.sin(copy.place[2])
        for quad in range(starts[copy.mesh], starts[copy.mesh + 1]):
            for i in range(4):
                x, y = quads[quad, i, 0] * copy.scale[0], quads[quad, i, 1] * copy.scale[1]
                corners[i, 0] = origin[0] + cos * x - sin * y
                corners[i, 1] = origin[1] + sin * x + cos * y
                corners[i, 2] = origin[2] + quads[quad, i, 2] * copy.scale[2]
            normal, finish = _normal(corners), int(materials[quad, 3])
            offset = _dot(normal, corners[0])
            if offset < 0 and outside < radius and _clip(corners, eye, scratch, out[count]):
                polygon = out[count]
                polygon.layer, polygon.owner = min(finish, SOLID), copy.owner
                polygon.colour = _light(materials[quad], copy.palette, normal, corners, weather)
                for axis in range(3):
                    polygon.plane[axis] = _dot(normal, eye.rays[:, axis]) / offset
                count += 1
            if Finish.MATT.value <= finish <= Finish.GLOSS.value and _dot(normal, sun) > 0:
                for i in range(4):
                    length = (corners[i, 2] - origin[2]) / sun[2]
                    for axis in range(3):
                        fallen[i, axis] = corners[i, axis] - length * sun[axis]
                if _clip(fallen, eye, scratch, out[count]):
                    clear = clearness(np.hypot(origin[0], origin[1]), weather.visibility_m)
                    out[count].layer, out[count].owner = SHADOW, 0
                    out[count].colour = int(255 * weather.shadow * clear) << 24
                    count += 1
    return count


@inlined
def clearness(distance_m: float, visibility_m: float) -> float:
    """The share of a surface's own colour that haze lets through."""
    return visibility_m / (visibility_m + distance_m)


@inlined
def _dot(a: tuple[float, float, float], b: Floats) -> float:
    return float(a[0] * b[0] + a[1] * b[1] + a[2] * b[2])


@inlined
def _distance_outside(point: tuple[float, float, float], frustum: Floats) -> float:
    distance = -np.inf
    for side in frustum:
        distance = max(distance, -_dot(point, side))
    return distance


@inlined
def _normal(quad: Floats) -> tuple[float, float, float]:
    ax, ay, az = quad[2, 0] - quad[0, 0], quad[2, 1] - quad[0, 1], quad[2, 2] - quad[0, 2]
    bx, by, bz = quad[3, 0] - quad[1, 0], quad[3, 1] - quad[1, 1], quad[3, 2] - quad[1, 2]
    x, y, z = ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
    scale = 1 / np.sqrt(x * x + y * y + z * z + 1e-30)
    return x * scale, y * scale, z * scale


@inlined
def _clip(quad: Floats, eye: Eye, seen: Floats, polygon: np.recarray) -> bool:
    """Fill in the polygon's outline. False if none of it is on the screen."""
    for i in range(4):
        for axis in range(3):
            seen[i, axis] = _dot((quad[i, 0], quad[i, 1], quad[i, 2]), eye.pixels[axis])
    count, nearest = 0, 0.0
    for i in range(4):
        j = (i + 1) % 4
        depth, next_depth = seen[i, 2], seen[j, 2]
        if depth >= NEAR_M and count < 5:
            polygon.x[count], polygon.y[count] = seen[i, 0] / depth, seen[i, 1] / depth
            count, nearest = count + 1, max(nearest, 1 / depth)
        if (depth >= NEAR_M) != (next_depth >= NEAR_M) and count < 5:
            cut = (NEAR_M - depth) / (next_depth - depth)
            polygon.x[count] = (seen[i, 0] + cut * (seen[j, 0] - seen[i, 0])) / NEAR_M
            polygon.y[count] = (seen[i, 1] + cut * (seen[j, 1] - seen[i, 1])) / NEAR_M
            count, nearest = count + 1, 1 / NEAR_M
    if count == 0:
        return False
    left, right, top, bottom = polygon.x[0], polygon.x[0], polygon.y[0], polygon.y[0]
    for i in range(1, count):
        left, right = min(left, polygon.x[i]), max(right, polygon.x[i])
        top, bottom = min(top, polygon.y[i]), max(bottom, polygon.y[i])
    polygon.corners, polygon.top, polygon.bottom, polygon.nearest = count, top, bottom, nearest
    return bool(right > -1 and left < eye.width and bottom > eye.top - 1 and top < eye.height)


@inlined
def _light(
    material: Floats,
    palette: Floats,
    normal: tuple[float, float, float],
    quad: Floats,
    weather: Weather,
) -> int:
    finish, paint = int(material[3]), int(material[4])
    x, y, z = quad[0, 0] + quad[2, 0], quad[0, 1] + quad[2, 1], quad[0, 2] + quad[2, 2]
    distance = np.sqrt(x * x + y * y + z * z) / 2
    clear = clearness(distance, weather.visibility_m)
    if finish == Finish.SHADE.value:
        return int(150 * clear) << 24
    sunlit, skylit = max(_dot(normal, weather.sun), 0.0), 0.88 + 0.12 * normal[2]
    glancing = 1 - abs(_dot(normal, quad[0])) / max(distance, abs(_dot(normal, quad[0])))
    mirror = 0.0
    if finish == Finish.GLOSS.value:
        mirror = 0.03 + 0.22 * glancing**3
    elif finish == Finish.GLASS.value:
        mirror = 0.06 + 0.35 * glancing**2
    packed = 0
    for channel in range(3):
        colour = material[channel] * (palette[paint - 1, channel] if paint else 1.0)
        if finish != Finish.LAMP.value:
            colour *= skylit * weather.skylight[channel] + sunlit * weather.sunlight[channel]
        colour += (1 - clear * (1 - mirror)) * (weather.haze[channel] - colour)
        packed |= int(255 * min(colour, 1.0) + 0.5) << (8 * channel)
    return packed
