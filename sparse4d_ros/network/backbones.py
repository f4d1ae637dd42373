"""Image backbones. Each gives feature maps, finest first, and lists their channels and strides."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_eval

from sparse4d_ros.network import bilinear
from sparse4d_ros.network.spec import ModelSpec
from sparse4d_ros.network.timm_backbone import TimmBackbone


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


class DeformableUnit(nn.Module):
    """A 3x3 ConvUnit whose nine taps each move and fade as the image says (DCNv2)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.offsets = ConvUnit(channels, 3 * 9, 3, relu=False, norm=False)
        self.mix = ConvUnit(9 * channels, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        images, rows, columns, taps = (
            torch.arange(count, device=x.device) for count in (len(x), *x.shape[2:], 9)
        )
        offsets = self.offsets(x).float().permute(0, 2, 3, 1)  # (images, h, w, 27)
        down = rows.view(-1, 1, 1) + taps // 3 - 1 + offsets[..., 0:18:2]
        across = columns.view(-1, 1) + taps % 3 - 1 + offsets[..., 1:18:2]
        masks = offsets[..., 18:, None].sigmoid()
        values = bilinear.read(x, images.view(-1, 1, 1, 1), across, down, masks)
        return self.mix(values.flatten(3).permute(0, 3, 1, 2))


class Bottleneck(nn.Module):
    def __init__(
        self, inputs: int, inner: int, stride: int, caffe: bool = False, deformable: bool = False
    ) -> None:
        """Caffe's ResNets stride on the first convolution, and torchvision's on the second."""
        super().__init__()
        outputs = 4 * inner
        first, second = (stride, 1) if caffe else (1, stride)
        self.reduce = ConvUnit(inputs, inner, 1, first)
        self.spatial = DeformableUnit(inner) if deformable else ConvUnit(inner, inner, 3, second)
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

    normalisation = None  # ImageNet's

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
        return x + self.rows[None].to(x.dtype, copy=True, memory_format=torch.channels_last)


def resnet(spec: ModelSpec) -> Staged:
    stem = nn.Sequential(ConvUnit(3, 64, 7, stride=2), nn.MaxPool2d(3, stride=2, padding=1))
    stages: list[nn.Module] = []
    channels = [64]
    dcn = spec.backbone.kind == "resnet_dcn"
    for index, count in enumerate(spec.backbone.blocks):
        inner, style = 64 << index, (dcn, dcn and index >= 2)
        first = Bottleneck(channels[-1], inner, 2 if index else 1, *style)
        rest = (Bottleneck(4 * inner, inner, 1, *style) for _ in range(count - 1))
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


BACKBONES: dict[str, Callable[[ModelSpec], Staged | TimmBackbone]] = {
    "resnet": resnet,
    "resnet_dcn": resnet,
    "compact": compact,
    "timm": TimmBackbone,
}
