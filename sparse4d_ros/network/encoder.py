"""From images to a feature pyramid."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sparse4d_ros.network.backbones import BACKBONES, ConvUnit
from sparse4d_ros.network.spec import ModelSpec

RGB_MEAN = (123.675, 116.28, 103.53)
RGB_STD = (58.395, 57.12, 57.375)


class Encoder(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        width = spec.decoder.width
        self.backbone = BACKBONES[spec.backbone.kind](spec)
        # v1's pyramid trades the finest level for one more at the coarse end.
        shift = 1 if spec.decoder.version == 1 else 0
        self.laterals = nn.ModuleList(
            ConvUnit(channels, width, 1, relu=False, norm=False)
            for channels in self.backbone.channels[shift:]
        )
        self.outputs = nn.ModuleList(
            ConvUnit(width, width, 3, stride, relu=False, norm=False)
            for stride in [1] * len(self.laterals) + [2] * shift
        )
        mean, std = self.backbone.normalisation or (RGB_MEAN, RGB_STD)
        for name, rgb in (("mean", mean), ("std", std)):
            # A whole row of it, so that normalising vectorises over channels-last images.
            row = torch.tensor(rgb).repeat(1, spec.input.width, 1).permute(2, 0, 1)
            self.register_buffer(name, row, persistent=False)

    def forward(self, images: Tensor) -> list[Tensor]:
        """(images, 3, H, W), RGB from 0 to 255, to one (images, width, h, w) map per level."""
        maps = self.backbone((images - self.mean).div_(self.std))[-len(self.laterals) :]
        levels: list[Tensor] = []
        coarser = None
        for index in reversed(range(len(maps))):
            if coarser is not None:
                coarser = F.interpolate(coarser, size=maps[index].shape[-2:], mode="nearest")
            coarser = self.laterals[index](maps[index], coarser)
            levels.insert(0, self.outputs[index](coarser))
        return levels + [extra(levels[-1]) for extra in list(self.outputs)[len(maps) :]]


class DenseDepth(nn.Module):
    """Depth at each pixel of the finest levels. It only serves as a training signal."""

    LEVELS = 3
    REFERENCE_FOCAL_PX = 100.0

    def __init__(self, width: int) -> None:
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv2d(width, 1, 1) for _ in range(self.LEVELS))

    def forward(self, levels: list[Tensor], focal_px: Tensor) -> list[Tensor]:
        """`focal_px` is (images,). Returns metres, one (images, h, w) map per level."""
        scale = focal_px.view(-1, 1, 1) / self.REFERENCE_FOCAL_PX
        return [
            conv(level.float())[:, 0].exp() * scale
            for conv, level in zip(self.convs, levels, strict=False)
        ]
