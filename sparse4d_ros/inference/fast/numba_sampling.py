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
    """For a batch of one."""
    levels = tuple(_pixels(level) for level in cameras.levels)
    projections, places, by_point, by_camera = (
        tensor[0].contiguous().numpy()
        for tensor in (cameras.projections, points, point_weights, camera_weights)
    )
    total = torch.zeros(1, points.shape[1], cameras.levels[0].shape[1])
    _gather(levels, projections, cameras.size, places, by_point, by_camera, total[0].numpy())
    return total


def follow_torch_threads() -> None:
    """numba shares torch's OpenMP, and sets it to every core when it starts."""
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.get_num_threads()))
    torch.set_num_threads(threads)


def _pixels(level: Tensor) -> np.ndarray:
    """(C, h, w, D), as bits: NumPy has no bfloat16, but that is a float32's upper half."""
    bits = {torch.bfloat16: torch.uint16, torch.float32: torch.uint32}[level.dtype]
    return level.permute(0, 2, 3, 1).contiguous().view(bits).numpy()


# Not fastmath as a whole: a NaN must fail the bounds checks, never pass them.
@numba.njit(parallel=True, cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")
def _gather(
    levels: Any,
    projections: Any,
    size: tuple[int, int],
    points: Any,
    point_weights: Any,
    camera_weights: Any,
    total: Any,
) -> None:
    (width, height), groups = size, point_weights.shape[-1]
    for instance in numba.prange(len(points)):
        pixel = np.empty(total.shape[1], np.float32)
        sums, parts = total[instance].reshape(groups, -1), pixel.reshape(groups, -1)
        for camera in range(len(projections)):
            p = projections[camera]
            for point in range(points.shape[1]):
                x, y, z = points[instance, point]
                depth = max(p[2, 0] * x + p[2, 1] * y + p[2, 2] * z + p[2, 3], MIN_DEPTH_M)
                u = (p[0, 0] * x + p[0, 1] * y + p[0, 2] * z + p[0, 3]) / (depth * width)
                v = (p[1, 0] * x + p[1, 1] * y + p[1, 2] * z + p[1, 3]) / (depth * height)
                if not (0 < u < 1 and 0 < v < 1):
                    continue
                for level in range(len(levels)):
                    _interpolate(levels[level][camera], u, v, pixel)
                    for group in range(groups):
                        weight = point_weights[instance, level, point, group]
                        weight *= camera_weights[camera, level, point, group]
                        for channel in range(parts.shape[1]):
                            sums[group, channel] += weight * parts[group, channel]


@numba.njit(cache=True, fastmath={"contract"})
def _interpolate(image: Any, u: float, v: float, pixel: Any) -> None:
    """Bilinear, with zeros outside the image."""
    rows, columns, channels = image.shape
    x, y = u * columns - 0.5, v * rows - 0.5
    left, top = int(np.floor(x)), int(np.floor(y))
    pixel[:] = 0
    for row in range(max(top, 0), min(top + 2, rows)):
        for column in range(max(left, 0), min(left + 2, columns)):
            share = np.float32((1 - abs(x - column)) * (1 - abs(y - row)))
            for channel in range(channels):
                bits = np.uint32(image[row, column, channel] << (32 - 8 * image.itemsize))
                pixel[channel] += share * np.uint32(bits).view(np.float32)
