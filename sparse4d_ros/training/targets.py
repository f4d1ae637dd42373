"""Ground truth in the network's terms."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sparse4d_ros.geometry.annotations import LabelledFrame
from sparse4d_ros.geometry.poses import Floats, invert
from sparse4d_ros.network.spec import ModelSpec

# What an instance is assigned when it is not the index of a target.
BACKGROUND, IGNORED = -1, -2

MAX_DEPTH_M = 60.0
RANGE_MARGIN_M = 5.0  # trained a little past its range, a model is sure of itself up to the edge


class Targets(NamedTuple):
    """One frame's boxes, or a batch's after padding with label -1."""

    anchors: Tensor  # (T, 11); an unknown velocity is NaN
    labels: Tensor  # (T,)
    ids: Tensor  # (T,), from 0 up


def make_targets(labelled: LabelledFrame, spec: ModelSpec) -> Targets:
    boxes = labelled.annotations
    distances = np.linalg.norm(boxes.centers[:, :2], axis=1)
    boxes = boxes[boxes.visible & (distances <= spec.range_m + RANGE_MARGIN_M)]
    boxes = boxes.transformed(invert(labelled.frame.base_from_model))
    yaws = boxes.yaws[:, None]
    columns = [boxes.centers, np.log(boxes.sizes), np.sin(yaws), np.cos(yaws), boxes.velocities]
    anchors = torch.from_numpy(np.hstack(columns)).float()
    return Targets(anchors, torch.tensor(boxes.labels).long(), torch.tensor(boxes.ids).long())


def depth_map(points: Floats, projection: Floats, size: tuple[int, int], stride: int) -> Floats:
    """The nearest of the points in each cell of `stride` input pixels, or 0 where there is none."""
    pixels = points @ projection[:, :3].T + projection[:, 3]
    pixels = pixels[pixels[:, 2] > 0.1]
    cells = np.floor(pixels[:, :2] / pixels[:, 2:] / stride).astype(int)
    columns, rows = size[0] // stride, size[1] // stride
    inside = ((cells >= 0) & (cells < (columns, rows))).all(axis=1)
    depths = np.full((rows, columns), np.inf)
    np.minimum.at(depths, (cells[inside, 1], cells[inside, 0]), pixels[inside, 2])
    return np.where(np.isfinite(depths), depths.clip(max=MAX_DEPTH_M), 0.0)
