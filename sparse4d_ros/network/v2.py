"""The parts in which v2 (Lin et al., arXiv 2305.14018) differs from v3. v1 has them too."""

import torch
from torch import Tensor, nn

from sparse4d_ros.network.anchors import LOG_SIZE, POSITION, VELOCITY, YAW
from sparse4d_ros.network.layers import Mlp, attend
from sparse4d_ros.network.memory import pick
from sparse4d_ros.network.spec import DecoderSpec

RUNNER_UP_IDS = 1 << 48  # times its class's number, this sets a second guess's ID apart


class SummedEmbedding(nn.Module):
    def __init__(self, spec: DecoderSpec) -> None:
        super().__init__()
        self.position, self.size, self.yaw, self.velocity, self.output = (
            Mlp(inputs, spec.width, depth=1, blocks=2) for inputs in (3, 3, 2, 3, spec.width)
        )

    def forward(self, anchors: Tensor) -> Tensor:
        return self.output(
            self.position(anchors[..., POSITION])
            + self.size(anchors[..., LOG_SIZE])
            + self.yaw(anchors[..., YAW])
            + self.velocity(anchors[..., VELOCITY])
        )


class CoupledAttention(nn.Module):
    """Called as Attention is, but it adds the embedding to the feature, and is only D wide."""

    def __init__(self, spec: DecoderSpec) -> None:
        super().__init__()
        self.query, self.key, self.value, self.output = (
            nn.Linear(spec.width, spec.width) for _ in range(4)
        )
        self.heads = spec.groups

    def forward(self, queries: Tensor, keys: Tensor, *_: Tensor | None) -> Tensor:
        features, embedding = queries.chunk(2, dim=-1)
        key_features, key_embedding = keys.chunk(2, dim=-1)
        query, key = self.query(features + embedding), self.key(key_features + key_embedding)
        value = self.value(key_features.contiguous())
        return features + self.output(attend(query, key, value, self.heads))


class NoQuality(nn.Module):
    """Full centerness and yawness: a score is the class probability, and headings are believed."""

    SURE_LOGIT = 20.0

    def forward(self, x: Tensor) -> Tensor:
        return torch.full_like(x[..., :2], self.SURE_LOGIT)


def best_pairs(
    anchors: Tensor, logits: Tensor, quality: Tensor, ids: Tensor, count: int
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """A row for each of the likeliest pairs of instance and class. A box may come twice."""
    classes = logits.shape[-1]
    pairs = logits.flatten(1).topk(count).indices
    slots, labels = pairs // classes, pairs % classes
    anchors, logits, quality, ids = (pick(rows, slots) for rows in (anchors, logits, quality, ids))
    ids = ids + (labels != logits.argmax(-1)) * (labels + 1) * RUNNER_UP_IDS
    others = labels[..., None] != torch.arange(classes, device=labels.device)
    return anchors, logits.masked_fill(others, -torch.inf), quality, ids
