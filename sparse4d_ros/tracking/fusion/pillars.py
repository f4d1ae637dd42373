"""A lidar's turn as pillars: what stands on the ground in each cell of a grid around the vehicle.

Places are in the base frame at the frame's stamp, and heights are above the ground.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import Floats, invert
from sparse4d_ros.geometry.scans import Footprint, Scan
from sparse4d_ros.messages.clouds import LONGEST_TURN_S, times_of
from sparse4d_ros.sensors.poses.model_frame import ground_under
from sparse4d_ros.tracking.compiled import compiled

Points: TypeAlias = NDArray[np.float32]  # (4, N): x, y, z and time

REACH_M = 60  # the ground's cells are 1 m wide
CELL_M, CELLS = 0.2, 600
LAYER_M, LAYERS = 0.25, 32  # the lowest layer is the ground's
OUTLINE_M = 2.2  # what is higher may overhang
STEP_M, SLOPE = 0.15, 0.03  # how the ground may rise
BEARINGS = 180
X, Y, TIME, TOP, GROUND, COUNT = range(6)


class Pillars(NamedTuple):
    rows: Floats  # (P, 6). X, Y and TIME are those of the return that is nearest to the sensor
    sensor: Floats  # (3,)
    reach_m: Floats  # (BEARINGS,): to the farthest return, be it of the ground
    upward: float  # the slope of the highest beam
    time_s: float  # of the turn's middle, from the frame's stamp
    returns: int


def pillars_of(scan: Scan, frame: Frame, body: Footprint) -> Pillars:
    points = np.empty((4, len(scan.records)), np.float32)
    for axis, name in enumerate("xyz"):
        points[axis] = scan.records[name]
    points[3] = times_of(scan.records, scan.stamp_ns)
    now_from_then = invert(frame.fixed_from_base) @ scan.fixed_from_base
    lowest, highest = _place(
        points, scan.base_from_sensor, now_from_then, np.array(scan.twist, float), np.array(body)
    )
    ground = _ground(lowest, highest, ground_under(frame.base_from_model))
    sensor = (now_from_then @ scan.base_from_sensor)[:3, 3]
    rows = _stack(points, ground, sensor)
    rows[:, TIME] += (lead_s := (scan.stamp_ns - frame.stamp_ns) / 1e9)

    stride = points.shape[1] // 8000 * 2 + 1  # odd, so as to meet every beam
    x, y, z, times = points[:, ::stride][:, np.isfinite(points[0, ::stride])]
    x, y, reach_m = x - sensor[0], y - sensor[1], np.zeros(BEARINGS)
    ranges_m = np.hypot(x, y).astype(float)
    np.maximum.at(reach_m, bearing_bins(x, y), ranges_m)
    upward = float(((z - sensor[2]) / np.maximum(ranges_m, 3)).max(initial=0))
    time_s = lead_s + float(times.sum()) / max(len(x), 1)
    return Pillars(rows, sensor, reach_m, upward, time_s, len(x) * stride)


def bearing_bins(x: Floats, y: Floats) -> NDArray[np.int64]:
    return (np.arctan2(y, x) * (BEARINGS / 2 / np.pi) + BEARINGS).astype(np.int64) % BEARINGS


@compiled("(f4[:, ::1], f8[:, :], f8[:, :], f8[:], f8[:])")
def _place(
    points: Points, mount: Floats, since: Floats, twist: Floats, body: Floats
) -> tuple[Floats, Floats]:
    """Moves the points in place, and sets x to NaN for those that are of no use.

    Returns the lowest and the highest z in each square metre.
    """
    lowest = np.full((2 * REACH_M, 2 * REACH_M), np.inf)
    highest = -lowest
    for n in range(points.shape[1]):
        a, b, c, time_s = points[0, n], points[1, n], points[2, n], points[3, n]
        points[0, n] = np.nan
        u = mount[0, 0] * a + mount[0, 1] * b + mount[0, 2] * c + mount[0, 3]
        v = mount[1, 0] * a + mount[1, 1] * b + mount[1, 2] * c + mount[1, 3]
        w = mount[2, 0] * a + mount[2, 1] * b + mount[2, 2] * c + mount[2, 3]
        if (body[0] < u < body[1] and body[2] < v < body[3]) or a == b == c == 0:
            continue
        turn = twist[2] * time_s
        cos = 1 - turn * turn / 2
        u, v = cos * u - turn * v + twist[0] * time_s, cos * v + turn * u + twist[1] * time_s
        x = since[0, 0] * u + since[0, 1] * v + since[0, 2] * w + since[0, 3]
        y = since[1, 0] * u + since[1, 1] * v + since[1, 2] * w + since[1, 3]
        z = since[2, 0] * u + since[2, 1] * v + since[2, 2] * w + since[2, 3]
        if x * x + y * y + z * z < (REACH_M - 1) ** 2 and abs(time_s) < 2 * LONGEST_TURN_S:
            points[0, n], points[1, n], points[2, n] = x, y, z
            i, j = int(x + REACH_M), int(y + REACH_M)
            lowest[i, j], highest[i, j] = min(lowest[i, j], z), max(highest[i, j], z)
    return lowest, highest


@compiled("(f8[:, :], f8[:, :], f8)")
def _ground(lowest: Floats, highest: Floats, start_m: float) -> Floats:
    """Followed outward from the vehicle, so that no roof and no reflection is taken for it."""
    ground, unseen_m = np.full(lowest.shape, start_m), np.zeros(lowest.shape)
    for di, dj in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
        for a, b in np.ndindex(REACH_M, REACH_M):
            i, j = REACH_M + a * di, REACH_M + b * dj
            inner = i - di * (2 * a > b), j - dj * (2 * b > a)
            rise, gap_m = lowest[i, j] - ground[inner], unseen_m[inner] + 1
            is_flat = highest[i, j] - lowest[i, j] < LAYER_M
            if -2 * (STEP_M + SLOPE * gap_m) < rise < STEP_M + SLOPE * gap_m * is_flat:
                ground[i, j], unseen_m[i, j] = lowest[i, j], 0
            else:
                ground[i, j], unseen_m[i, j] = ground[inner], gap_m
    return ground


@compiled("(f4[:, ::1], f8[:, :], f8[:])")
def _stack(points: Points, ground: Floats, sensor: Floats) -> Floats:
    most = min(points.shape[1], CELLS**2) + 1
    grid, count = np.zeros((CELLS, CELLS), np.int32), 0
    rows, layers, nearest = np.empty((most, 6)), np.empty(most, np.int64), np.empty(most)
    for n in range(points.shape[1]):
        x, y = points[0, n], points[1, n]
        if np.isnan(x):
            continue
        floor = ground[int(x + REACH_M), int(y + REACH_M)]
        height = points[2, n] - floor
        if not LAYER_M < height < LAYER_M * LAYERS:
            continue
        i, j = int((x + REACH_M) * (1 / CELL_M)), int((y + REACH_M) * (1 / CELL_M))
        row = grid[i, j]
        if not row:
            count += 1
            row = grid[i, j] = count
            rows[row, GROUND], rows[row, COUNT], layers[row], nearest[row] = floor, 0, 0, np.inf
        layers[row] |= 1 << int(height / LAYER_M)
        if height < OUTLINE_M:
            rows[row, COUNT] += 1
            square = (x - sensor[0]) ** 2 + (y - sensor[1]) ** 2
            if square < nearest[row]:
                rows[row, X], rows[row, Y], rows[row, TIME] = x, y, points[3, n]
                nearest[row] = square
    standing = np.flatnonzero(rows[1 : count + 1, COUNT]) + 1
    for row in standing:  # a gap that is wider than the beams' parts a thing from the tree above it
        top, gap = 0, 3 + int(0.03 * np.sqrt(nearest[row]) / LAYER_M)
        for layer in range(LAYERS):
            if layers[row] >> layer & 1 and (not top or layer - top <= gap):
                top = layer
        rows[row, TOP] = (top + 1) * LAYER_M
    return rows[standing]
