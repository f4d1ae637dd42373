"""Inference's CPU Sampler, with a gradient. It takes a quarter off a small model's step."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from sparse4d_ros.network.aggregation import MIN_DEPTH_M, Cameras
from sparse4d_ros.runtimes.cpu import numba_sampling
from sparse4d_ros.runtimes.cpu.numba_sampling import corners, project_point


def sample_on_cpu(
    cameras: Cameras, points: Tensor, point_weights: Tensor, camera_weights: Tensor
) -> Tensor:
    return _Sample.apply(cameras, points, point_weights, camera_weights, *cameras.levels)


class _Sample(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, cameras: Cameras, *inputs: Tensor) -> Tensor:
        context.cameras = cameras.projections.contiguous(), cameras.size
        context.save_for_backward(*inputs)
        return numba_sampling.sample(cameras, *inputs[:3])

    @staticmethod
    def backward(context: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        (projections, size), saved = context.cameras, context.saved_tensors
        levels = [level.permute(0, 2, 3, 1) for level in saved[3:]]
        inputs = [tensor.detach().contiguous() for tensor in (*saved[:3], *levels)]
        gradients = [torch.zeros_like(tensor) for tensor in inputs]
        _backward(
            upstream[0].contiguous().numpy(),
            projections.numpy(),
            size,
            *_as_arrays(inputs),
            *_as_arrays(gradients),
        )
        return None, *gradients[:3], *(level.permute(0, 3, 1, 2) for level in gradients[3:])


def _as_arrays(tensors: list[Tensor]) -> tuple[Any, ...]:
    arrays = [tensor.numpy() for tensor in tensors]
    return *arrays[:3], tuple(arrays[3:])


@numba.njit(cache=True, fastmath={"contract", "reassoc"}, error_model="numpy")
def _backward(
    upstream: Any,
    projections: Any,
    size: tuple[int, int],
    points: Any,
    point_weights: Any,
    camera_weights: Any,
    levels: Any,
    d_points: Any,
    d_point_weights: Any,
    d_camera_weights: Any,
    d_levels: Any,
) -> None:
    """Each `d_x` receives the gradient of `x`."""
    cameras, groups = projections.shape[1], point_weights.shape[-1]
    span = upstream.shape[2] // groups
    for entry, instance, camera, point in np.ndindex((*points.shape[:2], cameras, points.shape[2])):
        p, image = projections[entry, camera], entry * cameras + camera
        u, v, depth = project_point(p, points[entry, instance, point], size)
        if not (0 < u < 1 and 0 < v < 1):
            continue
        d_sum, d_u, d_v = upstream[entry, instance], 0.0, 0.0
        for level in range(len(levels)):
            values, d_values = levels[level][image], d_levels[level][image]
            for row, column, share, by_u, by_v in corners(values, u, v):
                if not (0 <= row < values.shape[0] and 0 <= column < values.shape[1]):
                    continue
                pixel, d_pixel = values[row, column], d_values[row, column]
                for group in range(groups):
                    own = point_weights[entry, instance, level, point, group]
                    cameras_part = camera_weights[entry, camera, level, point, group]
                    weight, dot = own * cameras_part, np.float32(0)
                    for channel in range(np.uint32(group * span), np.uint32((group + 1) * span)):
                        dot += d_sum[channel] * pixel[channel]
                        d_pixel[channel] += share * weight * d_sum[channel]
                    d_point_weights[entry, instance, level, point, group] += (
                        share * cameras_part * dot
                    )
                    d_camera_weights[entry, camera, level, point, group] += share * own * dot
                    d_u += by_u * weight * dot
                    d_v += by_v * weight * dot
        d_depth = -(d_u * u + d_v * v) if depth > MIN_DEPTH_M else 0.0
        for axis in range(3):
            across = d_u * p[0, axis] / size[0] + d_v * p[1, axis] / size[1]
            d_points[entry, instance, point, axis] += (across + d_depth * p[2, axis]) / depth
