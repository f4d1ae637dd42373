"""What a lidar sees standing free and no box accounts for, less the walls, trees and poles."""

import cv2
import numpy as np
from numpy.typing import NDArray

from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.tracking.compiled import compiled
from sparse4d_ros.tracking.fusion.pillars import COUNT, GROUND, TOP, Pillars
from sparse4d_ros.tracking.sources import Mask

RANGE_M, MOST = 30.0, 24  # the nearest are kept
LINK_M = 0.4  # pillars in touching squares of this size are one thing
LEAST_RETURNS = 8
STACKED_WITHIN_M = 30.0  # the nearer a solid thing, the more returns share a pillar. Not so in fog
LOW_M, LOW_LENGTH_M = (0.5, 2.25), 6.0  # people, cars and debris
HIGH_M, HIGH_LENGTH_M, HIGH_WIDTH_M = 4.0, 13.0, 1.2  # vans, trucks and buses
_HALF = int(RANGE_M / LINK_M) + 20  # a wall is known by its length, so the grid reaches further


def find_obstacles(pillars: Pillars, claimed: Mask) -> Floats:
    """(N, 7) outlines: centre, length, width, height and yaw."""
    rows = pillars.rows[~claimed & (abs(pillars.rows[:, :2]).max(axis=1) < _HALF * LINK_M)]
    cells = tuple((rows[:, :2] / LINK_M + _HALF).astype(int).T)
    grid = np.zeros((2 * _HALF, 2 * _HALF), np.uint8)
    grid[cells] = 1
    count, labels = cv2.connectedComponents(grid)
    clusters = labels[cells].astype(np.int64)
    returns, tops_m, ranges_m, highest = _summaries(rows, clusters, count, pillars.sensor)
    seen_m = pillars.sensor[2] + pillars.upward * ranges_m  # what reaches this may go on above
    wanted = (returns >= LEAST_RETURNS) & (ranges_m < RANGE_M) & (tops_m > LOW_M[0])
    wanted &= highest > STACKED_WITHIN_M / ranges_m
    wanted &= tops_m <= np.clip(seen_m - 0.5, LOW_M[1], HIGH_M)

    outlines: list[tuple[float, ...]] = []
    for cluster in np.flatnonzero(wanted)[np.argsort(ranges_m[wanted])][: 2 * MOST]:
        own, top_m = rows[clusters == cluster], tops_m[cluster]
        centre, sides, degrees = cv2.minAreaRect(own[:, :2].astype(np.float32))
        width, length = sorted(max(side, 0.3) for side in sides)
        is_high = length < HIGH_LENGTH_M and width > HIGH_WIDTH_M
        if is_high or (top_m <= LOW_M[1] and length < LOW_LENGTH_M):
            yaw = np.radians(degrees + 90 * (sides[1] > sides[0]))
            outlines.append((*centre, own[0, GROUND] + top_m / 2, length, width, top_m, yaw))
    return np.reshape(outlines[:MOST], (-1, 7))


@compiled("(f8[:, :], i8[:], i8, f8[:])")
def _summaries(rows: Floats, clusters: NDArray[np.int64], count: int, sensor: Floats) -> Floats:
    returns, tops_m, ranges_m, highest = summaries = np.zeros((4, count))
    ranges_m[:] = 2 * RANGE_M
    for n, cluster in enumerate(clusters):
        range_m = np.hypot(rows[n, 0] - sensor[0], rows[n, 1] - sensor[1])
        returns[cluster] += rows[n, COUNT]
        highest[cluster] = max(highest[cluster], rows[n, COUNT])
        tops_m[cluster] = max(tops_m[cluster], rows[n, TOP])
        ranges_m[cluster] = min(ranges_m[cluster], range_m)
    return summaries
