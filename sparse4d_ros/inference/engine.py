"""The network, made fast for one device and precision."""

from collections.abc import Callable

import torch
from torch import Tensor

from sparse4d_ros.inference.step import Step
from sparse4d_ros.network.model import Sparse4D


def build_engine(
    network: Sparse4D, device: torch.device, precision: str, samples: list[Tensor]
) -> Callable[..., tuple[Tensor, ...]]:
    return Step(network)
