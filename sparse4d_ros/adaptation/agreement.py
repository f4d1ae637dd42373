"""A score that needs no labels: does the network find the same things from two places?

Each frame is judged with no memory, which would make any network agree with itself. A thing that
stands still must then be found at one place in the world before and after the vehicle has moved.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from sparse4d_ros.adaptation.labelling import trusted_results
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.geometry.results import Detections
from sparse4d_ros.perception.perception import Perception

MIN_PROBABILITY = 0.3
TOLERANCE_M = 0.4
GAP_FRAMES = 2  # a second apart
MIN_TRAVEL_M = 1.0


def agreement(perception: Perception, scenes: Iterable[Iterable[Frame]]) -> float:
    """Boxes found twice per pair of frames, times their share of all boxes.

    So it is raised neither by finding fewer things, nor by inventing more.
    """
    agreeing, found, pairs = 0.0, 0.0, 0
    for scene in scenes:
        seen = list(_seen_afresh(perception, scene))
        for (start, before), (end, after) in zip(seen, seen[GAP_FRAMES:], strict=False):
            if np.linalg.norm(end - start) >= MIN_TRAVEL_M:
                agreeing += _agreeing(before, after)
                found, pairs = found + (len(before) + len(after)) / 2, pairs + 1
    return agreeing**2 / (found * pairs) if found else 0.0


def _seen_afresh(
    perception: Perception, scene: Iterable[Frame]
) -> Iterator[tuple[Floats, Detections]]:
    """Where the vehicle was and what it found, in the fixed frame."""
    unrelated = (replace(frame, sequence=str(frame.stamp_ns)) for frame in scene)
    for result in trusted_results(perception, unrelated):
        boxes, pose = result.detections, result.frame.fixed_from_base
        yield pose[:3, 3], boxes[boxes.probabilities >= MIN_PROBABILITY].transformed(pose)


def _agreeing(before: Detections, after: Detections) -> float:
    distances_m = cdist(before.centers[:, :2], after.centers[:, :2])
    alike = np.exp(-((distances_m / TOLERANCE_M) ** 2) / 2) * (
        before.labels[:, None] == after.labels
    )
    return float(alike[linear_sum_assignment(alike, maximize=True)].sum())
