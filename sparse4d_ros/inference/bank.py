"""The memory that persists from frame to frame, and when it can no longer be trusted."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import Pose, invert
from sparse4d_ros.network.anchors import TRAINING_GAP_S, Motion


@dataclass(frozen=True)
class _Stored:
    stamp_ns: int
    fixed_from_model: Pose
    memory: tuple[Tensor, ...]


class InstanceBank:
    def __init__(self) -> None:
        self._stored: _Stored | None = None

    def clear(self) -> None:
        self._stored = None

    def recall(self, frame: Frame) -> tuple[Motion, tuple[Tensor, ...]]:
        stored = self._stored
        if stored is None:
            return motion_of(np.eye(4), TRAINING_GAP_S), ()
        pose = invert(frame.fixed_from_model) @ stored.fixed_from_model
        return motion_of(pose, (frame.stamp_ns - stored.stamp_ns) * 1e-9), stored.memory

    def store(self, frame: Frame, memory: tuple[Tensor, ...]) -> None:
        self._stored = _Stored(frame.stamp_ns, frame.fixed_from_model, memory)


def motion_of(current_from_previous: Pose, gap_s: float) -> Motion:
    return Motion(torch.from_numpy(current_from_previous)[None].float(), torch.tensor([gap_s]))
