"""Sparse4D (Lin et al., arXiv 2311.11722). Training, inference and export all run this one."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from sparse4d_ros.errors import InputError
from sparse4d_ros.network.aggregation import Cameras, Neighbour
from sparse4d_ros.network.anchors import SHORTEST_GAP_S, TRAINING_GAP_S, EgoMotion
from sparse4d_ros.network.decoder import Decoder, Denoising, Prediction
from sparse4d_ros.network.encoder import DenseDepth, Encoder
from sparse4d_ros.network.memory import Instances, Memory, age, remember
from sparse4d_ros.network.spec import ModelSpec
from sparse4d_ros.network.v1 import V1Decoder


class Sparse4D(nn.Module):
    def __init__(self, spec: ModelSpec, dropout: float = 0.0) -> None:
        super().__init__()
        self.spec = spec
        self.encoder = Encoder(spec)
        decoder = V1Decoder if spec.decoder.version == 1 else Decoder
        self.decoder = decoder(spec.decoder, len(spec.classes), len(self.encoder.outputs), dropout)
        if spec.decoder.version > 1:
            self.depth = DenseDepth(spec.decoder.width)

    def encode(self, images: Tensor, projections: Tensor, working: Tensor) -> Cameras:
        """`images` is (B, C, H, W, 3), RGB from 0 to 255. See Cameras for the rest."""
        levels = self.encoder(images.flatten(0, 1).permute(0, 3, 1, 2))
        return Cameras(levels, projections, working, (images.shape[3], images.shape[2]))

    def decode(
        self,
        cameras: Cameras,
        memory: Memory | None,
        motion: EgoMotion,
        first_id: Tensor,
        denoising: Denoising | None = None,
        neighbours: Sequence[Neighbour] = (),
    ) -> tuple[list[Prediction], Tensor, Memory]:
        """The layers' predictions, the last one's IDs (B, N), and the next memory.

        Instances that were not remembered are numbered from `first_id`, by their slot.
        """
        spec = self.spec.decoder
        slots = torch.arange(spec.instances, device=first_id.device)
        ids = (first_id + slots).expand(len(motion.gap_s), -1)
        if memory is not None:
            memory = age(memory, motion, spec.exchange_sin_cos)
            ids = torch.cat([memory.ids, ids[:, spec.remembered :]], dim=1)
        # Dividing by a short gap would blow up the velocity corrections.
        divisor_s = torch.where(motion.gap_s < SHORTEST_GAP_S, TRAINING_GAP_S, motion.gap_s)
        predictions = self.decoder(cameras, memory, divisor_s, denoising, neighbours)
        features, anchors, logits, _ = (rows[:, : spec.instances] for rows in predictions[-1])
        kept = remember(Instances(features, anchors), logits, ids, memory, spec.remembered)
        return predictions, ids, kept

    def shrink(self, instances: int, layers: int) -> None:
        """Keep fewer instances after the first layer, or fewer layers, to suit a small computer.

        0 keeps them all.
        """
        spec = self.spec.decoder
        instances, layers = instances or spec.instances, layers or spec.layers
        if not 10 <= instances <= spec.instances or not 2 <= layers <= spec.layers:
            raise InputError(
                f"model {self.spec.name} runs with 10 to {spec.instances} instances "
                f"and 2 to {spec.layers} layers, not {instances} and {layers}"
            )
        smaller = replace(
            spec,
            instances=instances,
            layers=layers,
            remembered=max(spec.remembered * instances // spec.instances, 1),
            outputs=min(spec.outputs, instances),
        )
        self.spec = replace(self.spec, decoder=smaller)
        self.decoder.spec = smaller
        self.decoder.layers = nn.ModuleList(list(self.decoder.layers)[:layers])
