"""The memory that persists from frame to frame, at any frame rate.

The weights only know gaps of about half a second. So at camera rate each frame reads the memory
that was stored that long ago, and several such chains of memories run interleaved.
An object has another ID in each chain; the tracker joins them.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from sparse4d_ros.geometry.frames import Frame, seconds_between
from sparse4d_ros.geometry.poses import invert
from sparse4d_ros.network.anchors import NO_MOTION, SHORTEST_GAP_S, TRAINING_GAP_S, EgoMotion


def motion_between(previous: Frame, frame: Frame) -> EgoMotion:
    pose = invert(frame.fixed_from_model) @ previous.fixed_from_model
    gap_s = seconds_between(previous, frame)
    return EgoMotion(torch.from_numpy(pose)[None].float(), torch.tensor([gap_s]))


@dataclass(frozen=True, eq=False)
class _Stored:
    frame: Frame
    memory: tuple[Tensor, ...]


class InstanceBank:
    """Call `recall`, then `store`, once for each frame."""

    def __init__(self) -> None:
        self._stored: list[_Stored] = []  # oldest first

    def clear(self) -> None:
        self._stored = []

    def recall(self, frame: Frame) -> tuple[EgoMotion, tuple[Tensor, ...]]:
        """The memory whose age is nearest the training gap; the oldest while all are too young."""
        if not self._stored:
            return NO_MOTION, ()
        ages_s = np.array([seconds_between(stored.frame, frame) for stored in self._stored])
        misfits_s = np.where(ages_s >= SHORTEST_GAP_S, np.abs(ages_s - TRAINING_GAP_S), np.inf)
        del self._stored[: misfits_s.argmin()]
        return motion_between(self._stored[0].frame, frame), self._stored[0].memory

    def store(self, frame: Frame, memory: tuple[Tensor, ...]) -> None:
        self._stored.append(_Stored(replace(frame, images=()), memory))
