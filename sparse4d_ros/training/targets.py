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


def depth_maps(
    points: Floats, projection: Floats, size: tuple[int, int], strides: list[int]
) -> list[Floats]:
    """For each stride, the depth of the nearest point in each cell, or 0 where there is none."""
    u, v, depths = projection[:, :3] @ points.T + projection[:, 3:]
    seen = (depths > 0.1) & (u >= 0) & (v >= 0) & (u < size[0] * depths) & (v < size[1] * depths)
    columns, rows = (np.array([u[seen], v[seen]]) / depths[seen]).astype(int)
    maps = [np.full((size[1] // stride, size[0] // stride), np.inf) for stride in strides]
    for nearest, stride in zip(maps, strides, strict=True):
        np.minimum.at(nearest, (rows // stride, columns // stride), depths[seen])
    return [np.where(np.isinf(nearest), 0.0, nearest.clip(max=MAX_DEPTH_M)) for nearest in maps]
