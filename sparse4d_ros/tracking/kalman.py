"""The algebra of Gaussian states, for N objects with several modes each."""

import numba
import numpy as np

from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.tracking.compiled import compiled

STATE = 8

_3D, _4D = numba.float64[:, :, ::1], numba.float64[:, :, :, ::1]


@compiled((_3D, _3D, _4D))
def mixed(shares: Floats, means: Floats, covariances: Floats) -> tuple[Floats, Floats]:
    """The moments of K mixtures of each object's modes, with `shares` of shape (N, K, modes)."""
    count, mixtures, modes = shares.shape
    centres = np.zeros((count, mixtures, STATE))
    spreads = np.zeros((count, mixtures, STATE, STATE))
    offset = np.empty(STATE)
    for n, k in np.ndindex(count, mixtures):
        centre, spread = centres[n, k], spreads[n, k]
        for mode in range(modes):
            for i in range(STATE):
                centre[i] += shares[n, k, mode] * means[n, mode, i]
        for mode in range(modes):
            share, covariance = shares[n, k, mode], covariances[n, mode]
            for i in range(STATE):
                offset[i] = means[n, mode, i] - centre[i]
            for i in range(STATE):
                for j in range(STATE):
                    spread[i, j] += share * (covariance[i, j] + offset[i] * offset[j])
    return centres, spreads


@compiled((_3D, _4D, _3D, _3D))
def advance(means: Floats, covariances: Floats, steps: Floats, noises: Floats) -> None:
    """The Kalman prediction, in place, with a step matrix and its noise for each mode."""
    moved, half = np.empty(STATE), np.empty((STATE, STATE))
    for mode, step in enumerate(steps):
        rows, columns = np.nonzero(step)  # a sixth of it
        for n in range(len(means)):
            mean, covariance = means[n, mode], covariances[n, mode]
            moved[:], half[:] = 0.0, 0.0
            for entry in range(len(rows)):
                i, k = rows[entry], columns[entry]
                moved[i] += step[i, k] * mean[k]
                for j in range(STATE):
                    half[i, j] += step[i, k] * covariance[k, j]
            for i in range(STATE):
                mean[i] = moved[i]
                for j in range(STATE):
                    covariance[i, j] = noises[mode, i, j]
            for entry in range(len(rows)):
                i, k = rows[entry], columns[entry]
                for j in range(STATE):
                    covariance[i, j] += step[i, k] * half[j, k]


@compiled((_3D, _4D, _4D, _3D, _3D))
def condition(
    means: Floats, covariances: Floats, probes: Floats, readings: Floats, variances: Floats
) -> Floats:
    """The Kalman update, in place. Returns each mode's log likelihood, up to a constant.

    Each of the (N, modes, K) readings is its probe times the state, plus noise of its own variance.
    """
    fits, cross = np.zeros(means.shape[:2]), np.empty(STATE)
    for n, mode, k in np.ndindex(readings.shape):
        mean, covariance, probe = means[n, mode], covariances[n, mode], probes[n, mode, k]
        residual, spread = readings[n, mode, k], variances[n, mode, k]
        cross[:] = 0.0
        for i in range(STATE):
            for j in range(STATE):
                cross[j] += probe[i] * covariance[i, j]
        for i in range(STATE):
            residual -= probe[i] * mean[i]
            spread += probe[i] * cross[i]
        for i in range(STATE):
            gain = cross[i] / spread
            mean[i] += gain * residual
            for j in range(STATE):
                covariance[i, j] -= gain * cross[j]
        fits[n, mode] -= 0.5 * (np.log(spread) + residual**2 / spread)
    return fits
