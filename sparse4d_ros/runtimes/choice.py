"""The network, made fast for one device and precision."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sparse4d_ros.errors import InputError
from sparse4d_ros.network.model import Sparse4D
from sparse4d_ros.runtimes.eager import is_variant, variant_step
from sparse4d_ros.runtimes.hardware import has_bfloat16
from sparse4d_ros.runtimes.step import Step

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


class Engine(NamedTuple):
    step: Callable[..., Sequence[Tensor]]  # called as a Step is
    encoder: Callable[[Tensor], Sequence[Tensor]]  # that part of it alone, to be timed


def build_engine(
    network: Sparse4D, device: torch.device, precision: str, calibration: Tensor | None = None
) -> Engine:
    """This uses up `network`. int8 needs `calibration` images, (count, H, W, 3)."""
    network.requires_grad_(False).to(device)
    if device.type == "cuda" and not is_variant(network.spec):
        from sparse4d_ros.runtimes.cuda.graphs import Replayed, tune_for_cuda

        tune_for_cuda(network, DTYPES[precision])
        return Engine(Replayed(Step(network), device), Replayed(network.encoder, device))
    if device.type == "cuda":
        return Engine(variant_step(network, DTYPES[precision]), network.encoder)

    from sparse4d_ros.runtimes.cpu.tuning import tune_for_cpu

    floats = DTYPES.get(precision, torch.bfloat16 if has_bfloat16(device) else torch.float32)
    tune_for_cpu(network, floats, None if calibration is None else calibration.permute(0, 3, 1, 2))
    step = variant_step(network, floats) if is_variant(network.spec) else Step(network)
    return Engine(step, network.encoder)


def shrink(network: Sparse4D, instances: int | None, layers: int | None) -> None:
    """Keep fewer instances after the first layer, or fewer layers, to suit a small computer."""
    spec = network.spec.decoder
    instances, layers = instances or spec.instances, layers or spec.layers
    if not 10 <= instances <= spec.instances or not 2 <= layers <= spec.layers:
        raise InputError(
            f"model {network.spec.name} runs with 10 to {spec.instances} instances "
            f"and 2 to {spec.layers} layers, not {instances} and {layers}"
        )
    smaller = replace(
        spec,
        instances=instances,
        layers=layers,
        remembered=max(spec.remembered * instances // spec.instances, 1),
        outputs=min(spec.outputs, instances),
    )
    network.spec = replace(network.spec, decoder=smaller)
    network.decoder.spec = smaller
    network.decoder.layers = nn.ModuleList(list(network.decoder.layers)[:layers])
