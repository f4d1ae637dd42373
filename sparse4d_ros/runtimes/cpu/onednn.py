"""oneDNN's fused kernels, which ship inside torch and which `torch.compile` would call too.

Calling them directly needs no compiler and no start-up time. On AMD processors they are also
twice as fast as the matrix products that torch uses by default.
"""

import platform
from functools import cache

import torch
from torch import Tensor, nn

from sparse4d_ros.network.backbones import ConvUnit
from sparse4d_ros.network.layers import attend
from sparse4d_ros.runtimes.folding import FoldedUnit

# Below these sizes, a call into oneDNN costs more than it saves.
SMALLEST_WEIGHT = 128 * 128
SMALLEST_ATTENTION = 400

_ops = torch.ops.mkldnn


@cache
@torch.inference_mode()
def is_available() -> bool:
    """These operators are private, so a release of torch may lack them or change their form."""
    if platform.machine() != "x86_64":
        return False
    x = torch.ones(1, 8, 4, 4).contiguous(memory_format=torch.channels_last)
    try:
        with torch.random.fork_rng([]):
            unit = OneDnnUnit(ConvUnit(8, 8, 3).eval(), torch.float32)
            unit.convolve(x, unit.convolve(x, None))
            OneDnnLinear(nn.Linear(4, 4), 4)(x[0, 0].contiguous())
        _ops._is_mkldnn_bf16_supported()
    except (AttributeError, RuntimeError, TypeError):
        return False
    return True


def refuses_bfloat16() -> bool:
    """It emulates bfloat16 with AVX-512, but not with AVX2 alone."""
    return is_available() and not _ops._is_mkldnn_bf16_supported()


class OneDnnUnit(FoldedUnit):
    packed_for: torch.Size | None = None

    def convolve(self, x: Tensor, shortcut: Tensor | None) -> Tensor:
        geometry = self.padding, self.stride, [1, 1], 1
        if self.packed_for != x.shape:  # the best layout of the weights depends on the input's size
            self.packed = _ops._reorder_convolution_weight(self.weight, *geometry, x.shape)
            self.packed_for = x.shape
        arguments = x, self.packed, self.bias, *geometry
        if shortcut is None:
            return _ops._convolution_pointwise(*arguments, "relu" if self.relu else "none", [], "")
        activation = "relu" if self.relu else None
        return _ops._convolution_pointwise_(shortcut, *arguments, "add", 1.0, activation, [], "")


class GroupedProduct(nn.Module):
    """Many matrix products as one grouped convolution, which is twice as fast as `bmm` on AMD."""

    def __init__(self, matrices: Tensor) -> None:
        """`matrices` is (groups, outputs, inputs)."""
        super().__init__()
        self.geometry = [0, 0], [1, 1], [1, 1], len(matrices)
        self.weight = matrices.flatten(0, 1)[..., None, None].contiguous()

    def forward(self, x: Tensor) -> Tensor:
        """(rows, columns, groups, inputs) to (rows, columns, groups, outputs)."""
        image = x.flatten(2)[None].permute(0, 3, 1, 2)
        if not self.weight.is_mkldnn:
            self.weight = _ops._reorder_convolution_weight(self.weight, *self.geometry, image.shape)
        mixed = _ops._convolution_pointwise(
            image, self.weight, None, *self.geometry, "none", [], ""
        )
        return mixed[0].permute(1, 2, 0).contiguous().view(*x.shape[:3], -1)


class OneDnnLinear(nn.Module):
    def __init__(self, linear: nn.Linear, rows: int) -> None:
        super().__init__()
        self.packed = _ops._reorder_linear_weight(linear.weight.detach(), rows)
        self.bias = linear.bias

    def forward(self, x: Tensor) -> Tensor:
        return _linear(x, self.packed, self.bias)


def pack_linear(linear: nn.Linear, rows: int) -> nn.Module:
    return OneDnnLinear(linear, rows) if linear.weight.numel() >= SMALLEST_WEIGHT else linear


def attend_by_head(query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    """`attend` for a batch of one. One head's scores at a time stay in the cache."""
    if query.shape[1] < SMALLEST_ATTENTION:
        return attend(query, key, value, heads)
    query = query * (query.shape[-1] // heads) ** -0.5
    mixed = [
        _linear(_linear(q, k.contiguous()).softmax(-1), v.T.contiguous())
        for q, k, v in zip(*(x[0].chunk(heads, dim=-1) for x in (query, key, value)), strict=True)
    ]
    return torch.cat(mixed, dim=-1)[None]


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return _ops._linear_pointwise(x, weight, bias, "none", [], "")
