"""Stand-ins for the released checkpoints: their tensor names and shapes, with seeded values."""

import json
from pathlib import Path

import torch
from parity import seeded

from sparse4d_ros.checkpoints.model_files import load_spec
from sparse4d_ros.checkpoints.tensor_files import write_tensors
from sparse4d_ros.network.model import Sparse4D

FOLDER = Path(__file__).parent


def seeded_tensors(model, salt=""):
    shapes = json.loads((FOLDER / f"{model}.tensors.json").read_text())
    return {
        name: torch.from_numpy(seeded.tensor(name, tuple(shape), salt))
        for name, shape in shapes.items()
    }


def save_checkpoint(model, path):
    torch.save({"state_dict": seeded_tensors(model)}, path)
    return path


def save_random(model, path):
    """Any model in our own format, with torch's default weights and scattered anchors."""
    torch.manual_seed(0)
    network = Sparse4D(load_spec(model))
    tensors = network.state_dict()
    anchors = tensors["decoder.anchors"]
    anchors.copy_(torch.from_numpy(seeded.tensor("bank.anchor", tuple(anchors.shape))))
    anchors[:, :2] *= network.spec.range_m / 55
    for layer in network.decoder.layers:
        layer.refinement.scale.data.fill_(0.1)
        layer.classifier[-1].bias.data.fill_(-2.5)
    write_tensors(path, tensors, network.spec)
    return path
