"""The shipped models, cut down to a size that tests can afford."""

import json
from dataclasses import asdict, replace

import torch
from parity import seeded

from sparse4d_ros.checkpoints.model_files import load_spec
from sparse4d_ros.checkpoints.tensor_files import write_tensors
from sparse4d_ros.network.model import Sparse4D
from sparse4d_ros.network.spec import InputSpec

INPUT = InputSpec(height=64, width=128, focal_px=(60, 110), horizon_row=(0, 30))
DECODER = {"width": 32, "layers": 2, "groups": 2, "instances": 32, "remembered": 16, "outputs": 16}


def small_spec(model, future_frames=0, **backbone):
    spec = load_spec(model)
    return replace(
        spec,
        input=INPUT,
        backbone=replace(spec.backbone, **backbone),
        decoder=replace(spec.decoder, future_frames=future_frames, **DECODER),
    )


def save_spec(spec, path):
    path.write_text(json.dumps(asdict(spec)))
    return str(path)


@torch.no_grad()
def save_untrained(spec, path):
    """Every tensor is random, also those that training starts at zero."""
    torch.manual_seed(0)
    network = Sparse4D(spec)
    anchors = network.decoder.anchors
    anchors.copy_(torch.from_numpy(seeded.tensor("bank.anchor", tuple(anchors.shape))))
    for weight in network.decoder.future.parameters():
        weight += 0.1 * torch.randn_like(weight)
    write_tensors(path, network.state_dict(), spec)
    return path
