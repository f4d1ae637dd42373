"""Triton kernels for the decoder. They use no atomics, so results repeat, and run on Ampere."""

# Triton compiles these functions from their source, where only `tl.constexpr` is an annotation.
# mypy: disable-error-code="no-untyped-def"

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from sparse4d_ros.network.aggregation import MIN_DEPTH_M, Cameras
from sparse4d_ros.network.anchors import ANCHOR_SIZE, LOG_SIZE, POSITION, VELOCITY, YAW
from sparse4d_ros.network.layers import AnchorEmbedding


def sample(
    cameras: Cameras, points: Tensor, point_weights: Tensor, camera_weights: Tensor
) -> Tensor:
    """The Sampler for a batch of one: projection, sampling and the weighted sum in one kernel."""
    _, count, _, keypoints, groups = point_weights.shape
    channels = cameras.levels[0].shape[1]
    levels = tuple(level.permute(0, 2, 3, 1).contiguous() for level in cameras.levels)
    total = levels[0].new_empty(1, count, channels, dtype=torch.float32)
    _gather[(count,)](
        levels,
        tuple(level.shape[1] for level in levels),
        tuple(level.shape[2] for level in levels),
        cameras.projections.contiguous(),
        points.contiguous(),
        point_weights.contiguous(),
        camera_weights.contiguous(),
        total,
        len(levels[0]),
        *cameras.size,
        MIN_DEPTH_M,
        LEVELS=len(levels),
        POINTS=keypoints,
        GROUPS=groups,
        CHANNELS=channels,
        POINT_BLOCK=triton.next_power_of_2(keypoints),
        GROUP_BLOCK=triton.next_power_of_2(groups),
        LANE_BLOCK=triton.next_power_of_2(channels // groups),
    )
    return total


@triton.jit
def _gather(
    levels,
    level_rows,
    level_columns,
    projections,
    points,
    point_weights,
    camera_weights,
    total,
    cameras,
    width,
    height,
    min_depth,
    LEVELS: tl.constexpr,
    POINTS: tl.constexpr,
    GROUPS: tl.constexpr,
    CHANNELS: tl.constexpr,
    POINT_BLOCK: tl.constexpr,
    GROUP_BLOCK: tl.constexpr,
    LANE_BLOCK: tl.constexpr,
):
    """One program sums one instance. Its blocks are (keypoint, group, channel in the group)."""
    instance = tl.program_id(0)
    point = tl.arange(0, POINT_BLOCK)[:, None, None]
    group = tl.arange(0, GROUP_BLOCK)[None, :, None]
    lane = tl.arange(0, LANE_BLOCK)[None, None, :]
    channel = group * (CHANNELS // GROUPS) + lane
    is_channel = (group < GROUPS) & (lane < CHANNELS // GROUPS)
    xyz = points + (instance * POINTS + point) * 3
    x = tl.load(xyz, point < POINTS, 0.0)
    y = tl.load(xyz + 1, point < POINTS, 0.0)
    z = tl.load(xyz + 2, point < POINTS, 0.0)

    sums = tl.zeros((POINT_BLOCK, GROUP_BLOCK, LANE_BLOCK), tl.float32)
    for camera in range(cameras):
        matrix = projections + camera * 12
        depth = tl.maximum(_row_times(matrix + 8, x, y, z), min_depth)
        u = _row_times(matrix, x, y, z) / (depth * width)
        v = _row_times(matrix + 4, x, y, z) / (depth * height)
        seen = (point < POINTS) & (u > 0) & (u < 1) & (v > 0) & (v < 1)
        if tl.max(seen.to(tl.int32)) > 0:
            u, v = tl.where(seen, u, 0.0), tl.where(seen, v, 0.0)
            for level in tl.static_range(LEVELS):
                rows, columns = level_rows[level], level_columns[level]
                slot = (level * POINTS + point) * GROUPS + group
                stride, used = LEVELS * POINTS * GROUPS, seen & (group < GROUPS)
                weight = tl.load(point_weights + instance * stride + slot, used, 0.0)
                weight *= tl.load(camera_weights + camera * stride + slot, used, 0.0)
                across, down = u * columns - 0.5, v * rows - 0.5
                for corner in tl.static_range(4):
                    column = tl.floor(across).to(tl.int32) + corner % 2
                    row = tl.floor(down).to(tl.int32) + corner // 2
                    share = (1 - tl.abs(across - column)) * (1 - tl.abs(down - row))
                    inside = seen & (column >= 0) & (column < columns) & (row >= 0) & (row < rows)
                    pixel = levels[level] + ((camera * rows + row) * columns + column) * CHANNELS
                    value = tl.load(pixel + channel, inside & is_channel, 0.0)
                    sums += weight * share * value.to(tl.float32)
    tl.store(total + instance * CHANNELS + channel, tl.sum(sums, 0, keep_dims=True), is_channel)


@triton.jit
def _row_times(row, x, y, z):
    return tl.load(row) * x + tl.load(row + 1) * y + tl.load(row + 2) * z + tl.load(row + 3)


class FusedEmbedding(nn.Module):
    """AnchorEmbedding in one kernel in place of fifty, with its four MLPs padded to one width."""

    WIDEST = 128  # of one MLP; wider weights would not fit Ampere's shared memory
    ROWS = 16

    @torch.no_grad()
    def __init__(self, embedding: AnchorEmbedding) -> None:
        super().__init__()
        mlps: list[Any] = [embedding.position, embedding.size, embedding.yaw, embedding.velocity]
        widths = [mlp[0].out_features for mlp in mlps]
        self.block = max(triton.next_power_of_2(max(widths)), 16)
        self.depth = len(embedding.position) // 3
        self.width = sum(widths)
        zeros = embedding.position_scale.new_zeros
        self.bounds = torch.tensor([0, *widths], device=zeros(()).device).cumsum(0).int()
        self.first = zeros(len(mlps), 16, self.block)  # float32: it reads metres
        self.later = zeros(len(mlps), self.depth, self.block, self.block, dtype=torch.float16)
        self.vectors = zeros(len(mlps), self.depth, 3, self.block)
        columns = POSITION, LOG_SIZE, YAW, VELOCITY
        for part, (mlp, width) in enumerate(zip(mlps, widths, strict=True)):
            for step in range(self.depth):
                linear, norm = mlp[3 * step], mlp[3 * step + 2]
                vectors = torch.stack([linear.bias, norm.weight, norm.bias])
                self.vectors[part, step, :, :width] = vectors
                target = self.later[part, step, :width] if step else self.first[part, columns[part]]
                target[:, :width] = linear.weight.T
        self.first[0, POSITION] /= embedding.position_scale[:, None]

    def forward(self, anchors: Tensor) -> Tensor:
        count = anchors.shape[1]
        embedded = anchors.new_empty(1, count, self.width, dtype=torch.float16)
        _embed[(triton.cdiv(count, self.ROWS), len(self.first))](
            anchors.contiguous(),
            self.first,
            self.later,
            self.vectors,
            self.bounds,
            embedded,
            count,
            INPUTS=ANCHOR_SIZE,
            WIDTH=self.width,
            DEPTH=self.depth,
            ROWS=self.ROWS,
            BLOCK=self.block,
        )
        return embedded


@triton.jit
def _embed(
    anchors,
    first,
    later,
    vectors,
    bounds,
    embedded,
    count,
    INPUTS: tl.constexpr,
    WIDTH: tl.constexpr,
    DEPTH: tl.constexpr,
    ROWS: tl.constexpr,
    BLOCK: tl.constexpr,
):
    part = tl.program_id(1)
    start = tl.load(bounds + part)
    width = tl.load(bounds + part + 1) - start
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    number, unit = tl.arange(0, 16), tl.arange(0, BLOCK)
    column = unit[None, :]
    is_number = (row < count) & (number[None, :] < INPUTS)
    anchor = tl.load(anchors + row * INPUTS + number[None, :], is_number, 0.0)
    weight = tl.load(first + (part * 16 + number[:, None]) * BLOCK + column)
    x = tl.dot(anchor, weight, input_precision="ieee")
    for step in tl.static_range(DEPTH):
        layer = part * DEPTH + step
        if step > 0:
            matrix = tl.load(later + (layer * BLOCK + unit[:, None]) * BLOCK + column)
            x = tl.dot(x.to(tl.float16), matrix)
        vector = vectors + layer * 3 * BLOCK + column
        x = tl.maximum(x + tl.load(vector), 0.0)
        x = tl.where(column < width, x - tl.sum(x, 1, keep_dims=True) / width, 0.0)
        x *= tl.rsqrt(tl.sum(x * x, 1, keep_dims=True) / width + 1e-5)
        x = x * tl.load(vector + BLOCK) + tl.load(vector + 2 * BLOCK)
    is_output = (row < count) & (column < width)
    tl.store(embedded + row * WIDTH + start + column, x.to(tl.float16), is_output)
