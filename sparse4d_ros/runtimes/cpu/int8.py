"""The encoder in 8-bit integers, with value ranges measured on the user's own images."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import torch
from llvmlite.binding import get_host_cpu_features
from torch import Tensor, nn

from sparse4d_ros.network.backbones import ConvUnit
from sparse4d_ros.network.encoder import Encoder
from sparse4d_ros.runtimes.cpu import onednn
from sparse4d_ros.runtimes.folding import replace_parts

_ops = torch.ops.onednn


def is_available() -> bool:
    return onednn.is_available() and hasattr(_ops, "qconv2d_pointwise")


class Scale(NamedTuple):
    """value = step x (byte - zero)"""

    step: float
    zero: int

    @staticmethod
    def spanning(extremes: list[Tensor]) -> "Scale":
        low, high = (float(extreme) for extreme in torch.stack(extremes).aminmax())
        low, high = min(low, 0.0), max(high, 1e-6)
        step = (high - low) / 255
        return Scale(step, round(-low / step))


class Int8Unit(nn.Module):
    """Bytes in and bytes out. It also takes floats, and gives them if `floats` names a type."""

    def __init__(
        self,
        unit: ConvUnit,
        scales: dict[str, Scale],
        shape: torch.Size,
        floats: torch.dtype | None,
    ) -> None:
        super().__init__()
        conv = unit.folded()
        assert conv.bias is not None
        # Without VNNI, products of two full bytes overflow on their way to the sum.
        largest = 127 if get_host_cpu_features().get("avx512vnni") else 63
        weight = conv.weight.detach()
        steps = weight.abs().amax((1, 2, 3)).clamp(min=1e-12) / largest
        integers = (weight / steps.view(-1, 1, 1, 1)).round().to(torch.int8)
        geometry = list(conv.stride), list(conv.padding), [1, 1], 1
        packed = _ops.qconv_prepack(integers, steps, *scales["input"], *geometry, shape)
        self.scales = scales
        self.weights = packed, steps, torch.zeros_like(steps, dtype=torch.int64)
        output = Scale(1.0, 0) if floats else scales["output"]
        self.rest = conv.bias.detach(), *geometry, *output, floats
        self.activation = "relu" if unit.relu else "none"

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        step, zero = self.scales["input"]
        if x.is_floating_point():
            x = (x.float() / step).add_(zero + 0.5).clamp_(0, 255).byte()
        arguments = x, step, zero, *self.weights
        if shortcut is None:
            return _ops.qconv2d_pointwise(*arguments, *self.rest, self.activation, [], "")
        addition = *self.scales["shortcut"], "sum", 1.0, self.activation
        return _ops.qconv2d_pointwise.binary(*arguments, shortcut, *self.rest, *addition, [], "")


@torch.no_grad()
def quantize(encoder: Encoder, images: Iterable[Tensor], floats: torch.dtype) -> None:
    """Replace all ConvUnits but the stem's, which is cheap and sees the finest differences."""
    extremes: dict[nn.Module, dict[str, list[Tensor]]] = defaultdict(lambda: defaultdict(list))
    shapes = {}

    def observe(unit: nn.Module, inputs: tuple[Tensor | None, ...], output: Tensor) -> None:
        for role, x in zip(("output", "input", "shortcut"), (output, *inputs), strict=False):
            if x is not None:
                extremes[unit][role].append(torch.stack([x.amin(), x.amax()]))
                if role == "input":
                    shapes[unit] = x.shape

    for unit in encoder.modules():
        if (
            isinstance(unit, ConvUnit)
            and unit not in encoder.get_submodule("backbone.stem").modules()
        ):
            unit.register_forward_hook(observe)
    for image in images:
        encoder(image[None])

    last = set(encoder.outputs)

    def convert(unit: ConvUnit) -> nn.Module:
        if unit not in extremes:
            return unit
        scales = {role: Scale.spanning(seen) for role, seen in extremes[unit].items()}
        return Int8Unit(unit, scales, shapes[unit], floats if unit in last else None)

    replace_parts(encoder, ConvUnit, convert)
