"""Stand-ins for the released checkpoints: their tensor names and shapes, with seeded values."""

import json
from pathlib import Path

import torch

from parity import seeded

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
