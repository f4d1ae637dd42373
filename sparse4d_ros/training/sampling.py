"""The Sampler for training. Taking only the seen keypoints saves four fifths of time and memory."""

import torch
from torch import Tensor
from torch.nn import functional as F

from sparse4d_ros.network.aggregation import Cameras, is_inside, project


def sample_seen(
    cameras: Cameras,
    points: Tensor,
    point_weights: Tensor,
    camera_weights: Tensor,
    dropout: float = 0.0,
) -> Tensor:
    places = project(cameras, points).flatten(0, 1)
    _, count, keypoints, _ = places.shape
    seen = is_inside(places) & (torch.rand(places.shape[:3], device=places.device) >= dropout)
    image, slot, point = seen.nonzero(as_tuple=True)
    instance = image // camera_weights.shape[1] * count + slot

    def rows(table: Tensor, index: Tensor) -> Tensor:
        """Rows of (..., P, ...) tables; `index_select` has the quickest gradient."""
        return table.flatten(0, 1).index_select(0, index * keypoints + point)

    u, v = rows(places.flatten(0, 1), image * count + slot).unbind(-1)
    by_instance, by_image = (
        w.flatten(0, 1).transpose(1, 2) for w in (point_weights, camera_weights)
    )
    weights = rows(by_instance, instance) * rows(by_image, image) / (1 - dropout)  # (seen, L, G)

    total = points.new_zeros(())
    for level, weight in zip(cameras.levels, weights.unbind(1), strict=True):
        # All images as one tall one. Past its own edge row a sample fades, as it would alone.
        images, channels, height, width = level.shape
        tall = level.transpose(0, 1).reshape(1, channels, images * height, width)
        row = (v * height).clamp(0.5, height - 0.5)
        grid = torch.stack([u, (image + row / height) / images], dim=-1)
        values = F.grid_sample(tall, 2 * grid[None, None] - 1, align_corners=False)
        weight = weight.T.contiguous() * (1 - (v * height - row).abs())
        total = total + values.view(len(weight), channels // len(weight), -1) * weight[:, None]
    sums = points.new_zeros(channels, len(points) * count).index_add(
        1, instance, total.flatten(0, 1)
    )
    return sums.T.unflatten(0, (-1, count))
