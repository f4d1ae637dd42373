"""The network in torch, made fast for one device and precision."""

import logging
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from sparse4d_ros.errors import InputError
from sparse4d_ros.network.model import Sparse4D
from sparse4d_ros.runtimes.eager import has_int8, is_variant, variant_step
from sparse4d_ros.runtimes.hardware import choose_precision, has_bfloat16
from sparse4d_ros.runtimes.protocol import StepInputs, StepOutputs
from sparse4d_ros.runtimes.step import Step
from sparse4d_ros.views.inputs import Views

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
INT8_FRAMES = 4
BEST_BOXES, NEAR_M = 20, 0.5  # by which int8 is judged

log = logging.getLogger(__name__)


class TorchRuntime:
    step: Callable[..., Sequence[Tensor]]  # called as a Step is
    encoder: Callable[[Tensor], Sequence[Tensor]]  # that part of it alone, to be timed

    def __init__(
        self,
        network: Sparse4D,
        device: torch.device,
        precision: str,
        int8_images: Tensor | None = None,
    ) -> None:
        self.precision = precision
        network.requires_grad_(False).to(device)
        if device.type == "cuda" and not is_variant(network.spec):
            from sparse4d_ros.runtimes.cuda.graphs import Replayed, tune_for_cuda

            tune_for_cuda(network, DTYPES[precision])
            self.step = Replayed(Step(network), device)
            self.encoder = Replayed(network.encoder, device)
            return
        floats = DTYPES.get(precision, torch.bfloat16 if has_bfloat16(device) else torch.float32)
        if device.type == "cpu":
            from sparse4d_ros.runtimes.cpu.tuning import tune_for_cpu

            tune_for_cpu(network, floats, int8_images)
        self.step = variant_step(network, floats) if is_variant(network.spec) else Step(network)
        self.encoder = network.encoder

    def run(self, inputs: StepInputs) -> StepOutputs:
        return StepOutputs.of(*self.step(*inputs.tensors))


def build(
    network: Sparse4D, device: torch.device, precision: str, samples: Iterable[Views]
) -> TorchRuntime:
    precision = choose_precision(precision, device)
    if precision != "int8":
        return TorchRuntime(network, device, precision)
    if not has_int8(network.spec):
        name = network.spec.name
        raise InputError(f"the backbone of model {name} has no int8 form: use precision auto")
    samples = [sample for sample in islice(samples, INT8_FRAMES) if sample.working.any()]
    if not samples:
        raise InputError("precision int8 needs a recording from these cameras to calibrate on")
    return _calibrated(network, device, samples)


@torch.inference_mode()
def _calibrated(network: Sparse4D, device: torch.device, samples: list[Views]) -> TorchRuntime:
    """It also tells the user how well int8 agrees with float32 on their own frames."""
    # The last frame is held out to judge by, unless it is the only one.
    images = torch.cat([sample.images[sample.working > 0] for sample in samples[:-1] or samples])
    runtimes = (
        TorchRuntime(deepcopy(network), device, "fp32"),
        TorchRuntime(network, device, "int8", images.permute(0, 3, 1, 2)),
    )
    held_out, classes = StepInputs(samples[-1]), network.spec.classes
    exact, rough = (runtime.run(held_out).detections(classes) for runtime in runtimes)
    exact = exact[:BEST_BOXES]
    distances = np.linalg.norm(exact.centers[:, None] - rough.centers, axis=-1)
    nearest, score_changes = distances.min(1), exact.scores - rough.scores[distances.argmin(1)]
    log.info(
        f"int8 was calibrated on {len(images)} images. "
        f"Of float32's {len(exact)} best boxes, it finds {(nearest < NEAR_M).sum()} within "
        f"{NEAR_M} m; the median box moves by {100 * np.median(nearest):.1f} cm and its score "
        f"by {np.median(np.abs(score_changes)):.3f}."
    )
    return runtimes[1]
