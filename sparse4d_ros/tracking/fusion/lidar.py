"""A lidar as a source for the tracker, with no network: it measures what the cameras have named."""

from dataclasses import replace

import numpy as np

from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import Floats, yaw_rotations
from sparse4d_ros.geometry.results import Tracks
from sparse4d_ros.geometry.scans import Footprint, Scan
from sparse4d_ros.tracking.box_errors import ErrorModel
from sparse4d_ros.tracking.fusion.fitting import LENGTH_DOUBT, fit_boxes
from sparse4d_ros.tracking.fusion.obstacles import find_obstacles
from sparse4d_ros.tracking.fusion.pillars import COUNT, Pillars, bearing_bins, pillars_of
from sparse4d_ros.tracking.fusion.sensor import NO_VIEW, USED_FROM, Expected, Sensor, nameless
from sparse4d_ros.tracking.sources import Mask, Observation, Source, Trust

FIT_ERRORS = ErrorModel(along_m=(0.06, 0.002), across_m=(0.06, 0.002))
FIT_TRUST = Trust.POSITION | Trust.SCORE | Trust.TRACK_ID
LEAST_QUALITY, BEST_SCORE = 0.55, 0.95
# An outline is only the side that faces the sensor.
OBSTACLES = Source("obstacles", ErrorModel((0.4,), (0.3,)), Trust.POSITION | Trust.SCORE, NO_VIEW)
OBSTACLE_SCORE = 0.7
BODY_MARGINS_M = -1.2, 2.0, -0.6, 0.6  # around the cameras and the lidar
HEADING_FROM_M_S = 2.0
FOG_NEAR_M, FOG_SPECKS = 10.0, 450
SPARSE_TURN = 35_000  # returns of a 32-beam lidar


class Lidar(Sensor):
    def __init__(self) -> None:
        super().__init__()
        self.obstacles = np.empty((0, 7))  # of its latest scan
        self._body: Footprint | None = None
        self._clarity, self._returns = 1.0, 0
        self._lengths_m: dict[int, float] = {}  # the most that it has seen of each track

    @property
    def weight(self) -> float:
        return self._clarity * super().weight if self._returns else 0.0

    @property
    def problem(self) -> str:
        if not self._returns:
            return "its clouds hold no return from outside the vehicle"
        if self._clarity < min(super().weight, USED_FROM):
            return "the air around it is full of stray returns: fog, spray or dust"
        return super().problem

    def observe(self, scan: Scan, expected: Expected) -> Observation:
        frame, tracks = expected.frame, expected.tracks
        self._body = scan.body or self._body or _body_around(scan, frame)
        pillars = pillars_of(scan, frame, self._body)
        self._clarity, self._returns = clarity(pillars), pillars.returns
        seen_m = np.array([self._lengths_m.get(id_, 0.0) for id_ in tracks.ids.tolist()])
        is_steered = ~expected.is_sure & (np.hypot(*tracks.velocities[:, :2].T) > HEADING_FROM_M_S)
        boxes = _shaped(tracks, seen_m, is_steered)
        fits = fit_boxes(boxes, expected.spreads_m(pillars.sensor), pillars, is_steered)
        seen_m = np.maximum(seen_m, fits.lengths_m)
        self._lengths_m = dict(zip(tracks.ids.tolist(), seen_m.tolist(), strict=True))
        self.obstacles = find_obstacles(pillars, fits.claimed)

        found, offsets = fits.qualities >= LEAST_QUALITY, expected.places - pillars.sensor[:2]
        in_reach = pillars.reach_m[bearing_bins(*offsets.T)] > np.hypot(*offsets.T) - 3
        judged = expected.can_judge & (found | in_reach)
        places = boxes.centers[:, :2] + fits.moves
        residuals = np.where(found[:, None], places - expected.places, np.nan)[judged]
        information = np.linalg.inv(expected.covariances[judged])
        self.agreement.add(scan.stamp_ns, offsets[judged], residuals, information)

        base_from_eye, time_s = np.eye(4), min(pillars.time_s, 0.0)
        base_from_eye[:3, 3] = pillars.sensor
        sureness = BEST_SCORE * fits.qualities
        return Observation(
            Source(scan.name, FIT_ERRORS, FIT_TRUST, NO_VIEW, self.weight),
            frame.stamp_ns + round(time_s * 1e9),
            expected.measured(found, places, time_s, sureness),
            frame.fixed_from_base @ base_from_eye,
        )


def obstacle_observation(outlines: Floats, stamp_ns: int, expected: Expected) -> Observation:
    """Of all lidars together."""
    frame, count = expected.frame, len(outlines)
    shapes = outlines[:, :3], outlines[:, 3:6], yaw_rotations(outlines[:, 6]), np.zeros((count, 3))
    boxes = nameless(*shapes, np.full(count, OBSTACLE_SCORE), expected.tracks.classes)
    boxes = boxes.transformed(frame.fixed_from_base)
    return Observation(OBSTACLES, stamp_ns, boxes, frame.fixed_from_model)


def _shaped(tracks: Tracks, seen_m: Floats, is_steered: Mask) -> Tracks:
    """With the lengths that the lidar has seen. Where no camera tells, a thing faces its way."""
    sizes, is_whole = tracks.sizes.copy(), abs(seen_m / tracks.sizes[:, 0] - 1) < LENGTH_DOUBT
    sizes[is_whole, 0] = seen_m[is_whole]
    vx, vy, _ = tracks.velocities.T
    yaws = np.where(is_steered, np.arctan2(vy, vx), tracks.yaws)
    return replace(tracks, sizes=sizes, rotations=yaw_rotations(yaws))


def _body_around(scan: Scan, frame: Frame) -> Footprint:
    mounts = [scan.base_from_sensor, *(image.base_from_camera for image in frame.images)]
    x, y = np.array(mounts)[:, :2, 3].T
    back, front, right, left = np.add([x.min(), x.max(), y.min(), y.max()], BODY_MARGINS_M)
    return back, front, right, left


def clarity(pillars: Pillars) -> float:
    """A near surface is hit by many beams above each other, and a droplet by one."""
    is_near = np.hypot(*(pillars.rows[:, :2] - pillars.sensor[:2]).T) < FOG_NEAR_M
    few = 2 * max(pillars.returns / SPARSE_TURN, 1)
    return float(np.exp(-((np.sum(pillars.rows[is_near, COUNT] <= few) / FOG_SPECKS) ** 4)))
