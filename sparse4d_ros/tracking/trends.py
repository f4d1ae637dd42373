"""Acceleration and yaw rate: running means of the changes in velocity and yaw."""

import numpy as np

from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.tracking.columns import Table
from sparse4d_ros.tracking.motion import STANDING
from sparse4d_ros.tracking.shapes import YAW

MEMORY_S = 0.6
SETTLED_S = 0.7  # until this age, corrections only put the first guesses right
COURSE_M_S = 4.0  # from this speed, the path shows a turn better than the boxes' headings do
TIGHTEST_TURN_M = 4.0
STATIONARY = 0.7  # the probability of standing


def fade(tracks: Table, span_s: float) -> None:
    tracks["trends"] *= np.exp(-span_s / MEMORY_S)


def follow(tracks: Table, period_s: float) -> None:
    """The tracks have just been corrected, by a source that looks that often."""
    values = np.column_stack([tracks["velocity"], tracks["shape"][:, YAW]])
    changes, tracks["followed"] = values - tracks["followed"], values
    changes[:, 2] = (changes[:, 2] + np.pi / 2) % np.pi - np.pi / 2  # a swap of ends is no turn
    spans_s = np.maximum(tracks["unseen_s"], max(period_s, 1e-3))
    gains = -np.expm1(-spans_s / MEMORY_S) / spans_s * (tracks["age_s"] > SETTLED_S)
    tracks["trends"] += gains[:, None] * changes


def rates_of(tracks: Table) -> tuple[Floats, Floats]:
    """Accelerations on the ground, and yaw rates. What does not move does not turn."""
    moving = 1 - tracks["weights"][:, STANDING]
    (vx, vy), (ax, ay, turning) = tracks["velocity"].T, tracks["trends"].T
    squares = vx**2 + vy**2
    yaw_rates = (vx * ay - vy * ax + COURSE_M_S**2 * turning) / (squares + COURSE_M_S**2)
    limits = np.sqrt(squares) / TIGHTEST_TURN_M
    return moving[:, None] * tracks["trends"][:, :2], np.clip(yaw_rates, -limits, limits)


def are_stationary(tracks: Table) -> np.ndarray:
    return np.asarray(tracks["weights"][:, STANDING] > STATIONARY)
