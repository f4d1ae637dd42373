"""The instance bank's rules, as pure functions: memory comes in, and the next one goes out."""

from typing import NamedTuple

import torch
from torch import Tensor

from sparse4d_ros.network.anchors import SHORTEST_GAP_S, TRAINING_GAP_S, EgoMotion, advance

CONFIDENCE_DECAY = 0.6  # per training gap


class Instances(NamedTuple):
    features: Tensor  # (B, N, D)
    anchors: Tensor  # (B, N, 11)


class Memory(NamedTuple):
    features: Tensor  # (B, M, D)
    anchors: Tensor  # (B, M, 11)
    confidences: Tensor  # (B, M)
    ids: Tensor  # (B, M)


def pick(rows: Tensor, slots: Tensor) -> Tensor:
    """Rows `slots` (B, K) of each batch entry of (B, N, ...)."""
    index = slots.view(*slots.shape, *[1] * (rows.dim() - 2))
    return rows.gather(1, index.expand(*slots.shape, *rows.shape[2:]))


def age(memory: Memory, motion: EgoMotion, exchange_sin_cos: bool) -> Memory:
    """The memory as it stands now: moved into the current frame, and less confident."""
    gap_s = motion.gap_s[:, None]
    decay = CONFIDENCE_DECAY ** torch.where(gap_s < SHORTEST_GAP_S, gap_s / TRAINING_GAP_S, 1.0)
    anchors = advance(memory.anchors, motion, exchange_sin_cos)
    return memory._replace(anchors=anchors, confidences=decay * memory.confidences)


def merge(memory: Memory | None, fresh: Instances, logits: Tensor, count: int) -> Instances:
    """The remembered instances take the first of `count` slots, the best fresh ones the rest."""
    vacant = count - (0 if memory is None else memory.ids.shape[1])
    if vacant == logits.shape[1]:
        return fresh
    best = logits.amax(-1).topk(vacant).indices
    chosen = Instances(pick(fresh.features, best), pick(fresh.anchors, best))
    return chosen if memory is None else join(Instances(memory.features, memory.anchors), chosen)


def join(first: Instances, second: Instances) -> Instances:
    return Instances(*(torch.cat(pair, dim=1) for pair in zip(first, second, strict=True)))


def remember(
    instances: Instances, logits: Tensor, ids: Tensor, previous: Memory | None, count: int
) -> Memory:
    """Keep the `count` most confident instances. Confidence rises at once and falls slowly."""
    confidences = logits.detach().amax(-1).sigmoid()
    if previous is not None:
        held = torch.maximum(confidences[:, :count], previous.confidences)
        confidences = torch.cat([held, confidences[:, count:]], dim=1)
    confidences, slots = confidences.topk(count)
    features, anchors = (pick(rows.detach(), slots) for rows in instances)
    return Memory(features, anchors, confidences, pick(ids, slots))
