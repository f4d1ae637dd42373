"""3x3 convolutions with a quarter of the multiplications: F(4x4, 3x3) of Lavin and Gray (2016).

Each 6x6 tile of the input is transformed, mixed across channels by 36 matrix products, and
transformed back into 4x4 pixels. It needs float32: the transforms amplify rounding a hundredfold.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn

from sparse4d_ros.network.backbones import ConvUnit
from sparse4d_ros.runtimes.cpu.onednn import GroupedProduct

FEWEST_CHANNELS = 128  # with fewer, the transforms cost more than they save
BAND_TILES = 160  # transformed at a time, so that they stay in the cache
# The filters' transform, for the points 0, 1, -1, 2, -2 and infinity.
G = torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
TWO, FOUR, FIVE, EIGHT = map(np.float32, (2, 4, 5, 8))  # plain numbers would make sums float64

_OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "fastmath": {"contract"}}


def suits(unit: ConvUnit) -> bool:
    conv = unit.conv
    is_wide = min(conv.in_channels, conv.out_channels) >= FEWEST_CHANNELS
    return is_wide and conv.kernel_size == (3, 3) and conv.stride == (1, 1)


class WinogradUnit(nn.Module):
    def __init__(self, unit: ConvUnit) -> None:
        super().__init__()
        conv = unit.folded()
        assert conv.bias is not None
        filters = torch.einsum("ai,ocij,bj->aboc", G, conv.weight.detach(), G)
        self.mix = GroupedProduct(filters.flatten(0, 1))
        self.bias, self.relu = conv.bias.detach().numpy(), unit.relu

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        count, channels, height, width = x.shape
        rows, columns = -(-height // 4), -(-width // 4)
        out = torch.empty(count, 4 * rows, 4 * columns, len(self.bias))
        floor = np.float32(0 if self.relu and shortcut is None else -np.inf)
        band = max(round(BAND_TILES / columns), 1)
        for image, result in zip(x.permute(0, 2, 3, 1).contiguous(), out.numpy(), strict=True):
            for first in range(0, rows, band):
                tiles = torch.empty(min(band, rows - first), columns, 36, channels)
                _into_tiles(image.numpy(), first, tiles.numpy())
                _from_tiles(self.mix(tiles).numpy(), self.bias, floor, result[4 * first :])
        out = out[:, :height, :width].permute(0, 3, 1, 2)
        if shortcut is None:
            return out
        return out.add_(shortcut).relu_() if self.relu else out.add_(shortcut)


@numba.njit(parallel=True, **_OPTIONS)
def _into_tiles(image: Any, first_row: int, tiles: Any) -> None:
    """(H, W, C) to (rows, columns, 36, C): down the columns, then along each tile's rows."""
    height, width, channels = image.shape
    lines, outside = image.reshape(height, -1), np.zeros(width * channels, np.float32)
    for row in numba.prange(len(tiles)):
        top = 4 * (first_row + row) - 1
        s = [lines[y] if 0 <= y < height else outside for y in range(top, top + 6)]
        half = np.empty((6, 4 * tiles.shape[1] + 2, channels), np.float32)
        half[:, 0] = half[:, width + 1 :] = 0
        inner = half.reshape(6, -1)
        _spread(s, [inner[line, channels:] for line in range(6)])
        for column in range(tiles.shape[1]):
            for line in range(6):
                _spread(half[line, 4 * column :], tiles[row, column, 6 * line :])


@numba.njit(parallel=True, **_OPTIONS)
def _from_tiles(tiles: Any, bias: Any, floor: float, out: Any) -> None:
    no_bias, no_floor = np.zeros_like(bias), np.float32(-np.inf)
    for row in numba.prange(len(tiles)):
        half = np.empty((4, 6, len(bias)), np.float32)
        for column in range(tiles.shape[1]):
            tile = tiles[row, column]
            for x in range(6):
                down = tile[x], tile[6 + x], tile[12 + x], tile[18 + x], tile[24 + x], tile[30 + x]
                _collect(down, no_bias, no_floor, (half[0, x], half[1, x], half[2, x], half[3, x]))
            for y in range(4):
                _collect(half[y], bias, floor, out[4 * row + y, 4 * column :])


@numba.njit(**_OPTIONS)
def _spread(source: Any, target: Any) -> None:
    """Six vectors to six: the input's transform along one axis."""
    a, b, c, d, e, f = source[0], source[1], source[2], source[3], source[4], source[5]
    t0, t1, t2, t3, t4, t5 = target[0], target[1], target[2], target[3], target[4], target[5]
    for i in range(len(a)):
        p, q, r, s = e[i] - FOUR * c[i], d[i] - FOUR * b[i], e[i] - c[i], TWO * (d[i] - b[i])
        first, last = FOUR * a[i] - FIVE * c[i] + e[i], FOUR * b[i] - FIVE * d[i] + f[i]
        t0[i], t1[i], t2[i], t3[i], t4[i], t5[i] = first, p + q, p - q, r + s, r - s, last


@numba.njit(**_OPTIONS)
def _collect(source: Any, bias: Any, floor: float, target: Any) -> None:
    """Six vectors to four: the output's transform along one axis."""
    a, b, c, d, e, f = source[0], source[1], source[2], source[3], source[4], source[5]
    t0, t1, t2, t3 = target[0], target[1], target[2], target[3]
    for i in range(len(a)):
        p, q, r, s = b[i] + c[i] + bias[i], b[i] - c[i] + bias[i], d[i] + e[i], d[i] - e[i]
        first, last = a[i] + p + r, q + EIGHT * s + f[i]
        t0[i], t1[i] = max(first, floor), max(q + TWO * s, floor)
        t2[i], t3[i] = max(p + FOUR * r, floor), max(last, floor)
