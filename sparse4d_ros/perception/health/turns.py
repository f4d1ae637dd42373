"""How far each camera is turned from its calibration, from points that two looks share.

The two rays to a still point and the step between the cameras lie in one plane. A camera's own
successive pictures fix all but its turn about the direction of travel, and the overlaps with its
neighbours fix that. Turns are rotation vectors in the base frame, in radians.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.perception.health.looks import Matches
from sparse4d_ros.perception.health.motion import MIN_POINTS
from sparse4d_ros.perception.health.panorama import kernel

DEGREE = math.pi / 180
KEPT_LOOKS, OVERLAPS_PER_CAMERA = 24, 2
MAX_ROUNDS, CONVERGED_RAD = 4, 0.08 * DEGREE
LENS_RAD = 0.03 * DEGREE, 0.5 * DEGREE  # the least and the most that an overlap misses by itself
# A match's error is an angle and a share of its parallax. In an overlap, near things may be moving.
POINT_RAD, OWN_SHARE, OVERLAP_SHARE = 0.05 * DEGREE, 0.008, 0.1
BEHIND_RAD = 1.5 * DEGREE  # rays that part by more than this are no match
FITTING_SHARE = 0.4  # of a link's points, at the least, fit the right turns
# The ego pose's errors in one step: of its turn, of its direction, and sideways.
POSE_TURN_RAD, POSE_COURSE_RAD, POSE_STEP_M = 0.3 * DEGREE, 0.3 * DEGREE, 0.05
RIGHT_RAD, WRONG_RAD = 0.02 * DEGREE, 3 * DEGREE  # the turn of a well and a badly calibrated camera
_POSE_PRIOR = np.diag(np.repeat([POSE_TURN_RAD, 1], 3) ** -2.0)


class Link(NamedTuple):
    first: int  # cameras, by index
    second: int
    matches: Matches


class Estimate(NamedTuple):
    """One row for each camera, and a last one for the turn that they all share."""

    turns: Floats  # (C + 1, 3)
    deviations: Floats  # (C + 1, 3)


class _Equations(NamedTuple):
    """One look's points. The ego pose's errors are solved for too, or they would pass for turns."""

    rows: Floats  # times `unknowns`, each point's miss in standard deviations
    links: NDArray[np.int64]  # which pair of cameras each row is from
    unknowns: Floats  # the pose's turn and course, the cameras' turns, the overlaps' offsets, and 1


class TurnEstimator:
    def __init__(self, camera_count: int) -> None:
        self._count = camera_count
        self._looks: deque[_Equations] = deque(maxlen=KEPT_LOOKS)
        self._overlaps: dict[tuple[int, int], int] = {}  # where each one's offset is in `_solution`
        self._solution = np.zeros((3 + OVERLAPS_PER_CAMERA) * camera_count)

    def update(self, links: list[Link], believed: Floats) -> Estimate:
        """Where the points say nothing, the estimate stays with the `believed` turns."""
        self._looks.append(self._equations(links))
        for _ in range(MAX_ROUNDS):
            before, estimate = self._solution, self._solve(believed)
            if np.abs(self._solution - before).max() < CONVERGED_RAD:
                break
        return estimate

    def _equations(self, links: list[Link]) -> _Equations:
        size, blocks, pairs = 3 * self._count, [], []
        turns = Rotation.from_rotvec(self._solution[:size].reshape(-1, 3)).as_matrix()
        for first, second, matches in links:
            if first != second:
                self._overlaps.setdefault((first, second), size + len(self._overlaps))
            offset = self._overlaps.get((first, second), 0)
            if offset >= len(self._solution):
                continue
            before = matches.turn @ turns[first] @ matches.first.base_from_camera[:3, :3]
            after = turns[second] @ matches.second.base_from_camera[:3, :3]
            rays = matches.first_rays @ before.T, matches.second_rays @ after.T
            columns = 3 * first, 3 * second, offset, len(self._solution)
            step_m = math.hypot(*matches.step) + 1e-9
            blocks.append(_rows(*rays, matches.step / step_m, matches.turn, *columns))
            blocks[-1][:, 3:6] *= POSE_COURSE_RAD + POSE_STEP_M / step_m
            pairs.append(np.full(len(blocks[-1]), first * self._count + second))
        rows = np.concatenate(blocks)
        rows[:, -1] -= rows[:, 6 : 6 + size] @ self._solution[:size]
        unknowns = np.concatenate([np.zeros(6), self._solution, [1]])
        for scale in (12.0, 6.0, 3.0, 1.5, 1.0):
            normal = _weighted_products(rows, rows @ unknowns, np.full(len(rows), scale))
            pull = normal[:6, 6:] @ unknowns[6:]
            unknowns[:6] = -np.linalg.solve(normal[:6, :6] + _POSE_PRIOR, pull)
        return _Equations(rows, np.concatenate(pairs), unknowns)

    def _solve(self, believed: Floats) -> Estimate:
        """One round of reweighted least squares over the kept looks."""
        misses = [look.rows @ look.unknowns for look in self._looks]
        centres, scales = _spreads(
            np.concatenate(misses), np.concatenate([look.links for look in self._looks])
        )
        normals = np.array(
            [
                _weighted_products(look.rows, miss - centres[look.links], scales[look.links])
                for look, miss in zip(self._looks, misses, strict=True)
            ]
        )
        normal, poses = _eliminated(normals, np.arange(6), _POSE_PRIOR)
        normal, size = normal.sum(0), 3 * self._count
        prior = np.eye(len(normal) - size - 1) / _lens_error_rad(normal, _totals(believed)) ** 2
        normal, offsets = _eliminated(normal, np.arange(size, len(normal) - 1), prior)
        estimate = _sparsest(normal[:-1, :-1], -normal[:-1, -1], believed)
        turns = _totals(estimate.turns)
        self._solution = np.concatenate([turns, offsets @ np.append(turns, 1)])
        for look, pose in zip(self._looks, poses, strict=True):
            look.unknowns[6:-1] = self._solution
            look.unknowns[:6] = pose @ look.unknowns[6:]
        return estimate


def _totals(turns: Floats) -> Floats:
    return np.asarray(turns[:-1] + turns[-1]).ravel()


def _eliminated(normal: Floats, indices: np.ndarray, prior: Floats) -> tuple[Floats, Floats]:
    """Normal equations without some unknowns, and the matrix that gives those from the rest."""
    rest = np.delete(np.arange(normal.shape[-1]), indices)
    own, shared = normal[..., indices[:, None], indices], normal[..., indices[:, None], rest]
    from_rest = -np.linalg.solve(own + prior, shared)
    return normal[..., rest[:, None], rest] + shared.swapaxes(-1, -2) @ from_rest, from_rest


def _lens_error_rad(normal: Floats, turns: Floats) -> float:
    """How far this rig's overlaps miss for no fault of the mounts, going by the better ones.

    An overlap lies at the edge of two pictures, where a lens's calibration is at its worst.
    """
    rows = normal[len(turns) : -1]
    weights = np.diag(rows[:, len(turns) : -1])
    is_known = weights > POINT_RAD**-2
    if not is_known.any():
        return LENS_RAD[1]
    misses = (rows[:, : len(turns)] @ turns + rows[:, -1])[is_known] / weights[is_known]
    return float(np.clip(3 * np.sort(np.abs(misses))[(len(misses) - 1) // 2], *LENS_RAD))


def _spreads(misses: Floats, links: NDArray[np.int64]) -> tuple[Floats, Floats]:
    """For each link, the miss that its good points have, and how far they scatter about it.

    Where most of a link's points miss alike, the estimate is at fault and not they.
    """
    counts = np.bincount(links)
    centres, scales = np.zeros(len(counts)), np.ones(len(counts))
    for link in np.flatnonzero(np.bincount(links, np.abs(misses) < 1) < FITTING_SHARE * counts):
        own = misses[links == link]
        centres[link] = np.median(own) if len(own) >= MIN_POINTS else 0
        scales[link] = max(np.sort(np.abs(own - centres[link]))[int(FITTING_SHARE * len(own))], 1)
    return centres, scales


def _sparsest(information: Floats, pull: Floats, believed: Floats) -> Estimate:
    """Solve the normal equations so that as few cameras as possible are to blame."""
    count = len(pull) // 3
    spread = np.hstack([np.eye(3 * count), np.tile(np.eye(3), (count, 1))])
    information, pull = spread.T @ information @ spread, pull @ spread
    pull -= information @ believed.ravel()
    variances = np.full((count + 1, 3), WRONG_RAD**2)
    # Nothing shows a roll of the whole rig, and it takes three cameras to tell shared from own.
    unshared = [0] if count > 2 else [0, 1, 2]
    for _ in range(8):
        variances[-1, unshared] = RIGHT_RAD**2
        covariance = np.linalg.inv(information + np.diag(1 / variances.ravel()))
        turns = (covariance @ pull).reshape(-1, 3)
        variances = RIGHT_RAD**2 + turns**2 + (turns**2).mean(1, keepdims=True) / 10
    return Estimate(believed + turns, np.sqrt(np.diag(covariance)).reshape(-1, 3))


@kernel("f8[:, ::1](f8[:, ::1], f8[::1], f8[::1])")
def _weighted_products(rows: Floats, misses: Floats, scales: Floats) -> Floats:
    """The rows' outer products, summed with Geman and McClure's weights. Most entries are 0."""
    total = np.zeros((rows.shape[1], rows.shape[1]))
    for n in range(len(rows)):
        weight = 1 / (scales[n] + misses[n] ** 2 / scales[n]) ** 2
        for i in range(len(total)):
            factor = weight * rows[n, i]
            if factor != 0:
                for j in range(len(total)):
                    total[i, j] += factor * rows[n, j]
    return total


@kernel("f8[:, ::1](f8[:, ::1], f8[:, ::1], f8[::1], f8[:, :], i8, i8, i8, i8)")
def _rows(
    before: Floats,
    after: Floats,
    course: Floats,
    turn: Floats,
    first: int,
    second: int,
    offset: int,
    size: int,
) -> Floats:
    """A row for each point: the angle by which its rays miss one plane with the course, and
    before it, its slopes. The integers are places in a solution of this size."""
    rows, kept = np.zeros((len(before), 6 + size + 1)), 0
    for n in range(len(before)):
        a, b, row = before[n], after[n], rows[kept]
        ab = a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
        at = a[0] * course[0] + a[1] * course[1] + a[2] * course[2]
        bt = b[0] * course[0] + b[1] * course[1] + b[2] * course[2]
        sine = math.sqrt(1.0001 - (at * at + bt * bt) / 2)  # between the rays and the course
        if at - bt < -BEHIND_RAD * sine:
            continue
        kept += 1
        share = OWN_SHARE if first == second else OVERLAP_SHARE
        scale = 1 / (POINT_RAD * sine + share * abs(at - bt))
        for i in range(3):
            j, k = (i + 1) % 3, (i + 2) % 3
            normal = scale * (a[j] * b[k] - a[k] * b[j])
            by_first = scale * (at * b[i] - ab * course[i])
            row[-1] += normal * course[i]
            row[6 + second + i] += scale * (ab * course[i] - bt * a[i])
            for m in range(3):
                row[6 + first + m] += by_first * turn[i, m]
            if first == second:
                row[i], row[3 + i] = by_first, normal
        if first != second:
            row[6 + offset] = scale * sine
    return rows[:kept]
