"""The memory that persists from frame to frame, at any frame rate.

The weights only know gaps of about half a second. So at camera rate each frame reads the memory
that was stored that long ago, and several such chains of memories run interleaved.
"""

from dataclasses import dataclass, replace
from itertools import count

import numpy as np
import torch
from torch import Tensor

from sparse4d_ros.geometry.frames import Frame, seconds_between
from sparse4d_ros.geometry.poses import invert
from sparse4d_ros.geometry.results import Detections
from sparse4d_ros.network.anchors import NO_MOTION, SHORTEST_GAP_S, TRAINING_GAP_S, EgoMotion
from sparse4d_ros.perception.linking import link

FIRST_SPARE_ID = 1 << 46  # far above those that the network gives out


def motion_between(previous: Frame, frame: Frame) -> EgoMotion:
    pose = invert(frame.fixed_from_model) @ previous.fixed_from_model
    gap_s = seconds_between(previous, frame)
    return EgoMotion(torch.from_numpy(pose)[None].float(), torch.tensor([gap_s]))


@dataclass(frozen=True, eq=False)
class _Stored:
    frame: Frame
    memory: tuple[Tensor, ...]
    boxes: Detections  # under the IDs that all chains share
    shared_ids: dict[int, int]  # by the IDs in `memory`


class InstanceBank:
    """Call `recall`, then `store`, once for each frame."""

    def __init__(self) -> None:
        self._stored: list[_Stored] = []  # oldest first
        self._spare_ids = count(FIRST_SPARE_ID)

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

    def store(self, frame: Frame, memory: tuple[Tensor, ...], boxes: Detections) -> Detections:
        """Returns `boxes`, which are in the base frame, as the continuation of the last frame's."""
        own_ids = boxes.ids.tolist()
        if self._stored:
            inherited = self._stored[0].shared_ids
            boxes = replace(boxes, ids=np.array([inherited.get(id_, id_) for id_ in own_ids]))
        if len(self._stored) > 1:  # the last frame belongs to another chain
            last = self._stored[-1]
            earlier = last.boxes.transformed(
                invert(frame.fixed_from_base) @ last.frame.fixed_from_base
            )
            boxes = link(boxes, earlier, seconds_between(last.frame, frame), self._spare_ids)
        shared_ids = dict(zip(own_ids, boxes.ids.tolist(), strict=True))
        self._stored.append(_Stored(replace(frame, images=()), memory, boxes, shared_ids))
        return boxes
