"""What comes out of the model. Boxes are in the vehicle's base frame, at the frame's stamp."""

from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from sparse4d_ros.geometry.boxes import Boxes
from sparse4d_ros.geometry.corrections import Correction
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import Floats, Pose, transform_covariances
from sparse4d_ros.geometry.scans import SensorReport


@dataclass(frozen=True, eq=False)
class Detections(Boxes):
    """The network's boxes, best score first."""

    scores: Floats  # (N,): class probability x centerness
    probabilities: Floats  # (N,): class probability alone
    heading_confidences: Floats  # (N,): probability that the heading is within 90 degrees
    # The tracker adds these, from the source's error model.
    position_covariances: Floats | None = None  # (N, 3, 3), m^2
    yaw_variances: Floats | None = None  # (N,), rad^2

    @staticmethod
    def none(classes: tuple[str, ...]) -> "Detections":
        points, numbers, whole = np.empty((0, 3)), np.empty(0), np.empty(0, np.int64)
        boxes = points, points, np.empty((0, 3, 3)), points, whole, whole
        return Detections(*boxes, classes, numbers, numbers, numbers)

    def transformed(self, new_from_old: Pose) -> "Detections":
        moved = super().transformed(new_from_old)
        if self.position_covariances is None:
            return moved
        covariances = transform_covariances(new_from_old, self.position_covariances)
        return replace(moved, position_covariances=covariances)


class TrackState(IntEnum):
    TENTATIVE = 0
    CONFIRMED = 1
    COASTING = 2


@dataclass(frozen=True, eq=False)
class Tracks(Boxes):
    """Objects followed over time."""

    scores: Floats  # (N,)
    heading_confidences: Floats  # (N,)
    position_covariances: Floats  # (N, 3, 3), m^2
    velocity_covariances: Floats  # (N, 3, 3), (m/s)^2
    yaw_variances: Floats  # (N,), rad^2
    states: NDArray[np.int64]  # (N,), TrackState values
    ages_s: Floats  # (N,)
    unseen_s: Floats  # (N,): time since a detection last matched
    accelerations: Floats  # (N, 3), m/s^2 over ground
    yaw_rates: Floats  # (N,), rad/s
    stationary: NDArray[np.bool_]  # (N,)
    class_probabilities: Floats  # (N, classes): shares of the recent votes; zeros if UNKNOWN
    seen_by: NDArray[np.bool_]  # (N, sources): whether each one's latest look found it
    sources: tuple[str, ...]

    def transformed(self, new_from_old: Pose) -> "Tracks":
        return replace(
            super().transformed(new_from_old),
            position_covariances=transform_covariances(new_from_old, self.position_covariances),
            velocity_covariances=transform_covariances(new_from_old, self.velocity_covariances),
            accelerations=self.accelerations @ new_from_old[:3, :3].T,
        )


@dataclass(frozen=True, eq=False)
class Result:
    frame: Frame
    detections: Detections
    tracks: Tracks
    cameras: tuple[str, ...]  # those that the model saw
    left_out: dict[str, str]  # the rig's other cameras, each with the reason
    restart: str | None  # why the memory and the tracks were cleared before this frame, if it was
    warming_up: bool  # the network had no memory to read
    stage_ms: dict[str, float]
    faults: tuple[str, ...] = ()  # what is wrong and cannot be pinned on one camera
    correction: Correction = field(default_factory=Correction)  # already applied to `frame`
    sensors: dict[str, SensorReport] = field(
        default_factory=dict
    )  # if the rig has more than cameras
