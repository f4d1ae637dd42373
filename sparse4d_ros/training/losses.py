"""The losses. Predictions are stacked (layers, B, N, ...), and every layer counts in full."""

import torch
from torch import Tensor, distributed
from torch.nn import functional as F

from sparse4d_ros.network.anchors import POSITION, VELOCITY, YAW
from sparse4d_ros.training.recipe import Losses
from sparse4d_ros.training.targets import IGNORED, MAX_DEPTH_M, Targets

CLASS_WEIGHT, BOX_WEIGHT = 2.0, 0.25
FOCAL_ALPHA = 0.25
MOVING_M_S = 0.5
ROUND_CLASS, TWO_FACED_CLASS = "traffic_cone", "barrier"


def focal(logits: Tensor, truth: Tensor, alpha: float | None = FOCAL_ALPHA) -> Tensor:
    """Elementwise, with gamma 2. Without `alpha` it is the Gaussian focal loss of a yes or no."""
    entropy = F.binary_cross_entropy_with_logits(logits, truth, reduction="none")
    loss = entropy * (logits.sigmoid() - truth) ** 2
    return loss if alpha is None else loss * (alpha * truth + (1 - alpha) * (1 - truth))


def instance_losses(
    anchors: Tensor,
    logits: Tensor,
    quality: Tensor | None,
    assigned: Tensor,
    targets: Targets,
    classes: tuple[str, ...],
    settings: Losses,
) -> dict[str, Tensor]:
    """Class and box losses and, for instances that have a `quality`, centerness and yawness."""
    positive = assigned >= 0
    entries = torch.arange(assigned.shape[1], device=assigned.device)[:, None]
    index = entries, assigned.clamp(min=0)
    labels = torch.where(positive, targets.labels[index], -1)
    is_class = labels[..., None] == torch.arange(len(classes), device=labels.device)
    truth, weights = _box_targets(anchors, targets.anchors[index], is_class, classes, settings)
    per_positive = 1 / mean_over_processes(positive.sum((1, 2), keepdim=True).float()).clamp(min=1)

    def total(losses: Tensor, counted: Tensor) -> Tensor:
        return (losses * counted * per_positive).sum()

    classified = focal(logits, is_class.float()).sum(-1)
    if quality is not None:
        positive = positive & (logits.amax(-1).sigmoid() > settings.min_probability)
    losses = {
        "class": CLASS_WEIGHT * total(classified, assigned != IGNORED),
        "box": BOX_WEIGHT * total(((anchors - truth).abs() * weights).sum(-1), positive),
    }
    if quality is not None:
        centerness = (-(anchors - truth)[..., POSITION].detach().norm(dim=-1)).exp()
        entropy = F.binary_cross_entropy_with_logits(quality[..., 0], centerness, reduction="none")
        facing = focal(quality[..., 1], _same_way(anchors, truth).float(), alpha=None)
        losses |= {"centerness": total(entropy, positive), "yawness": total(facing, positive)}
    return losses


def depth_loss(predicted: list[Tensor], measured: list[Tensor], settings: Losses) -> Tensor:
    """The mean error in metres, over the cells that have a measurement and then over the levels."""
    errors = [
        ((guess.clamp(max=MAX_DEPTH_M) - truth).abs() * (truth > 0)).sum()
        / (truth > 0).sum().clamp(min=1)
        for guess, truth in zip(predicted, measured, strict=True)
    ]
    return settings.depth_weight * torch.stack(errors).mean()


def _box_targets(
    anchors: Tensor, truth: Tensor, is_class: Tensor, classes: tuple[str, ...], settings: Losses
) -> tuple[Tensor, Tensor]:
    yaw, velocity = [settings.yaw_weight] * 2, [settings.velocity_weight] * 2
    weights = truth.new_tensor([2, 2, 2, 1, 1, 1, *yaw, *velocity, settings.climb_weight])
    weights = weights * truth.isfinite()
    truth = truth.nan_to_num()
    moving = truth[..., VELOCITY].norm(dim=-1, keepdim=True) > MOVING_M_S
    weights[..., VELOCITY] *= torch.where(moving, settings.moving_factor, 1.0)
    if ROUND_CLASS in classes:
        weights[..., YAW] *= ~is_class[..., classes.index(ROUND_CLASS), None]
    if TWO_FACED_CLASS in classes:
        turned = is_class[..., classes.index(TWO_FACED_CLASS)] & ~_same_way(anchors, truth)
        truth[..., YAW] *= torch.where(turned, -1.0, 1.0)[..., None]
    return truth, weights


def _same_way(anchors: Tensor, truth: Tensor) -> Tensor:
    return (anchors[..., YAW] * truth[..., YAW]).sum(-1) > 0


def mean_over_processes(values: Tensor) -> Tensor:
    if distributed.is_initialized():
        distributed.all_reduce(values)
        return values / distributed.get_world_size()
    return values
