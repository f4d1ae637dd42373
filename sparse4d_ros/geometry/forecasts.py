"""Where tracks will be in the next seconds, judged from their own motion. There is no map."""

from typing import NamedTuple

import numpy as np

from sparse4d_ros.geometry.poses import Floats, yaw_rotations
from sparse4d_ros.geometry.results import Tracks

STEP_S, STEPS = 0.5, 6
TIMES_S = STEP_S * np.arange(1, STEPS + 1, dtype=np.float64)
TURN_LASTS_S, ACCELERATION_LASTS_S = 3.0, 1.5  # both die away
NOISE_M_S2 = 0.7  # a smaller acceleration is more likely the boxes' noise
# Unforeseen acceleration, along the path and across it: at rest, and for each m/s of speed.
SURPRISE_M_S2, SURPRISE_PER_S = np.array([0.15, 0.1]), np.array([0.06, 0.04])
FASTEST_M_S = 8.0  # beyond this, speed brings no more surprise
TURN_DOUBT = 0.7  # a turn may end or tighten: this share of its sideways acceleration is added


class Forecasts(NamedTuple):
    """At each of TIMES_S, in the tracks' frame as it stands now."""

    centers: Floats  # (N, STEPS, 3)
    yaws: Floats  # (N, STEPS)
    covariances: Floats  # (N, STEPS, 2, 2), on the ground


def forecast(tracks: Tracks) -> Forecasts:
    speeds = np.hypot(*tracks.velocities[:, :2].T)
    courses = np.where(
        tracks.stationary, tracks.yaws, np.arctan2(tracks.velocities[:, 1], tracks.velocities[:, 0])
    )
    ahead = yaw_rotations(courses)[:, :, 0]
    speeding_up = (tracks.accelerations * ahead).sum(axis=1)
    speeding_up *= speeding_up**2 / (speeding_up**2 + NOISE_M_S2**2)

    middles_s = TIMES_S - STEP_S / 2
    headings = courses[:, None] + np.outer(tracks.yaw_rates, _fading(middles_s, TURN_LASTS_S))
    gained = np.outer(speeding_up, _fading(middles_s, ACCELERATION_LASTS_S))
    strides = STEP_S * np.maximum(speeds[:, None] + gained, 0)  # braking ends at rest
    turns = yaw_rotations(headings.ravel()).reshape(-1, STEPS, 3, 3)
    centers = tracks.centers[:, None] + np.cumsum(strides[..., None] * turns[..., 0], axis=1)

    surprises = SURPRISE_M_S2 + np.outer(np.minimum(speeds, FASTEST_M_S), SURPRISE_PER_S)
    surprises += (np.abs(tracks.yaw_rates) * speeds * TURN_DOUBT)[:, None]
    axes = turns[..., :2, :2] * (surprises[:, None, None] * TIMES_S[:, None, None] ** 2 / 2)
    covariances = (
        tracks.position_covariances[:, None, :2, :2]
        + tracks.velocity_covariances[:, None, :2, :2] * TIMES_S[:, None, None] ** 2
        + axes @ axes.swapaxes(2, 3)
    )
    yaws = tracks.yaws[:, None] + np.outer(tracks.yaw_rates, _fading(TIMES_S, TURN_LASTS_S))
    return Forecasts(centers, yaws, covariances)


def _fading(times_s: Floats, lasts_s: float) -> Floats:
    """What a rate of 1 adds up to while it dies away."""
    return -lasts_s * np.expm1(-times_s / lasts_s)
