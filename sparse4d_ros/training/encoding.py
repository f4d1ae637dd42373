"""The features of a batch, and of the later frames that some models look ahead to."""

from itertools import accumulate

import torch

from sparse4d_ros.network.aggregation import Cameras, Neighbour
from sparse4d_ros.network.anchors import chain
from sparse4d_ros.network.model import Sparse4D
from sparse4d_ros.runtimes.hardware import has_bfloat16
from sparse4d_ros.training.batches import Batch


def encode(network: Sparse4D, batch: Batch) -> Cameras:
    device = batch.images.device
    with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device)):
        cameras = network.encode(batch.images, batch.projections, batch.working)
    return cameras._replace(levels=[level.float() for level in cameras.levels])


@torch.no_grad()
def later_frames(network: Sparse4D, batch: Batch, present: Cameras) -> list[Neighbour]:
    """Fewer toward a clip's end, as at a scene's. The encoder learns from the present alone."""
    if network.spec.decoder.future_frames and not batch.later:
        # One blind frame changes nothing, but gives the optimizers the gradients they expect.
        return [Neighbour(present._replace(working=0 * present.working), batch.motion)]
    motions = accumulate((later.motion for later in batch.later), chain)
    return [
        Neighbour(encode(network, later), motion)
        for later, motion in zip(batch.later, motions, strict=True)
    ]
