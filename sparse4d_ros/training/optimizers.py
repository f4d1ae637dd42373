"""AdamW, optionally Muon for the matrices, and the learning rate over time."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from sparse4d_ros.network.model import Sparse4D
from sparse4d_ros.runtimes.hardware import has_bfloat16
from sparse4d_ros.training.recipe import Schedule

SMALLEST_MATRIX_SIDE = 16  # narrower ones read or write physical quantities, and suit AdamW


class Muon(Optimizer):
    """Momentum, orthogonalised (Jordan et al., 2024).

    torch's own takes no convolutions, and one matrix at a time; this takes all of a shape at once.
    """

    MOMENTUM = 0.95

    def __init__(self, groups: list[dict[str, Any]], weight_decay: float) -> None:
        super().__init__(groups, {"weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            weights = group["params"]
            gradients = torch.stack([weight.grad for weight in weights]).flatten(2)
            momentum = self.state[weights[0]].setdefault("momentum", torch.zeros_like(gradients))
            momentum.lerp_(gradients, 1 - self.MOMENTUM)
            updates = _orthogonalise(gradients.lerp_(momentum, self.MOMENTUM))
            rate = group["lr"] * max(1, updates.shape[1] / updates.shape[2]) ** 0.5
            torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(weights, updates.view(-1, *weights[0].shape).unbind(), alpha=-rate)


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring every singular value near 1."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-7)
    x = x.bfloat16() if has_bfloat16(x.device) else x
    for _ in range(5):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return (x.mT if tall else x).float().contiguous()


def make_optimizers(network: Sparse4D, schedule: Schedule) -> list[Optimizer]:
    backbone = set(network.encoder.backbone.parameters())
    matrices = {
        module.weight
        for module in network.modules()
        if schedule.muon_rate
        and isinstance(module, nn.Linear | nn.Conv2d)
        and min(module.weight.flatten(1).shape) >= SMALLEST_MATRIX_SIDE
    }
    grouped = defaultdict(list)
    for weight in network.parameters():
        if weight.requires_grad:
            factor = schedule.backbone_rate_factor if weight in backbone else 1.0
            grouped[factor, weight.shape if weight in matrices else None].append(weight)

    def groups(rate: float, muon: bool) -> list[dict[str, Any]]:
        return [
            {"params": weights, "lr": rate * factor, "peak_lr": rate * factor}
            for (factor, shape), weights in grouped.items()
            if (shape is not None) == muon
        ]

    adam = AdamW(
        groups(schedule.learning_rate, False), weight_decay=schedule.weight_decay, fused=True
    )
    if not schedule.muon_rate:
        return [adam]
    return [adam, Muon(groups(schedule.muon_rate, True), schedule.weight_decay)]


def rate_factor(step: int, schedule: Schedule) -> float:
    warm = min(1.0, (1 + 2 * step / max(schedule.warm_up_steps, 1)) / 3)
    done = step / schedule.steps
    if schedule.decay == "linear":
        return warm * min(1.0, (1 - done) / 0.8)
    return warm * (0.001 + 0.999 * (1 + math.cos(math.pi * done)) / 2)
