"""The CPU path. Only the encoder takes a lower precision; the decoder stays exact."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from sparse4d_ros.network.backbones import ConvUnit
from sparse4d_ros.network.layers import Attention
from sparse4d_ros.network.model import Sparse4D
from sparse4d_ros.runtimes.cpu import int8, numba_sampling, onednn, winograd
from sparse4d_ros.runtimes.folding import FoldedAttention, FoldedUnit, replace_parts

LARGE_IMAGE_PX = 100_000


class OneImageAtATime(nn.Module):
    """An encoder whose activations stay in the cache, and off freshly mapped pages."""

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder
        self.levels: list[Tensor] = []
        self.blank: list[Tensor] = []

    def forward(self, images: Tensor) -> list[Tensor]:
        """The result is overwritten by the next call."""
        for index, image in enumerate(images):
            if image.any():
                maps = self.encoder(image[None])
            else:  # a blind view, such as five of six on a vehicle with one camera
                maps = self.blank = self.blank or self.encoder(image[None])
            if not self.levels or len(self.levels[0]) != len(images):
                self.levels = [torch.cat([level] * len(images)) for level in maps]
            for level, one in zip(self.levels, maps, strict=True):
                level[index] = one[0]
        return self.levels


def _fastest(unit: ConvUnit, dtype: torch.dtype) -> nn.Module:
    if not onednn.is_available():
        return FoldedUnit(unit, dtype)
    if dtype == torch.float32 and winograd.suits(unit):
        return winograd.WinogradUnit(unit)
    return onednn.OneDnnUnit(unit, dtype)


def tune_for_cpu(
    network: Sparse4D, dtype: torch.dtype, int8_images: Iterable[Tensor] | None
) -> None:
    if int8_images is not None:
        int8.quantize(network.encoder, int8_images, dtype)
    replace_parts(network.encoder, ConvUnit, lambda unit: _fastest(unit, dtype))
    if network.spec.input.height * network.spec.input.width > LARGE_IMAGE_PX:
        network.encoder = OneImageAtATime(network.encoder)  # type: ignore[assignment]

    decoder = network.decoder
    numba_sampling.follow_torch_threads()
    decoder.sampler = numba_sampling.sample
    if onednn.is_available():
        replace_parts(decoder, Attention, lambda part: FoldedAttention(part, onednn.attend_by_head))
        replace_parts(
            decoder, nn.Linear, lambda part: onednn.pack_linear(part, len(decoder.anchors))
        )
    else:
        replace_parts(decoder, Attention, FoldedAttention)
