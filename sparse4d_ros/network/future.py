"""Offline mode: what an instance learns from looking for itself in a later frame.

Its keypoints are moved there by its velocity and the ego motion, as v1 moves them into earlier
frames, and the same decoder layer looks at them. If the layer then corrects the box differently
than in the present, the velocity was wrong by about that difference over the time between.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sparse4d_ros.network.aggregation import Neighbour
from sparse4d_ros.network.anchors import ANCHOR_SIZE, POSITION, VELOCITY, EgoMotion, advance
from sparse4d_ros.network.layers import Mlp
from sparse4d_ros.network.memory import Instances


class FutureFusion(nn.Module):
    """It starts as the identity, so that a model without it can be fine-tuned into one with it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.mlp = Mlp(2 * width + ANCHOR_SIZE + 1, width, depth=1, blocks=2)
        self.change = nn.Linear(width, width)
        self.trust = nn.Linear(width, ANCHOR_SIZE + 1)
        for weight in (*self.change.parameters(), *self.trust.parameters()):
            nn.init.zeros_(weight)

    def forward(
        self, now: Instances, correction: Tensor, sighting: Instances, neighbour: Neighbour
    ) -> Instances:
        """`correction` is how the layer changed the anchors in the present.

        `sighting` holds the layer's features in the later frame, and its correction there.
        """
        pose, gap_s = neighbour.motion
        # A transposed pose turns back and does not translate, as a difference needs.
        turn_back = EgoMotion(pose.mT, torch.zeros_like(gap_s))
        surprise = advance(sighting.anchors, turn_back, exchange_sin_cos=False) - correction
        gaps_s = gap_s.view(-1, 1, 1).expand_as(surprise[..., :1])
        hidden = self.mlp(torch.cat([now.features, sighting.features, surprise.tanh(), gaps_s], -1))
        present = neighbour.cameras.working.amax(1).view(-1, 1, 1)
        in_box, in_drift = (present * self.trust(hidden)).split(ANCHOR_SIZE, dim=-1)
        drift = F.pad(surprise[..., POSITION] / gaps_s, (VELOCITY.start, 0))
        return Instances(
            now.features + present * self.change(hidden),
            now.anchors + in_box * surprise + in_drift * drift,
        )
