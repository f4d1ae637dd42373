"""Deformable aggregation: each instance gathers image features at keypoints of its box.

B is the batch, C the cameras, N the instances, L the levels, P the keypoints, G the groups.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sparse4d_ros.network.anchors import EgoMotion, place, rotate
from sparse4d_ros.network.layers import Mlp
from sparse4d_ros.network.spec import DecoderSpec

MIN_DEPTH_M = 1e-5
FIXED_KEYPOINTS = 7  # the centre, and one just inside each face


class Cameras(NamedTuple):
    levels: list[Tensor]  # (B * C, D, h, w) each
    projections: Tensor  # (B, C, 3, 4): from the model frame to input pixels
    working: Tensor  # (B, C): 1 for a camera that has an image, else 0
    size: tuple[int, int]  # width and height of the input


class Neighbour(NamedTuple):
    """An earlier or a later frame, for the models that sample those too."""

    cameras: Cameras
    motion: EgoMotion  # from the present to it

    @staticmethod
    def present(cameras: Cameras) -> "Neighbour":
        gap_s = torch.zeros_like(cameras.working[:, 0])
        pose = torch.eye(4, device=gap_s.device).expand(len(gap_s), -1, -1)
        return Neighbour(cameras, EgoMotion(pose, gap_s))


# (cameras, points (B, N, P, 3), point weights (B, N, L, P, G), camera weights (B, C, L, P, G))
# to the weighted sum (B, N, D). The fast paths bring their own.
Sampler: TypeAlias = Callable[[Cameras, Tensor, Tensor, Tensor], Tensor]


def project(cameras: Cameras, points: Tensor) -> Tensor:
    """(B, N, P, 3) points to (B, C, N, P, 2) places, which lie between 0 and 1 in an image."""
    projections = cameras.projections[:, :, None, None]
    u, v, depth = (rotate(projections[..., :3], points[:, None]) + projections[..., 3]).unbind(-1)
    width, height = cameras.size
    return torch.stack([u / width, v / height], dim=-1) / depth.clamp(min=MIN_DEPTH_M)[..., None]


def is_inside(places: Tensor) -> Tensor:
    return (places.amin(-1) > 0) & (places.amax(-1) < 1)


def sample(
    cameras: Cameras, points: Tensor, point_weights: Tensor, camera_weights: Tensor
) -> Tensor:
    """The plain Sampler. Its shapes are fixed, because it samples unseen points too, as zeros."""
    batch, count, _, keypoints, groups = point_weights.shape
    places = project(cameras, points)
    grid = torch.where(is_inside(places)[..., None], 2 * places - 1, -2.0).flatten(0, 1)

    total = points.new_zeros(())
    for index, level in enumerate(cameras.levels):
        values = F.grid_sample(level.float(), grid, align_corners=False)
        weights = point_weights[:, None, :, index].permute(0, 1, 4, 2, 3) * camera_weights[
            :, :, None, index
        ].permute(0, 1, 4, 2, 3)  # (B, C, G, N, P)
        values = values.view(batch, weights.shape[1], groups, -1, count, keypoints)
        total = total + (values * weights[:, :, :, None]).sum(dim=(1, 5))
    return total.flatten(1, 2).transpose(1, 2)


class Keypoints(nn.Module):
    fixed_offsets: Tensor

    def __init__(self, spec: DecoderSpec) -> None:
        super().__init__()
        self.keypoints = FIXED_KEYPOINTS + spec.learned_keypoints
        faces = torch.stack([torch.eye(3), -torch.eye(3)], dim=1).flatten(0, 1)
        offsets = F.pad(0.45 * faces, (0, 0, 1, 0))
        self.register_buffer("fixed_offsets", offsets, persistent=spec.version == 3)
        self.learned_offsets = nn.Linear(spec.width, 3 * spec.learned_keypoints)

    def place(self, features: Tensor, anchors: Tensor) -> Tensor:
        learned = self.learned_offsets(features).unflatten(-1, (-1, 3)).sigmoid() - 0.5
        fixed = self.fixed_offsets.expand(*learned.shape[:2], -1, -1)
        return place(anchors, torch.cat([fixed, learned], dim=2))


class Aggregation(Keypoints):
    def __init__(self, spec: DecoderSpec, levels: int) -> None:
        super().__init__(spec)
        self.shape = (levels, self.keypoints, spec.groups)
        self.camera_embedding = Mlp(12, spec.width, depth=1, blocks=2)
        self.weights = nn.Linear(spec.width, torch.Size(self.shape).numel())
        self.output = nn.Linear(spec.width, spec.width)

    def forward(
        self,
        features: Tensor,
        embedding: Tensor,
        anchors: Tensor,
        cameras: Cameras,
        sampler: Sampler,
    ) -> Tensor:
        points = self.place(features, anchors)
        gathered = sampler(cameras, points, *self.weigh(features + embedding, cameras))
        return torch.cat([self.output(gathered.to(features.dtype)), features], dim=-1)

    def weigh(self, instances: Tensor, cameras: Cameras) -> tuple[Tensor, Tensor]:
        """The softmax of weights(instance + camera) over C, L and P, as two small factors.

        The logit is a sum of an instance's part and a camera's, so its exponential is a product.
        A camera without an image keeps its share, which leaves the others' weights as trained.
        """
        embedding = self.camera_embedding(cameras.projections.flatten(2)).to(instances.dtype)
        log_shares = self.weights(embedding).log_softmax(1, torch.float32)  # (B, C, L * P * G)
        # Any one camera's logits, less its share, are those of all the cameras together.
        logits = self.weights(instances + embedding[:, :1]) - log_shares[:, :1]
        point_weights = logits.unflatten(-1, (-1, self.shape[2])).softmax(dim=2)
        camera_weights = log_shares.exp() * cameras.working[..., None]
        return point_weights.unflatten(2, self.shape[:2]), camera_weights.unflatten(2, self.shape)
