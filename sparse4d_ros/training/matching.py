"""Hungarian matching of instances to true boxes."""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from sparse4d_ros.training.losses import BOX_WEIGHT, CLASS_WEIGHT, focal
from sparse4d_ros.training.targets import BACKGROUND, Targets

COST_WEIGHTS = (2, 2, 2, 0.5, 0.5, 0.5, 0, 0, 0, 0, 0)


@torch.no_grad()
def matching_costs(anchors: Tensor, logits: Tensor, targets: Targets) -> Tensor:
    """(layers, B, N, T), from each layer's (layers, B, N, ...) predictions."""
    gains = focal(logits, torch.ones_like(logits)) - focal(logits, torch.zeros_like(logits))
    labels = targets.labels.clamp(min=0)[None, :, None].expand(*logits.shape[:3], -1)
    differences = anchors[..., None, :6] - targets.anchors[:, None, :, :6]
    distances = (differences.abs() * anchors.new_tensor(COST_WEIGHTS[:6])).sum(-1)
    return CLASS_WEIGHT * gains.gather(-1, labels) + BOX_WEIGHT * distances


def assign(costs: Tensor, targets: Targets) -> Tensor:
    """(layers, B, N): each instance's target, or BACKGROUND."""
    counts = (targets.labels >= 0).sum(1).tolist()
    table = costs.nan_to_num(1e8, 1e8, 1e8).transpose(2, 3).contiguous().cpu().numpy()
    assigned = np.full(costs.shape[:3], BACKGROUND)
    for layer, entry in np.ndindex(*costs.shape[:2]):
        boxes, instances = linear_sum_assignment(table[layer, entry, : counts[entry]])
        assigned[layer, entry, instances] = boxes
    return torch.from_numpy(assigned).to(costs.device)
