"""v1 (Lin et al., arXiv 2211.10581) remembers no instances: it samples past frames again.

B is the batch, C the cameras, N the instances, L the levels, P the keypoints, G the groups.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from sparse4d_ros.network import bilinear
from sparse4d_ros.network.aggregation import Cameras, Keypoints, Neighbour, project
from sparse4d_ros.network.anchors import VELOCITY, YAW, advance, rotate
from sparse4d_ros.network.decoder import Decoder, Denoising, Prediction
from sparse4d_ros.network.layers import Mlp, Refinement
from sparse4d_ros.network.memory import Memory
from sparse4d_ros.network.spec import DecoderSpec
from sparse4d_ros.network.v2 import CoupledAttention, NoQuality

# The weights belong to nuScenes' six cameras, which look this far to the right of straight ahead.
SLOT_BEARINGS_DEG = (0, 55, -55, 180, -110, 110)
FADING_PER_S = 0.9**10


class ResidualFeedForward(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(width, hidden)
        self.output = nn.Linear(hidden, width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.output(self.hidden(x).relu_())


class DepthReweighting(nn.Module):
    """Scales each keypoint's feature by the probability that it gives to its box's distance."""

    NEAREST_M, STEP_M, BINS = 1.0, 5.0, 12

    def __init__(self, width: int) -> None:
        super().__init__()
        blocks = (ResidualFeedForward(width, width) for _ in range(2))
        self.mlp = nn.Sequential(*blocks, nn.Linear(width, self.BINS))

    def forward(self, features: Tensor, anchors: Tensor) -> Tensor:
        """`features` is (B, N, P, D)."""
        distances_m = anchors[:, :, None, :2].norm(dim=-1, keepdim=True)
        place = ((distances_m - self.NEAREST_M) / self.STEP_M).clamp(0, self.BINS - 1)
        shares = (1 - (place - torch.arange(self.BINS, device=place.device)).abs()).relu()
        shares = shares / shares.square().sum(-1, keepdim=True)
        return features * (shares * self.mlp(features).softmax(-1)).sum(-1, keepdim=True)


def slots_of(cameras: Cameras) -> Tensor:
    """(B, C): each camera takes the weights of the one that looked most nearly the same way."""
    right, ahead, _, _ = cameras.projections[:, :, 2].unbind(-1)
    bearings = right.new_tensor(SLOT_BEARINGS_DEG).deg2rad()
    return (right.atan2(ahead)[..., None] - bearings).cos().argmax(-1)


def sample_each(cameras: Cameras, points: Tensor, weights: Tensor) -> Tensor:
    """(B, N, P, 3) points and (B, N, slots, L, P, G) weights to a feature for each point."""
    grid, coarsest = project(cameras, points), cameras.levels[-1]
    # Unlike in v2 and v3, a point still counts up to half a cell outside the image.
    near = (grid - 0.5).abs().amax(-1) < 0.5 + 0.5 / min(coarsest.shape[-2:])
    entry, camera, instance, point = (near & (cameras.working > 0)[..., None, None]).nonzero().T
    u, v = grid[entry, camera, instance, point].T
    weights = weights[entry, instance, slots_of(cameras)[entry, camera], :, point]

    _, count, keypoints, _ = points.shape
    seen = points.new_zeros(len(u), weights.shape[-1], coarsest.shape[1] // weights.shape[-1])
    for level, level_weights in zip(cameras.levels, weights.unbind(1), strict=True):
        x, y = u * level.shape[3] - 0.5, v * level.shape[2] - 0.5
        values = bilinear.read(level, entry * grid.shape[1] + camera, x, y)
        seen += values.view_as(seen) * level_weights[..., None]
    total = points.new_zeros(*points.shape[:3], coarsest.shape[1])
    rows = (entry * count + instance) * keypoints + point
    total.flatten(0, 2).index_add_(0, rows, seen.flatten(1))
    return total


class Aggregation4D(Keypoints):
    """Hierarchical fusion: over cameras and levels, then frame by frame, then over keypoints."""

    def __init__(self, spec: DecoderSpec, levels: int) -> None:
        super().__init__(spec)
        self.shape = (len(SLOT_BEARINGS_DEG), levels, self.keypoints, spec.groups)
        self.weights = nn.Linear(spec.width, torch.Size(self.shape).numel())
        self.fusion = nn.Linear(2 * spec.width, spec.width)
        self.output = nn.Linear(spec.width, spec.width)

    def forward(
        self,
        features: Tensor,
        anchors: Tensor,
        frames: Sequence[Neighbour],
        embed: Callable[[Tensor], Tensor],
        reweigh: DepthReweighting,
    ) -> Tensor:
        """`frames` run from the oldest to the present."""
        points = self.place(features, anchors)
        fused = torch.zeros_like(features) if len(frames) == 1 else None
        for cameras, motion in frames:
            pose, gap_s = motion.current_from_previous[:, None, None], motion.gap_s.view(-1, 1, 1)
            moved = advance(anchors, motion, exchange_sin_cos=False)
            drifted = points + (anchors[..., VELOCITY] * gap_s)[:, :, None]
            logits = self.weights(features + embed(moved)).unflatten(-1, (-1, self.shape[-1]))
            seen = sample_each(
                cameras,
                rotate(pose[..., :3, :3], drifted) + pose[..., :3, 3],
                logits.softmax(2).unflatten(2, self.shape[:-1]),
            )
            # Fusion is affine, so it can take the keypoints' mean in place of each of them.
            seen = reweigh(seen, moved).mean(2)
            if fused is not None:
                seen = self.fusion(torch.cat([fused, seen * FADING_PER_S ** gap_s.abs()], dim=-1))
            fused = seen
        return features + self.output(self.keypoints * seen)


class V1Layer(nn.Module):
    def __init__(self, spec: DecoderSpec, classes: int, levels: int) -> None:
        super().__init__()
        self.self_attention = CoupledAttention(spec)
        self.aggregation = Aggregation4D(spec, levels)
        self.feed_forward = ResidualFeedForward(spec.width, 2 * spec.width)
        self.attention_norm, self.aggregation_norm, self.norm = (
            nn.LayerNorm(spec.width) for _ in range(3)
        )
        self.refinement = Refinement(spec.width)
        self.classifier = Mlp(spec.width, spec.width, depth=1, blocks=2, outputs=classes)
        self.quality = NoQuality()


class V1Decoder(Decoder):
    def __init__(self, spec: DecoderSpec, classes: int, levels: int, dropout: float) -> None:
        super().__init__(spec, classes, levels, dropout)
        self.depth_reweighting = DepthReweighting(spec.width)

    def make_layer(self, index: int, classes: int, levels: int, dropout: float) -> nn.Module:
        return V1Layer(self.spec, classes, levels)

    def forward(
        self,
        cameras: Cameras,
        memory: Memory | None,
        gap_s: Tensor,
        denoising: Denoising | None = None,
        neighbours: Sequence[Neighbour] = (),
    ) -> list[Prediction]:
        """`neighbours` are the past frames, oldest first. There is no memory and no denoising."""
        features = self.features.expand(len(gap_s), -1, -1)
        anchors = self.anchors.expand(len(gap_s), -1, -1)
        frames = [*neighbours, Neighbour.present(cameras)]
        predictions: list[Prediction] = []
        layer: V1Layer
        for index, layer in enumerate(self.layers):  # type: ignore[assignment]
            if index == 1 and self.spec.instances < len(self.anchors):
                features, anchors = self._recall(predictions[0], None, None)
            embedding = self.embedding(anchors)
            queries = torch.cat([features, embedding], dim=-1)
            features = layer.attention_norm(layer.self_attention(queries, queries))
            features = layer.aggregation(
                features, anchors, frames, self.embedding, self.depth_reweighting
            )
            features = layer.norm(layer.feed_forward(layer.aggregation_norm(features)))
            unturned = anchors.clone()
            unturned[..., YAW] = 0  # each layer states the heading anew
            anchors = layer.refinement(features + embedding, unturned, gap_s)
            scores = layer.classifier(features), layer.quality(features)
            predictions.append(Prediction(features, anchors, *scores))
        return predictions
