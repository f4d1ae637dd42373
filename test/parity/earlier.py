"""The parity cases of v1 and v2: v3's five frames, at half the size.

The authors' code (linxuewu/Sparse4D) computed them in float64: v2 at tag v2.0, with its CUDA
operator replaced by its `grid_sample` path and the operator's inside-the-image rule; v1 at tag
v1.0, with torchvision's `deform_conv2d` for mmcv's. Every fourth instance was kept.
"""

import json

import torch
from parity import seeded
from parity.weights import FOLDER

from sparse4d_ros.network.encoder import RGB_MEAN, RGB_STD

SHRINK = 2


def tensor(name, shape):
    values = seeded.tensor(name, shape)
    # Taps move by a pixel or so, as trained ones do. Larger moves would amplify rounding.
    return 0.2 * values if name.endswith("conv_offset.weight") else values


def images(frame, model):
    """RGB that the model's own normalisation turns into the seeded values. v1 does not scale."""
    values = seeded.images(frame)[..., ::SHRINK, ::SHRINK].transpose(0, 2, 3, 1)
    return values * (1.0 if "v1" in model else RGB_STD) + RGB_MEAN


def released_tensors(model):
    shapes = json.loads((FOLDER / f"{model}.tensors.json").read_text())
    return {name: torch.from_numpy(tensor(name, tuple(shape))) for name, shape in shapes.items()}
