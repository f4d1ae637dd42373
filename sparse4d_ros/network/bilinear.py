"""Bilinear reads at scattered places. Unlike `grid_sample`, it reads whole pixels at once."""

import torch
from torch import Tensor
from torch.nn import functional as F


def read(maps: Tensor, which: Tensor, x: Tensor, y: Tensor, scale: Tensor | float = 1.0) -> Tensor:
    """(..., D) values of (M, D, h, w) maps, zero outside. Whole numbers are pixel centres."""
    _, channels, height, width = maps.shape
    which, x, y = which[..., None], x[..., None], y[..., None]
    corners = torch.arange(4, device=maps.device)
    columns, rows = x.floor() + corners % 2, y.floor() + corners // 2
    inside = (columns >= 0) & (columns < width) & (rows >= 0) & (rows < height)
    shares = torch.where(inside, (1 - (x - columns).abs()) * (1 - (y - rows).abs()) * scale, 0)
    pixels = which * height * width + torch.where(inside, rows * width + columns, 0).long()
    values = F.embedding_bag(
        pixels.reshape(-1, 4),
        maps.permute(0, 2, 3, 1).reshape(-1, channels).contiguous(),
        per_sample_weights=shares.reshape(-1, 4).to(maps.dtype),
        mode="sum",
    )
    return values.view(*pixels.shape[:-1], channels)
