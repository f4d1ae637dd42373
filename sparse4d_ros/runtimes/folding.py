"""Exact algebra that saves work on every device."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sparse4d_ros.network.backbones import ConvUnit
from sparse4d_ros.network.layers import Attention, attend

Part = TypeVar("Part", bound=nn.Module)


def replace_parts(root: nn.Module, kind: type[Part], make: Callable[[Part], nn.Module]) -> None:
    for name, child in list(root.named_children()):
        if isinstance(child, kind):
            setattr(root, name, make(child))
        else:
            replace_parts(child, kind, make)


class FoldedUnit(nn.Module):
    """A ConvUnit with its norm folded into the weights, channels last, in a chosen precision."""

    def __init__(self, unit: ConvUnit, dtype: torch.dtype) -> None:
        super().__init__()
        conv = unit.folded()
        assert conv.bias is not None
        self.weight = conv.weight.detach().to(dtype, memory_format=torch.channels_last)
        self.bias = conv.bias.detach().to(dtype)
        self.stride, self.padding = list(conv.stride), [int(side) for side in conv.padding]
        self.relu = unit.relu

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        return self.convolve(x.to(self.bias.dtype, memory_format=torch.channels_last), shortcut)

    def convolve(self, x: Tensor, shortcut: Tensor | None) -> Tensor:
        x = F.conv2d(x, self.weight, self.bias, self.stride, self.padding)
        if shortcut is not None:
            x += shortcut
        return x.relu_() if self.relu else x


class FoldedAttention(nn.Module):
    """Attention with the decoder's two shared projections multiplied into its own."""

    def __init__(self, attention: Attention, mix: Callable[..., Tensor] = attend) -> None:
        super().__init__()
        widen, narrow = attention.shared
        self.query, self.key, self.value_of_keys = attention.query, attention.key, attention.value
        self.value_of_features = _chain(widen, attention.value)
        self.output = _chain(attention.output, narrow)
        self.shortcut = narrow
        self.heads = attention.heads
        self.mix = mix

    def forward(self, queries: Tensor, keys: Tensor, features: Tensor | None, _: None) -> Tensor:
        values = self.value_of_keys(keys) if features is None else self.value_of_features(features)
        mixed = self.mix(self.query(queries), self.key(keys), values, self.heads)
        return self.output(mixed) + self.shortcut(queries)


@torch.no_grad()
def _chain(first: nn.Linear, second: nn.Linear) -> nn.Linear:
    chained = nn.Linear(first.in_features, second.out_features, device=first.weight.device)
    chained.weight.copy_(second.weight.double() @ first.weight.double())
    chained.bias.copy_(second(first(first.weight.new_zeros(first.in_features))))
    return chained
