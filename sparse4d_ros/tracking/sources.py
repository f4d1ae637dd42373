"""What the tracker takes in: timed observations, and what their sources are good for."""

from dataclasses import dataclass
from enum import Flag, auto
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.poses import Floats, Pose, invert, transform_points
from sparse4d_ros.geometry.results import Detections
from sparse4d_ros.tracking.box_errors import ErrorModel

Mask: TypeAlias = NDArray[np.bool_]


class Trust(Flag):
    """The parts of a source's boxes that correct a track. A place always serves for matching."""

    RANGE = auto()  # the place along the viewing ray,
    BEARING = auto()  # and across it
    DOPPLER = auto()  # the velocity over ground along the ray,
    CROSS_SPEED = auto()  # and across it
    SHAPE = auto()  # size, heading and height above the ground
    CLASS = auto()  # it is sure: its boxes of two classes are two objects. Else a class is a vote
    IDENTITY = auto()  # an object tends to keep its ID
    SCORE = auto()  # scores are probabilities. Else only their order counts
    TRACK_ID = auto()  # its boxes were made for tracks, and bear their IDs
    POSITION = RANGE | BEARING
    VELOCITY = DOPPLER | CROSS_SPEED


@dataclass(frozen=True)
class FieldOfView:
    """Where a source would see an object. One that lies outside has not been missed."""

    range_m: float = np.inf
    sectors: tuple[tuple[float, float], ...] = ((0.0, 2 * np.pi),)  # middle and width, in radians

    def covers(self, points: Floats) -> Mask:
        """The points are in the sensor's frame. Angles turn about its z axis, from its x axis."""
        x, y = points[:, :2].T
        middles, widths = np.reshape(self.sectors, (-1, 2)).T
        inside = np.cos(np.arctan2(y, x)[:, None] - middles) >= np.cos(widths / 2)
        return np.asarray(inside.any(axis=1) & (np.hypot(x, y) <= self.range_m))


@dataclass(frozen=True)
class Source:
    """A sensor with its detector. It is known by its name, and the rest may change at any time.

    `weight` is its say in whether an object exists. With 0, as suits a radar's clutter, it only
    corrects tracks: it starts none, keeps none alive, and what it misses does not count.
    """

    name: str
    errors: ErrorModel
    trust: Trust
    view: FieldOfView = FieldOfView()
    weight: float = 1.0

    @property
    def measured_axes(self) -> Mask:
        """In the order of `ErrorModel.axes`."""
        axes = Trust.RANGE, Trust.BEARING, Trust.DOPPLER, Trust.CROSS_SPEED
        return np.array([axis in self.trust for axis in axes])


@dataclass(frozen=True, eq=False)
class Observation:
    """All that one source saw at one instant. With no boxes, it says that the view is empty."""

    source: Source
    stamp_ns: int
    boxes: Detections  # in the fixed frame, under the tracker's classes or UNKNOWN
    fixed_from_sensor: Pose

    def __post_init__(self) -> None:
        boxes = self.boxes
        parts = boxes.centers, boxes.sizes, boxes.rotations, boxes.velocities, boxes.probabilities
        if not all(np.isfinite(part).all() for part in (*parts, self.fixed_from_sensor)):
            raise InputError(f"an observation of {self.source.name} is not finite")

    def covers(self, points: Floats) -> Mask:
        return self.source.view.covers(transform_points(invert(self.fixed_from_sensor), points))

    def error_axes(self, places: Floats, velocities: Floats, probabilities: Floats) -> Floats:
        offsets = places[:, :2] - self.fixed_from_sensor[:2, 3]
        return self.source.errors.axes(offsets, np.hypot(*velocities[:, :2].T), probabilities)
