"""What the fusion asks of every kind of sensor, and what they share."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sparse4d_ros.geometry.boxes import UNKNOWN
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import Floats, yaw_rotations
from sparse4d_ros.geometry.results import Detections, Tracks
from sparse4d_ros.tracking.box_errors import SURE
from sparse4d_ros.tracking.fusion.agreement import Agreement
from sparse4d_ros.tracking.sources import FieldOfView, Mask

USED_FROM = 0.5  # a sensor of less weight is still watched, but not listened to
JUDGED_WITHIN_M = 30.0
# What these sensors do not find may be hidden, small or out of their view, so no miss counts.
NO_VIEW = FieldOfView(sectors=())


@dataclass(frozen=True, eq=False)
class Expected:
    """What a sensor should find: the tracks that have a class, best first, in the base frame."""

    frame: Frame
    tracks: Tracks
    places: Floats  # (N, 2): of the cameras' boxes in this frame, else of the tracks,
    covariances: Floats  # (N, 2, 2): and their errors
    is_sure: Mask  # the cameras have a good box for it

    @staticmethod
    def of(frame: Frame, detections: Detections, tracks: Tracks) -> "Expected":
        named = np.flatnonzero(tracks.labels != UNKNOWN)
        tracks = tracks[named[np.argsort(-tracks.scores[named])]]
        _, rows, boxes = np.intersect1d(tracks.ids, detections.ids, return_indices=True)
        assert detections.position_covariances is not None
        places, covariances = tracks.centers.copy(), tracks.position_covariances.copy()
        places[rows] = detections.centers[boxes]
        covariances[rows] = detections.position_covariances[boxes]
        is_sure = np.zeros(len(tracks), bool)
        is_sure[rows] = detections.probabilities[boxes] >= SURE
        return Expected(frame, tracks, places[:, :2], covariances[:, :2, :2], is_sure)

    @cached_property
    def can_judge(self) -> Mask:
        return np.asarray(self.is_sure & (np.hypot(*self.places.T) < JUDGED_WITHIN_M))

    def spreads_m(self, sensor: Floats) -> Floats:
        """(N, 2) standard deviations along the rays from there, and across them."""
        x, y = (self.places - sensor[:2]).T
        axes = yaw_rotations(np.arctan2(y, x))[:, :2, :2]
        return np.asarray(np.sqrt((axes * (self.covariances @ axes)).sum(axis=1)))

    def measured(self, rows: Mask, places: Floats, time_s: float, sureness: Floats) -> Detections:
        """Those tracks at other places, in the fixed frame and `time_s` after the frame."""
        tracks = self.tracks
        centers = np.column_stack([places, tracks.centers[:, 2]]) + time_s * tracks.velocities
        found = centers, tracks.sizes, tracks.rotations, tracks.velocities
        boxes = replace(nameless(*found, sureness, tracks.classes), ids=tracks.ids)
        return boxes[rows].transformed(self.frame.fixed_from_base)


def nameless(
    centers: Floats,
    sizes: Floats,
    rotations: Floats,
    velocities: Floats,
    sureness: Floats,
    classes: tuple[str, ...],
) -> Detections:
    labels, ids = np.full(len(centers), UNKNOWN), np.arange(len(centers))
    scores = sureness, sureness, np.full(len(centers), 0.5)
    return Detections(centers, sizes, rotations, velocities, labels, ids, classes, *scores)


class Sensor:
    """Its weight is brought up to date by each scan that it is shown."""

    least_scatter_m = 0.1

    def __init__(self) -> None:
        self.agreement = Agreement(self.least_scatter_m)

    @property
    def weight(self) -> float:
        return self.agreement.weight

    @property
    def problem(self) -> str:
        if self.weight >= USED_FROM:
            return ""
        return (
            f"it disagrees with the cameras: {self.agreement.missed_share:.0%} of their boxes are "
            f"not where it says, and it is {self.agreement.offset_m:.2f} m off; check its mount"
        )
