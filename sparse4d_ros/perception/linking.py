"""Joining the interleaved chains of memories, so that an object has one ID in all of them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from sparse4d_ros.geometry.results import Detections

MIN_PROBABILITY = 0.15
# What counts for and against two boxes being one object, in metres of distance.
REACH_M, SAME_ID_M, OTHER_CLASS_M = 3.0, 1.0, 1.0


def link(
    boxes: Detections, earlier: Detections, gap_s: float, spare_ids: Iterator[int]
) -> Detections:
    """`boxes` under the IDs of the `earlier` ones that they continue. Both are in one frame."""
    earlier = earlier[earlier.probabilities >= MIN_PROBABILITY]
    earlier = replace(earlier, centers=earlier.centers + gap_s * earlier.velocities)
    rows, partners = _pair(boxes, earlier)
    ids = boxes.ids.copy()
    displaced = np.isin(ids, earlier.ids[partners])
    displaced[rows] = False
    ids[displaced] = np.fromiter(spare_ids, np.int64, displaced.sum())
    ids[rows] = earlier.ids[partners]
    return replace(boxes, ids=ids)


def _pair(boxes: Detections, earlier: Detections) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    likely = np.flatnonzero(boxes.probabilities >= MIN_PROBABILITY)
    boxes = boxes[likely]
    gains = (
        REACH_M
        - cdist(boxes.centers[:, :2], earlier.centers[:, :2])
        + SAME_ID_M * (boxes.ids[:, None] == earlier.ids)
        - OTHER_CLASS_M * (boxes.labels[:, None] != earlier.labels)
    )
    # Weighted, so that two sure boxes pair up before their weak duplicates do.
    gains = gains.clip(min=0) * np.outer(boxes.probabilities, earlier.probabilities) ** 2
    rows, partners = linear_sum_assignment(gains, maximize=True)
    paired = gains[rows, partners] > 0
    return likely[rows[paired]], partners[paired]
