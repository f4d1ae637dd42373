"""The Step of v1, v2, timm backbones and future frames. On CUDA it is plain torch, not a graph."""

from collections.abc import Sequence

import torch
from torch import Tensor

from sparse4d_ros.network.aggregation import Cameras, Neighbour
from sparse4d_ros.network.anchors import EgoMotion, chain, reverse
from sparse4d_ros.network.backbones import ConvUnit
from sparse4d_ros.network.model import Sparse4D
from sparse4d_ros.network.spec import ModelSpec
from sparse4d_ros.network.timm_backbone import TimmBackbone
from sparse4d_ros.runtimes.folding import FoldedUnit, replace_parts
from sparse4d_ros.runtimes.step import Step


def has_int8(spec: ModelSpec) -> bool:
    """Only backbones made of ConvUnits alone can pass bytes from one to the next."""
    return spec.backbone.kind in ("resnet", "compact")


def is_variant(spec: ModelSpec) -> bool:
    return spec.decoder.version != 3 or spec.decoder.future_frames > 0 or not has_int8(spec)


def variant_step(network: Sparse4D, dtype: torch.dtype) -> "VariantStep":
    """Whatever of the encoder no fast path has taken over is brought to `dtype`."""
    backbone = next((part for part in network.modules() if isinstance(part, TimmBackbone)), None)
    if backbone is not None and dtype != torch.float32:
        backbone.autocast_to = dtype
    replace_parts(network.encoder, ConvUnit, lambda unit: FoldedUnit(unit, dtype))
    return VariantStep(network)


class VariantStep(Step):
    """It takes its arguments from any device."""

    def forward(
        self, images: Tensor, projections: Tensor, working: Tensor, *rest: Tensor
    ) -> tuple[Tensor, ...]:
        return self.decode(self.encode(images, projections, working), *rest)

    def encode(self, *inputs: Tensor) -> Cameras:
        """Features that can be kept: the CPU path would overwrite its own."""
        cameras = self.network.encode(*self._on_device(inputs))
        return cameras._replace(levels=[level.clone() for level in cameras.levels])

    def decode(
        self, cameras: Cameras, *arguments: Tensor, neighbours: Sequence[Neighbour] = ()
    ) -> tuple[Tensor, ...]:
        pose, gap_s, first_id, *memory = self._on_device(arguments)
        past_frames = self.network.spec.decoder.past_frames
        if not past_frames:
            later = [
                Neighbour(one, EgoMotion(*self._on_device(motion))) for one, motion in neighbours
            ]
            return super().decode(cameras, pose, gap_s, first_id, *memory, neighbours=later)
        # v1's memory is a queue of frames, oldest first.
        back = reverse(EgoMotion(pose, gap_s))
        past = [Neighbour(one, chain(back, motion)) for one, motion in _unpack(memory, cameras)]
        boxes, ids, *_ = super().decode(cameras, pose, gap_s, first_id, neighbours=past)
        return boxes, ids, *_pack([*past, Neighbour.present(cameras)][-past_frames:])

    def _on_device(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        return [tensor.to(self.network.decoder.anchors.device) for tensor in tensors]


def _pack(frames: Sequence[Neighbour]) -> list[Tensor]:
    return [
        tensor
        for cameras, motion in frames
        for tensor in (*motion, cameras.projections, cameras.working, *cameras.levels)
    ]


def _unpack(tensors: Sequence[Tensor], like: Cameras) -> list[Neighbour]:
    each = 4 + len(like.levels)
    rows = (tensors[start : start + each] for start in range(0, len(tensors), each))
    return [
        Neighbour(Cameras(levels, projections, working, like.size), EgoMotion(pose, gap_s))
        for pose, gap_s, projections, working, *levels in rows
    ]
