"""An anchor is a box as the network sees it: 11 numbers in the model frame.

x, y, z | log length, log width, log height | sin, cos of yaw (not normalised) | vx, vy, vz
"""

from typing import NamedTuple

import torch
from torch import Tensor

POSITION, LOG_SIZE, YAW, VELOCITY = slice(0, 3), slice(3, 6), slice(6, 8), slice(8, 11)
SIN, COS = 6, 7
ANCHOR_SIZE = 11
BLANK_ANCHOR = (0, 0, 0, 1, 1, 1, 1, 0, 0, 0, 0)  # how a learned anchor starts, but for its place

TRAINING_GAP_S = 0.5  # the usual time between the frames that the weights were trained on
SHORTEST_GAP_S = 0.35  # under this, a gap is too unlike those to be treated as one of them


class EgoMotion(NamedTuple):
    """What happened between a remembered frame and this one."""

    current_from_previous: Tensor  # (B, 4, 4), between the two model frames
    gap_s: Tensor  # (B,)


NO_MOTION = EgoMotion(torch.eye(4)[None], torch.tensor([TRAINING_GAP_S]))  # when there is no memory


def chain(first: EgoMotion, second: EgoMotion) -> EgoMotion:
    pose = rotate(second.current_from_previous[:, None], first.current_from_previous.mT).mT
    return EgoMotion(pose, first.gap_s + second.gap_s)


def reverse(motion: EgoMotion) -> EgoMotion:
    pose = motion.current_from_previous.clone()
    pose[:, :3, :3] = motion.current_from_previous[:, :3, :3].mT
    pose[:, :3, 3] = -rotate(pose[:, :3, :3], pose[:, :3, 3])
    return EgoMotion(pose, -motion.gap_s)


def rotate(matrix: Tensor, vectors: Tensor) -> Tensor:
    """(..., D, D) x (..., D), elementwise so that no reduced-precision matrix unit gets it."""
    return (matrix * vectors.unsqueeze(-2)).sum(-1)


def advance(anchors: Tensor, motion: EgoMotion, exchange_sin_cos: bool) -> Tensor:
    """Move (B, N, 11) anchors along their velocity, then into the current model frame."""
    pose = motion.current_from_previous[:, None]
    rotation, translation = pose[..., :3, :3], pose[..., :3, 3]
    velocity = anchors[..., VELOCITY]
    position = anchors[..., POSITION] + velocity * motion.gap_s.view(-1, 1, 1)
    cos_sin = rotate(rotation[..., :2, :2], anchors[..., YAW].flip(-1))
    moved = [
        rotate(rotation, position) + translation,
        anchors[..., LOG_SIZE],
        cos_sin if exchange_sin_cos else cos_sin.flip(-1),
        rotate(rotation, velocity),
    ]
    return torch.cat(moved, dim=-1)


def place(anchors: Tensor, offsets: Tensor) -> Tensor:
    """Turn (B, N, P, 3) offsets, in units of each box's size, into points in the model frame."""
    anchors = anchors[:, :, None]
    x, y, z = (offsets * anchors[..., LOG_SIZE].exp()).unbind(-1)
    sin, cos = anchors[..., SIN], anchors[..., COS]
    return torch.stack([cos * x - sin * y, sin * x + cos * y, z], dim=-1) + anchors[..., POSITION]
