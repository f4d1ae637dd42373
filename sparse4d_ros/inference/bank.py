"""The memory that persists from frame to frame, and when it can no longer be trusted."""

from dataclasses import dataclass

import torch
from torch import Tensor

from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import Pose, invert
from sparse4d_ros.network.anchors import TRAINING_GAP_S, Motion

NO_MOTION = Motion(torch.eye(4)[None], torch.tensor([TRAINING_GAP_S]))  # for a frame with no memory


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
            return NO_MOTION, ()
        pose = invert(frame.fixed_from_model) @ stored.fixed_from_model
        gap_s = (frame.stamp_ns - stored.stamp_ns) * 1e-9
        return Motion(torch.from_numpy(pose)[None].float(), torch.tensor([gap_s])), stored.memory

    def store(self, frame: Frame, memory: tuple[Tensor, ...]) -> None:
        self._stored = _Stored(frame.stamp_ns, frame.fixed_from_model, memory)
