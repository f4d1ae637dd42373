"""Corrects a rig's calibration while the vehicle drives, and leaves a good one exactly as it is."""

import math
from collections import deque
from itertools import combinations

import numpy as np
from scipy.spatial.transform import Rotation

from sparse4d_ros.geometry.corrections import Correction
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.perception.health.camera import Change
from sparse4d_ros.perception.health.ground import height_above_road
from sparse4d_ros.perception.health.looks import match_across
from sparse4d_ros.perception.health.turns import DEGREE, KEPT_LOOKS, Estimate, Link, TurnEstimator
from sparse4d_ros.sensors.poses.model_frame import MODEL_HEIGHT_M

MIN_LOOKS, MIN_YAW_LOOKS, SETTLING_LOOKS, KEPT_HEIGHTS = 6, 12, 4, 20
# Real lenses leave neighbours up to a degree apart. Under PLAIN_RAD, a camera is corrected only
# if it looks along the road, where its own motion shows its pitch, and is the odd one out.
SMALLEST_RAD, PLAIN_RAD, ODD_RATIO = 0.3 * DEGREE, 1.5 * DEGREE, 3
PLAIN_PX = 7.5
# A large vehicle alongside can pass for a yaw of the camera, but not for long.
STEADY_LOOKS, STEADY_SHARE = 11, 0.3
SIGNIFICANT = 5  # standard deviations
# Yaw is measured less well, and matters less.
AXIS_WEIGHTS, SMALLEST_YAW_RAD = (1, 1, 0.7), 1.2 * DEGREE
SMALLEST_M, LARGEST_M, SCATTER_M = 0.12, 0.6, 0.15
# Each change rebuilds the network's views, so the correction moves in steps.
STEP_RAD, STEP_M = 0.1 * DEGREE, 0.03
UNSETTLING_STEPS, LARGE_STEPS = 5, 8
DOUBT_RAD = 0.4 * DEGREE
REMOUNTED_RAD = 0.1 * DEGREE
SAME_PLACE_M = 0.2
ALONG_COSINE = 0.6  # of a camera that looks along the road


class SelfCalibration:
    """For one set of cameras, mounted one way."""

    def __init__(self, frame: Frame) -> None:
        self.correction = Correction()
        self._names = sorted((*(image.name for image in frame.images), *frame.missing))
        self._mounts: dict[str, Floats] = {}
        self._road_z = float(frame.base_from_model[2, 3]) - MODEL_HEIGHT_M
        self._estimator = TurnEstimator(len(self._names))
        self._turns = np.zeros((len(self._names) + 1, 3))  # as applied, in an Estimate's form
        focals_px = {image.name: image.intrinsics.fx for image in frame.images}
        self._focals_px = np.array([*(focals_px.get(n, math.inf) for n in self._names), math.inf])
        self._estimates: deque[Floats] = deque(maxlen=STEADY_LOOKS)
        self._rises_m = {way: deque[float](maxlen=KEPT_HEIGHTS) for way in (1, -1)}
        self._ground_m = self._found_m = 0.0
        self._places: deque[Floats] = deque(maxlen=KEPT_LOOKS)
        self._looks = self._settled_at = 0

    @property
    def faults(self) -> list[str]:
        faults = []
        if not self.correction.is_settled and _steps(self._turns, self._ground_m) > LARGE_STEPS:
            faults.append(
                f"the calibration of {', '.join(self.correction.describe())} is being corrected"
            )
        if abs(self._found_m) > LARGEST_M:
            pace = "faster" if self._found_m > 0 else "slower"
            faults.append(
                f"the road passes much {pace} than the ego pose says: "
                "its speed or 'ground_z' is wrong"
            )
        return faults

    def is_for(self, frame: Frame) -> bool:
        """Not once the rig states another calibration."""
        names = sorted((*(image.name for image in frame.images), *frame.missing))
        mounts = [
            (image.base_from_camera, self._mounts.setdefault(image.name, image.base_from_camera))
            for image in frame.images
        ]
        return (
            names == self._names
            and abs(frame.base_from_model[2, 3] - MODEL_HEIGHT_M - self._road_z) < STEP_M
            and all(np.abs(now - then).max() < REMOUNTED_RAD for now, then in mounts)
        )

    def learn(self, changes: dict[str, Change]) -> None:
        """From the healthy cameras' last step, which the vehicle has driven."""
        change = next(iter(changes.values()))
        place = change.look.fixed_from_base[:3, 3]
        if change.flow.travel_m < (change.look.base_from_camera[2, 3] - self._road_z) / 2:
            return  # the pose's noise would be most of the step
        if any(math.dist(place, other) < SAME_PLACE_M for other in self._places):
            return  # going to and fro shows the same errors again, and nothing new
        self._places.append(place)
        self._looks += 1
        estimate = self._estimator.update(self._links(changes), self._turns)
        self._estimates.append(estimate.turns)
        self._measure_road(changes, estimate.turns)
        if self._looks < MIN_LOOKS:
            return
        turns, ground_m = self._worth_applying(estimate), self._road_rise_m()
        steps = _steps(turns - self._turns, ground_m - self._ground_m)
        if steps > UNSETTLING_STEPS:
            self._settled_at = self._looks + SETTLING_LOOKS
        if steps > 1:
            self._turns, self._ground_m = turns, ground_m
        totals = zip(self._names, self._turns[:-1] + self._turns[-1], strict=True)
        self.correction = Correction(
            {name: Rotation.from_rotvec(turn).as_matrix() for name, turn in totals if turn.any()},
            self._ground_m,
            DOUBT_RAD * (self._looks < self._settled_at),
            is_measured=True,
        )

    def _links(self, changes: dict[str, Change]) -> list[Link]:
        indexed = [(self._names.index(name), change) for name, change in changes.items()]
        return [Link(index, index, change.matches) for index, change in indexed] + [
            Link(i, j, match_across(one.look, other.look))
            for (i, one), (j, other) in combinations(indexed, 2)
            if one.look.overlaps(other.look)
        ]

    def _measure_road(self, changes: dict[str, Change], turns: Floats) -> None:
        """Ahead and behind in turn, so that the body's pitch cancels."""
        for way in (1, -1) if self._looks % 2 else (-1, 1):
            name, change = max(changes.items(), key=lambda item: way * item[1].look.heading[0])
            if way * change.look.heading[0] > ALONG_COSINE:
                stated_m = change.look.base_from_camera[2, 3] - self._road_z
                # A tilt too small to be corrected would still pass for height.
                turn = Rotation.from_rotvec(turns[self._names.index(name)] + turns[-1])
                mount = turn.as_matrix() @ change.look.base_from_camera[:3, :3]
                if height_m := height_above_road(change.matches, mount, stated_m):
                    self._rises_m[way].append(stated_m - height_m)
                return

    def _road_rise_m(self) -> float:
        """What is applied stays, unless the measurements agree on something else."""
        ends = [np.array(rises) for rises in self._rises_m.values() if rises]
        count = sum(map(len, ends))
        middle_m = np.median(np.concatenate(ends)) if ends else 0
        # The rest followed another vehicle, and not the road.
        ends = [end[np.abs(end - middle_m) < SCATTER_M + abs(middle_m) / 8] for end in ends]
        if sum(map(len, ends)) < max(MIN_LOOKS, 0.6 * count):
            return self._ground_m
        self._found_m = found_m = float(np.mean([np.median(end) for end in ends if len(end)]))
        kept = np.concatenate(ends)
        deviation_m = float(kept.std()) / math.sqrt(len(kept))
        ends_m = SMALLEST_M if len(ends) > 1 else 2 * SMALLEST_M  # pitch cancels only between two
        smallest_m = SMALLEST_M / 2 if self._ground_m else ends_m + 2 * deviation_m
        return found_m if smallest_m < abs(found_m) <= LARGEST_M else 0.0

    def _worth_applying(self, estimate: Estimate) -> Floats:
        turns, applied = estimate.turns.copy(), self._turns
        yaw_floors = SMALLEST_YAW_RAD * np.where(applied[:, 2], 0.5, 1)
        turns[np.abs(turns[:, 2]) < yaw_floors * (1 if self._looks >= MIN_YAW_LOOKS else 3), 2] = 0
        sizes = np.linalg.norm(turns * AXIS_WEIGHTS, axis=1)
        # Yaw and roll rest on narrow overlaps, so a coarse picture shows only large ones.
        is_large = np.linalg.norm(turns, axis=1) > np.maximum(PLAIN_RAD, PLAIN_PX / self._focals_px)
        if len(self._names) > 2:
            mounts = np.array([self._mounts.get(name, np.eye(4)) for name in self._names])
            pitches = np.abs((turns[:-1] * mounts[:, :3, 0]).sum(1))
            pitches *= np.abs(mounts[:, 0, 2]) > ALONG_COSINE
            is_large[:-1] |= pitches > max(ODD_RATIO * np.sort(sizes[:-1])[-2], SMALLEST_RAD)
        is_large &= np.linalg.norm(turns / estimate.deviations, axis=1) > SIGNIFICANT
        drifts = np.linalg.norm(np.array(self._estimates) - estimate.turns, axis=2).max(axis=0)
        is_steady = drifts < STEADY_SHARE * np.linalg.norm(estimate.turns, axis=1)
        is_tilt = np.hypot(*estimate.turns[:, :2].T) > np.abs(estimate.turns[:, 2])
        is_large &= is_tilt | is_steady & (self._looks >= STEADY_LOOKS)
        is_worth = np.where(applied.any(1), sizes > SMALLEST_RAD / 2, is_large)
        return np.asarray(turns * is_worth[:, None])


def _steps(turns: Floats, ground_m: float) -> float:
    return max(
        np.linalg.norm(turns * AXIS_WEIGHTS, axis=1).max() / STEP_RAD, abs(ground_m) / STEP_M
    )
