"""The decoder: instances look at the images, the memory and each other, layer by layer."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sparse4d_ros.network.aggregation import Aggregation, Cameras, Neighbour, Sampler, sample
from sparse4d_ros.network.anchors import ANCHOR_SIZE, advance
from sparse4d_ros.network.future import FutureFusion
from sparse4d_ros.network.layers import AnchorEmbedding, Attention, FeedForward, Mlp, Refinement
from sparse4d_ros.network.memory import Instances, Memory, join, merge
from sparse4d_ros.network.spec import DecoderSpec
from sparse4d_ros.network.v2 import CoupledAttention, NoQuality, SummedEmbedding


class Denoising(NamedTuple):
    """Training's extra instances. They follow the learned ones and must never inform them."""

    instances: Instances
    carried: Instances | None  # from the previous frame; they replace the first after layer one
    allowed: Tensor  # (B, 1, N + extra, N + extra): who may attend to whom


class DecoderLayer(nn.Module):
    """The first layer has no attention: its instances have seen nothing worth sharing yet."""

    def __init__(
        self,
        spec: DecoderSpec,
        classes: int,
        levels: int,
        attention: Sequence[nn.Module],
        dropout: float,
    ) -> None:
        super().__init__()
        if attention:
            self.temporal_attention, self.self_attention = attention
            self.attention_norm = nn.LayerNorm(spec.width)
        self.aggregation = Aggregation(spec, levels)
        self.feed_forward = FeedForward(spec.width, dropout)
        self.norm = nn.LayerNorm(spec.width)
        self.refinement = Refinement(spec.width)
        self.classifier = Mlp(spec.width, spec.width, depth=1, blocks=2, outputs=classes)
        self.quality: nn.Module = NoQuality()
        if spec.version == 3:
            self.quality = Mlp(spec.width, spec.width, depth=1, blocks=2, outputs=2)

    def attend(
        self, features: Tensor, embedding: Tensor, memory: Memory | None, allowed: Tensor | None
    ) -> Tensor:
        queries = torch.cat([features, embedding], dim=-1)
        if memory is None:
            features = self.temporal_attention(queries, queries, None, allowed)
        else:
            keys = torch.cat([memory.features, embedding[:, : memory.features.shape[1]]], dim=-1)
            features = self.temporal_attention(queries, keys, memory.features, None)
        queries = torch.cat([features, embedding], dim=-1)
        return self.attention_norm(self.self_attention(queries, queries, features, allowed))

    def look(
        self,
        features: Tensor,
        embedding: Tensor,
        anchors: Tensor,
        cameras: Cameras,
        sampler: Sampler,
        gap_s: Tensor,
    ) -> Instances:
        gathered = self.aggregation(features, embedding, anchors, cameras, sampler)
        features = self.norm(self.feed_forward(gathered))
        return Instances(features, self.refinement(features + embedding, anchors, gap_s))


class Prediction(NamedTuple):
    """The instances after one layer."""

    features: Tensor  # (B, N, D)
    anchors: Tensor  # (B, N, 11)
    logits: Tensor  # (B, N, classes)
    quality: Tensor  # (B, N, 2): logits of centerness and yawness


class Decoder(nn.Module):
    def __init__(self, spec: DecoderSpec, classes: int, levels: int, dropout: float) -> None:
        super().__init__()
        self.spec = spec
        self.features = nn.Parameter(torch.zeros(spec.instances, spec.width), requires_grad=False)
        self.anchors = nn.Parameter(torch.zeros(spec.instances, ANCHOR_SIZE))
        if spec.version == 3:
            self.embedding = AnchorEmbedding(spec)
            self.widen = nn.Linear(spec.width, 2 * spec.width, bias=False)
            self.narrow = nn.Linear(2 * spec.width, spec.width, bias=False)
        else:
            self.embedding = SummedEmbedding(spec)  # type: ignore[assignment]
        self.layers = nn.ModuleList(
            self.make_layer(index, classes, levels, dropout) for index in range(spec.layers)
        )
        self.future = nn.ModuleList(
            FutureFusion(spec.width) for _ in range(spec.layers - 1 if spec.future_frames else 0)
        )
        self.sampler: Sampler = sample

    def make_layer(self, index: int, classes: int, levels: int, dropout: float) -> nn.Module:
        spec = self.spec
        attention = [
            Attention(spec, self.widen, self.narrow, dropout)
            if spec.version == 3
            else CoupledAttention(spec)
            for _ in range(2 if index else 0)
        ]
        return DecoderLayer(spec, classes, levels, attention, dropout)

    def forward(
        self,
        cameras: Cameras,
        memory: Memory | None,
        gap_s: Tensor,
        denoising: Denoising | None = None,
        neighbours: Sequence[Neighbour] = (),
    ) -> list[Prediction]:
        """`memory` is already in this frame. Returns every layer when training, else the ends."""
        features = self.features.expand(len(gap_s), -1, -1)
        anchors = self.anchors.expand(len(gap_s), -1, -1)
        allowed = None
        if denoising is not None:
            features, anchors = join(Instances(features, anchors), denoising.instances)
            allowed = denoising.allowed

        predictions: list[Prediction] = []
        layer: DecoderLayer
        for index, layer in enumerate(self.layers):  # type: ignore[assignment]
            if index == 1:
                features, anchors = self._recall(predictions[0], memory, denoising)
            embedding = self.embedding(anchors).to(features.dtype)
            if index > 0:
                features = layer.attend(features, embedding, memory, allowed)
            seen = layer.look(features, embedding, anchors, cameras, self.sampler, gap_s)
            if index > 0 and neighbours:
                seen = self._look_ahead(
                    index, Instances(features, anchors), seen, neighbours, gap_s
                )
            features, anchors = seen
            if self.training or index in (0, len(self.layers) - 1):
                logits, quality = layer.classifier(features), layer.quality(features + embedding)
                predictions.append(Prediction(features, anchors, logits.float(), quality.float()))
        return predictions

    def _look_ahead(
        self,
        index: int,
        before: Instances,
        seen: Instances,
        later: Sequence[Neighbour],
        gap_s: Tensor,
    ) -> Instances:
        """Layer `index` made `seen` of `before`. Fuse in what it makes of them in later frames."""
        layer, correction = self.layers[index], seen.anchors - before.anchors
        assert isinstance(layer, DecoderLayer)
        for neighbour in later:
            moved = advance(before.anchors, neighbour.motion, exchange_sin_cos=False)
            features, anchors = layer.look(
                before.features,
                self.embedding(moved),
                moved,
                neighbour.cameras,
                self.sampler,
                gap_s,
            )
            sighting = Instances(features, anchors - moved)
            seen = self.future[index - 1](seen, correction, sighting, neighbour)
        return seen

    def _recall(
        self, first: Prediction, memory: Memory | None, denoising: Denoising | None
    ) -> Instances:
        learned = len(self.anchors)
        fresh = Instances(first.features[:, :learned], first.anchors[:, :learned])
        merged = merge(memory, fresh, first.logits[:, :learned], self.spec.instances)
        if denoising is None:
            return merged
        if denoising.carried is not None:
            merged = join(merged, denoising.carried)
        taken = merged.anchors.shape[1]
        return join(merged, Instances(first.features[:, taken:], first.anchors[:, taken:]))
