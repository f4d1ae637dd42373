"""The memory that persists from frame to frame, and when it can no longer be trusted."""

import torch
from torch import Tensor

from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import invert
from sparse4d_ros.network.anchors import TRAINING_GAP_S, Motion

NO_MOTION = Motion(torch.eye(4)[None], torch.tensor([TRAINING_GAP_S]))  # for a frame with no memory


def motion_between(previous: Frame, frame: Frame) -> Motion:
    pose = invert(frame.fixed_from_model) @ previous.fixed_from_model
    gap_s = (frame.stamp_ns - previous.stamp_ns) * 1e-9
    return Motion(torch.from_numpy(pose)[None].float(), torch.tensor([gap_s]))


class InstanceBank:
    def __init__(self) -> None:
        self._stored: tuple[Frame, tuple[Tensor, ...]] | None = None

    def clear(self) -> None:
        self._stored = None

    def recall(self, frame: Frame) -> tuple[Motion, tuple[Tensor, ...]]:
        if self._stored is None:
            return NO_MOTION, ()
        return motion_between(self._stored[0], frame), self._stored[1]

    def store(self, frame: Frame, memory: tuple[Tensor, ...]) -> None:
        self._stored = frame, memory
