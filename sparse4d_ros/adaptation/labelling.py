"""Model-labelled boxes for one scene: better than the network's own, because they use hindsight.

On a strange rig a box's bearing is good and its distance is not. The vehicle's own motion makes
up for that: the bearings to a thing that stands still cross where it is.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.annotations import Annotations, LabelledFrame
from sparse4d_ros.geometry.boxes import SomeBoxes
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import Floats, invert, yaw_rotations
from sparse4d_ros.geometry.results import Detections, Result
from sparse4d_ros.offline.smoothing import smoothed
from sparse4d_ros.perception.perception import Perception
from sparse4d_ros.tracking.settings import TrackSettings

# How far off a network is on a rig that it does not know.
TRACKING = TrackSettings(position_error_m=1.0, velocity_error_m_s=0.5)
ERROR_M, ERROR_PER_M = np.array([0.4, 0.15]), np.array([0.05, 0.006])  # along a ray, and across
# An error in distance makes a still thing seem to move, by a share of the vehicle's own speed.
STILL_M_S, STILL_SHARE = 0.4, 0.06
MIN_EVIDENCE, MIN_PEAK = 1.5, 0.5  # the sum and the highest of a track's probabilities
OVERLAP_MARGIN_M = 0.2


@dataclass(frozen=True, eq=False)
class _Sightings:
    """The network's boxes of one track, in the fixed frame."""

    boxes: Detections
    times_s: Floats
    seen_from: Floats  # (N, 2)

    def average(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(np.average(values, axis=0, weights=self.boxes.probabilities**2))

    def triangulate(self, moving: bool) -> Floats:
        """x, y at the mean time and vx, vy, by robust least squares."""
        places, sureness = self.boxes.centers[:, :2], self.boxes.probabilities
        rays = places - self.seen_from
        errors_m = ERROR_M + ERROR_PER_M * np.linalg.norm(rays, axis=1, keepdims=True)
        axes = yaw_rotations(-np.arctan2(rays[:, 1], rays[:, 0]))[:, :2, :2] / errors_m[..., None]
        elapsed_s = moving * (self.times_s - self.times_s.mean())
        design = np.concatenate([axes, axes * elapsed_s[:, None, None]], axis=2)
        seen, weights = np.einsum("nij,nj->ni", axes, places), sureness
        for _ in range(3):
            weighted = design * weights[:, None, None]
            normal = np.einsum("nij,nik->jk", weighted, design)
            fit = np.linalg.pinv(normal) @ np.einsum("nij,ni->j", weighted, seen)
            weights = sureness / (1 + np.sum((design @ fit - seen) ** 2, axis=1) / 2)
        return np.asarray(fit)

    def refine(self, path: Annotations) -> Annotations:
        """The smoothed track with one size, and with one place and heading if it stands still."""
        each = np.ones((len(path), 1))
        path = replace(path, sizes=each * self.average(self.boxes.sizes))
        own_m_s = np.hypot(*(self.seen_from[-1] - self.seen_from[0])) / max(
            np.ptp(self.times_s), 0.1
        )
        if np.hypot(*self.triangulate(moving=True)[2:]) > STILL_M_S + STILL_SHARE * own_m_s:
            return path
        center = *self.triangulate(moving=False)[:2], self.average(self.boxes.centers[:, 2])
        axis = np.angle(self.average(np.exp(2j * self.boxes.yaws))) / 2  # front and back alike
        yaw = axis + np.pi * (self.average(np.cos(self.boxes.yaws - axis)) < 0)
        rotations = yaw_rotations(each[:, 0] * yaw)
        return replace(
            path, centers=each * center, rotations=rotations, velocities=each * (0, 0, 0)
        )


def trusted_results(perception: Perception, frames: Iterable[Frame]) -> Iterator[Result]:
    """With every box, and only of frames in which no sensor is at fault."""
    for frame in frames:
        with suppress(InputError):
            result = perception.step(frame, score_threshold=0.0)
            if not result.faults and len(result.cameras) == len(frame.images):
                yield result


def model_labels(results: Sequence[Result]) -> list[LabelledFrame]:
    """The `results` are one unbroken scene's."""
    frames = [result.frame for result in results]
    times_s = np.array([frame.stamp_ns - frames[0].stamp_ns for frame in frames]) / 1e9
    seen_from = np.array([frame.fixed_from_model[:2, 3] for frame in frames])
    boxes, seen_in = _joined([r.detections.transformed(r.frame.fixed_from_base) for r in results])
    hindsight = [_as_labels(result) for result in smoothed(results, TRACKING)]
    labels, labelled_in = _joined(hindsight)

    evidence = np.zeros(len(labels))
    for id_ in np.unique(labels.ids):
        own, rows = boxes.ids == id_, labels.ids == id_
        if boxes.probabilities[own].max(initial=0) >= MIN_PEAK:
            evidence[rows] = boxes.probabilities[own].sum()
            sightings = _Sightings(boxes[own], times_s[seen_in[own]], seen_from[seen_in[own]])
            refined = sightings.refine(labels[rows])
            for column in ("centers", "sizes", "rotations", "velocities"):
                getattr(labels, column)[rows] = getattr(refined, column)

    order = np.argsort(-evidence, kind="stable")[: np.sum(evidence >= MIN_EVIDENCE)]
    kept = (_apart(labels[order[labelled_in[order] == index]]) for index in range(len(frames)))
    return [
        LabelledFrame(frame, here.transformed(invert(frame.fixed_from_base)), None)
        for frame, here in zip(frames, kept, strict=True)
    ]


def _as_labels(result: Result) -> Annotations:
    t = result.tracks.transformed(result.frame.fixed_from_base)
    visible = np.ones(len(t), bool)
    return Annotations(
        t.centers, t.sizes, t.rotations, t.velocities, t.labels, t.ids, t.classes, visible
    )


def _apart(boxes: Annotations) -> Annotations:
    """Of two boxes where one holds the other's centre, the earlier row stays."""
    offsets = np.einsum("jab,ija->ijb", boxes.rotations, boxes.centers[:, None] - boxes.centers)
    inside = (np.abs(offsets[..., :2]) < boxes.sizes[:, :2] / 2 + OVERLAP_MARGIN_M).all(axis=-1)
    return boxes[~np.tril(inside | inside.T, -1).any(axis=1)]


def _joined(parts: Sequence[SomeBoxes]) -> tuple[SomeBoxes, NDArray[np.intp]]:
    """All the rows, and which part each came from."""
    names = [name for name, value in vars(parts[0]).items() if isinstance(value, np.ndarray)]
    columns: dict[str, Any] = {n: np.concatenate([vars(part)[n] for part in parts]) for n in names}
    return replace(parts[0], **columns), np.repeat(np.arange(len(parts)), list(map(len, parts)))
