"""The decoder's small parts. B is the batch, N the instances, D the width."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sparse4d_ros.network.anchors import ANCHOR_SIZE, LOG_SIZE, POSITION, VELOCITY, YAW
from sparse4d_ros.network.spec import DecoderSpec


class Mlp(nn.Sequential):
    """`blocks` times [`depth` times (Linear, ReLU), LayerNorm], then a Linear to any `outputs`."""

    def __init__(self, inputs: int, width: int, depth: int, blocks: int, outputs: int = 0) -> None:
        layers: list[nn.Module] = []
        for _ in range(blocks):
            for _ in range(depth):
                layers += [nn.Linear(width if layers else inputs, width), nn.ReLU(inplace=True)]
            layers.append(nn.LayerNorm(width))
        if outputs:
            layers.append(nn.Linear(width, outputs))
        super().__init__(*layers)


class AnchorEmbedding(nn.Module):
    position_scale: Tensor

    def __init__(self, spec: DecoderSpec) -> None:
        super().__init__()
        self.position = Mlp(3, spec.width // 2, depth=1, blocks=4)
        self.size = Mlp(3, spec.width // 8, depth=1, blocks=4)
        self.yaw = Mlp(2, spec.width // 8, depth=1, blocks=4)
        self.velocity = Mlp(3, spec.width // 4, depth=1, blocks=4)
        scale = torch.tensor([spec.position_scale_m, spec.position_scale_m, 1.0])
        self.register_buffer("position_scale", scale, persistent=False)

    def forward(self, anchors: Tensor) -> Tensor:
        parts = [
            self.position(anchors[..., POSITION] / self.position_scale),
            self.size(anchors[..., LOG_SIZE]),
            self.yaw(anchors[..., YAW]),
            self.velocity(anchors[..., VELOCITY]),
        ]
        return torch.cat(parts, dim=-1)


def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    heads: int,
    allowed: Tensor | None = None,
    dropout: float = 0.0,
) -> Tensor:
    """Multi-head attention on (B, N, D) tensors that are already projected."""
    query, key, value = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in (query, key, value))
    mixed = F.scaled_dot_product_attention(query, key, value, allowed, dropout)
    return mixed.transpose(1, 2).flatten(2)


class Attention(nn.Module):
    """Decoupled attention: feature and anchor embedding stand side by side, 2D wide.

    `widen` (D to 2D) and `narrow` (2D to D) are shared by all layers, and belong to the decoder.
    """

    def __init__(self, spec: DecoderSpec, widen: nn.Linear, narrow: nn.Linear, dropout: float):
        super().__init__()
        wide = 2 * spec.width
        self.query, self.key, self.value, self.output = (nn.Linear(wide, wide) for _ in range(4))
        self.shared = (widen, narrow)  # in a tuple, so that they are not stored once per layer
        self.heads = spec.groups
        self.dropout = nn.Dropout(dropout)

    def forward(
        self, queries: Tensor, keys: Tensor, features: Tensor | None, allowed: Tensor | None
    ) -> Tensor:
        """The values are the keys' `features` (D wide) or, without those, the keys themselves."""
        widen, narrow = self.shared
        values = keys if features is None else widen(features)
        dropout = self.dropout.p if self.training else 0.0
        mixed = attend(
            self.query(queries), self.key(keys), self.value(values), self.heads, allowed, dropout
        )
        return narrow(queries + self.dropout(self.output(mixed)))


class FeedForward(nn.Module):
    """2D wide in, D wide out."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(2 * width)
        self.hidden = nn.Linear(2 * width, 4 * width)
        self.output = nn.Linear(4 * width, width)
        self.shortcut = nn.Linear(2 * width, width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(x)
        hidden = self.dropout(self.hidden(x).relu_())
        return self.shortcut(x) + self.dropout(self.output(hidden))


class Refinement(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.mlp = Mlp(width, width, depth=2, blocks=2, outputs=ANCHOR_SIZE)
        self.scale = nn.Parameter(torch.ones(ANCHOR_SIZE))

    def forward(self, x: Tensor, anchors: Tensor, gap_s: Tensor) -> Tensor:
        """The network corrects velocity as a distance: how far off the prediction ended up."""
        change = self.mlp(x) * self.scale
        velocity = change[..., VELOCITY] / gap_s.view(-1, 1, 1)
        return anchors + torch.cat([change[..., : VELOCITY.start], velocity], dim=-1)
