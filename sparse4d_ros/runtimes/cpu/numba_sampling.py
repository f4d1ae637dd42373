"""The Sampler for CPUs. It visits only the keypoints that a camera sees, about one in five."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from sparse4d_ros.network.aggregation import MIN_DEPTH_M, Cameras


def sample(
    cameras: Cameras, points: Tensor, point_weights: Tensor, camera_weights: Tensor
) -> Tensor:
    total = torch.zeros(*points.shape[:2], cameras.levels[0].shape[1])
    levels = [np.split(_pixels(level), len(points)) for level in cameras.levels]
    tensors = cameras.projections, points, point_weights, camera_weights, total
    for entry, own_levels in enumerate(zip(*levels, strict=True)):
        arrays = (tensor[entry].detach().contiguous().numpy() for tensor in tensors)
        _gather(own_levels, cameras.size, *arrays)
    return total


def follow_torch_threads() -> None:
    """numba shares torch's OpenMP, and sets it to every core when it starts."""
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.get_num_threads()))
    torch.set_num_threads(threads)


def _pixels(level: Tensor) -> np.ndarray:
    """(C, h, w, D), as bits: NumPy has no bfloat16, but that is a float32's upper half."""
    bits = {torch.bfloat16: torch.uint16, torch.float32: torch.uint32}[level.dtype]
    return level.detach().permute(0, 2, 3, 1).contiguous().view(bits).numpy()


# Not fastmath as a whole: a NaN must fail the bounds checks, never pass them.
@numba.njit(parallel=True, cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")
def _gather(
    levels: Any,
    size: tuple[int, int],
    projections: Any,
    points: Any,
    point_weights: Any,
    camera_weights: Any,
    total: Any,
) -> None:
    groups = point_weights.shape[-1]
    for instance in numba.prange(len(points)):
        pixel = np.empty(total.shape[1], np.float32)
        sums, parts = total[instance].reshape(groups, -1), pixel.reshape(groups, -1)
        for camera in range(len(projections)):
            for point in range(points.shape[1]):
                u, v, _ = project_point(projections[camera], points[instance, point], size)
                if not (0 < u < 1 and 0 < v < 1):
                    continue
                for level in range(len(levels)):
                    _interpolate(levels[level][camera], u, v, pixel)
                    for group in range(groups):
                        weight = point_weights[instance, level, point, group]
                        weight *= camera_weights[camera, level, point, group]
                        for channel in range(parts.shape[1]):
                            sums[group, channel] += weight * parts[group, channel]


@numba.njit(cache=True, inline="always", error_model="numpy")
def project_point(p: Any, point: Any, size: tuple[int, int]) -> tuple[float, float, float]:
    """Its place, between 0 and 1 in the image, and its depth."""
    x, y, z = point[0], point[1], point[2]
    depth = max(p[2, 0] * x + p[2, 1] * y + p[2, 2] * z + p[2, 3], MIN_DEPTH_M)
    u = (p[0, 0] * x + p[0, 1] * y + p[0, 2] * z + p[0, 3]) / (depth * size[0])
    v = (p[1, 0] * x + p[1, 1] * y + p[1, 2] * z + p[1, 3]) / (depth * size[1])
    return u, v, depth


@numba.njit(cache=True, inline="always")
def corners(image: Any, u: float, v: float) -> Any:
    """The four pixels around a place: row, column, share, and the share's slopes in u and v."""
    rows, columns, _ = image.shape
    x, y = u * columns - 0.5, v * rows - 0.5
    left, top = int(np.floor(x)), int(np.floor(y))
    east, south = x - left, y - top
    west, north = 1 - east, 1 - south
    return (
        (top, left, np.float32(west * north), -north * columns, -west * rows),
        (top, left + 1, np.float32(east * north), north * columns, -east * rows),
        (top + 1, left, np.float32(west * south), -south * columns, west * rows),
        (top + 1, left + 1, np.float32(east * south), south * columns, east * rows),
    )


@numba.njit(cache=True, fastmath={"contract"})
def _interpolate(image: Any, u: float, v: float, pixel: Any) -> None:
    """Bilinear, with zeros outside the image."""
    rows, columns, channels = image.shape
    pixel[:] = 0
    for row, column, share, _, _ in corners(image, u, v):
        if 0 <= row < rows and 0 <= column < columns:
            for channel in range(channels):
                bits = np.uint32(image[row, column, channel] << (32 - 8 * image.itemsize))
                pixel[channel] += share * np.uint32(bits).view(np.float32)
