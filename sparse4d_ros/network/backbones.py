"""Image backbones. Each gives feature maps, finest first, and lists their channels and strides."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_eval

from sparse4d_ros.network.spec import ModelSpec


class ConvUnit(nn.Module):
    """Convolution, norm, shortcut and ReLU: what the fast paths fuse into one kernel."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int,
        stride: int = 1,
        relu: bool = True,
        norm: bool = True,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, size, stride, (size - 1) // 2, bias=not norm)
        self.norm = nn.BatchNorm2d(outputs) if norm else nn.Identity()
        self.relu = relu

    def forward(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        """A fused version may overwrite `shortcut`."""
        x = self.norm(self.conv(x))
        if shortcut is not None:
            x = x + shortcut
        return F.relu(x, inplace=True) if self.relu else x

    def folded(self) -> nn.Conv2d:
        if isinstance(self.norm, nn.BatchNorm2d):
            return fuse_conv_bn_eval(self.conv, self.norm)
        return self.conv


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, inner: int, stride: int) -> None:
        super().__init__()
        outputs = 4 * inner
        self.reduce = ConvUnit(inputs, inner, 1)
        self.spatial = ConvUnit(inner, inner, 3, stride)
        self.expand = ConvUnit(inner, outputs, 1)
        self.shortcut = (
            nn.Identity() if inputs == outputs else ConvUnit(inputs, outputs, 1, stride, relu=False)
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.expand(self.spatial(self.reduce(x)), self.shortcut(x))


class BasicBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = ConvUnit(channels, channels, 3)
        self.second = ConvUnit(channels, channels, 3)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x), x)


class Staged(nn.Module):
    """A stem, then stages that each give one feature map."""

    def __init__(
        self, stem: nn.Module, stages: list[nn.Module], channels: list[int], finest: int
    ) -> None:
        super().__init__()
        self.stem = stem
        self.stages = nn.ModuleList(stages)
        self.channels = channels
        self.strides = [finest << index for index in range(len(stages))]

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [self.stem(images)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


class RowEmbedding(nn.Module):
    """Tells each pixel its row, which on flat ground says how far away it is."""

    def __init__(self, channels: int, rows: int) -> None:
        super().__init__()
        self.rows = nn.Parameter(0.1 * torch.randn(channels, rows, 1))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.rows.to(x.dtype)


def resnet(spec: ModelSpec) -> Staged:
    stem = nn.Sequential(ConvUnit(3, 64, 7, stride=2), nn.MaxPool2d(3, stride=2, padding=1))
    stages: list[nn.Module] = []
    channels = [64]
    for index, count in enumerate(spec.backbone.blocks):
        inner = 64 << index
        first = Bottleneck(channels[-1], inner, stride=2 if index else 1)
        rest = (Bottleneck(4 * inner, inner, stride=1) for _ in range(count - 1))
        stages.append(nn.Sequential(first, *rest))
        channels.append(4 * inner)
    return Staged(stem, stages, channels[1:], finest=4)


def compact(spec: ModelSpec) -> Staged:
    """A backbone for small computers, with maps from stride 8 on."""
    first, *channels = spec.backbone.channels
    stem = nn.Sequential(
        ConvUnit(3, first, 5, stride=4), RowEmbedding(first, spec.input.height // 4)
    )
    stages: list[nn.Module] = [
        nn.Sequential(ConvUnit(inputs, outputs, 3, 2), *(BasicBlock(outputs) for _ in range(count)))
        for inputs, outputs, count in zip(
            spec.backbone.channels[:-1], channels, spec.backbone.blocks, strict=True
        )
    ]
    return Staged(stem, stages, channels, finest=8)


BACKBONES = {"resnet": resnet, "compact": compact}
