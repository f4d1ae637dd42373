"""Temporal instance denoising: noisy copies of true boxes, which the decoder learns to repair."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from sparse4d_ros.network.anchors import ANCHOR_SIZE, BLANK_ANCHOR, POSITION, EgoMotion, advance
from sparse4d_ros.network.decoder import Denoising, Prediction
from sparse4d_ros.network.memory import Instances, pick
from sparse4d_ros.network.spec import DecoderSpec
from sparse4d_ros.training.matching import COST_WEIGHTS
from sparse4d_ros.training.recipe import Noise
from sparse4d_ros.training.targets import BACKGROUND, IGNORED, Targets


class Copies(NamedTuple):
    """Group after group, each of 2 x `Noise.boxes` slots."""

    anchors: Tensor  # (slots, 11)
    assigned: Tensor  # (slots,): a target's index, BACKGROUND or IGNORED


class Carried(NamedTuple):
    instances: Instances
    objects: Tensor  # (B, slots): a target's ID, BACKGROUND or IGNORED


def make_copies(targets: Targets, noise: Noise, rng: Generator) -> Copies:
    """A near and a far copy of each box. Whichever ends up nearest to a box stands for it."""
    truth = targets.anchors.nan_to_num().numpy()
    reach = np.array([*noise.position_m, *[noise.rest] * 7, 0])
    anchors = np.zeros((noise.groups, 2 * noise.boxes, ANCHOR_SIZE), np.float32)
    assigned = np.full(anchors.shape[:2], IGNORED)
    for group in range(noise.groups):
        chosen = rng.permutation(len(truth))[: noise.boxes]
        boxes = truth[chosen]
        near = rng.uniform(-1, 1, boxes.shape)
        far = rng.uniform(1, 2, boxes.shape) * rng.choice([-1, 1], boxes.shape)
        copies = np.concatenate([boxes + reach * near, boxes + reach * far])
        blank = rng.random(len(copies)) < noise.blank_share
        copies[blank, POSITION.stop :] = BLANK_ANCHOR[POSITION.stop :]
        slots, matches = linear_sum_assignment(np.abs(copies[:, None] - boxes) @ COST_WEIGHTS)
        anchors[group, : len(copies)] = copies
        assigned[group, : len(copies)] = BACKGROUND
        assigned[group, slots] = chosen[matches]
    return Copies(torch.from_numpy(anchors).flatten(0, 1), torch.from_numpy(assigned).flatten())


def prepare(
    copies: Copies,
    carried: Carried | None,
    targets: Targets,
    motion: EgoMotion,
    spec: DecoderSpec,
    noise: Noise,
) -> tuple[Denoising, Tensor]:
    """The decoder's extra input, and what its slots are assigned from the second layer on."""
    assigned, moved = copies.assigned, None
    if carried is not None:
        same = (carried.objects[..., None] == targets.ids[:, None]) & (targets.labels >= 0)[:, None]
        found, index = same.max(-1)
        kept = torch.where(found, index, carried.objects.clamp(max=BACKGROUND))
        assigned = torch.cat([kept, assigned[:, kept.shape[1] :]], dim=1)
        features, anchors = carried.instances
        moved = Instances(features, advance(anchors, motion, spec.exchange_sin_cos))
    blank = Instances(copies.anchors.new_zeros(*assigned.shape, spec.width), copies.anchors)
    return Denoising(blank, moved, _who_may_attend(assigned, spec.instances, noise)), assigned


def carry(last: Prediction, assigned: Tensor, targets: Targets, noise: Noise) -> Carried:
    """Groups chosen at random go on to the next frame, where they follow the same objects."""
    objects = torch.where(assigned >= 0, pick(targets.ids, assigned.clamp(min=0)), assigned)
    slots = torch.arange(assigned.shape[1]).view(noise.groups, -1)
    slots = slots[torch.randperm(noise.groups)[: noise.carried_groups]].flatten().to(objects.device)
    features, anchors = (rows.detach()[:, -assigned.shape[1] :][:, slots] for rows in last[:2])
    return Carried(Instances(features, anchors), objects[:, slots])


def _who_may_attend(assigned: Tensor, learned: int, noise: Noise) -> Tensor:
    """The learned instances form one group, and each set of copies another."""
    slots = torch.arange(-learned, assigned.shape[1], device=assigned.device)
    groups = (slots // (2 * noise.boxes)).clamp(min=-1)
    in_use = torch.nn.functional.pad(assigned != IGNORED, (learned, 0), value=True)
    return ((groups[:, None] == groups) & (in_use[:, None] | (slots[:, None] == slots)))[:, None]
