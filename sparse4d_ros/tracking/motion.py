"""Kalman filters for many objects on the ground, each standing, cruising or manoeuvring.

The three modes run side by side and are mixed by how well they explain the boxes (an interacting
multiple model). So a parked car is averaged over seconds, while a braking one is followed at once.

A state is x, y, vx, vy, and then the part of the network's error in those four that persists from
frame to frame, in standard deviations. Without that part, a filter at camera rate would count one
error a dozen times, and claim a precision that it does not have.
"""

from dataclasses import dataclass

import numpy as np

from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.tracking.compiled import compiled
from sparse4d_ros.tracking.kalman import STATE, advance, condition, mixed

STANDING, CRUISING, MANOEUVRING = range(3)
MODES = 3
MODE_SHARES = np.array([0.5, 0.4, 0.1])
SWITCHES_PER_S = np.array([[0.0, 0.01, 0.03], [0.02, 0.0, 0.2], [0.2, 0.8, 0.0]])  # row to column
ACCELERATION_NOISE = np.array([0.0, 0.4, 2.5])  # m^2/s^3
# The network has a memory of its own, so when it moves a box, it usually knows better than before.
POSITION_DRIFT = np.array([0.04, 0.25, 1.0])  # m^2/s
STANDING_SPEED_M_S = 0.03
UNKNOWN_M = 30.0
UNKNOWN_M_S = np.array([STANDING_SPEED_M_S, 8.0, 8.0])

ERROR = 4  # where in a state the persistent error begins
PERSISTENT_SHARE = 0.45  # of the error's variance
PERSISTENCE_S = np.array([2.0, 2.0, 0.5, 0.5])
FIRST_VELOCITY_ERROR_M_S, SETTLING_S = 2.5, 0.2


@dataclass(frozen=True, eq=False)
class MotionFilter:
    weights: Floats  # (N, MODES), each row summing to 1
    means: Floats  # (N, MODES, STATE)
    covariances: Floats  # (N, MODES, STATE, STATE)

    @staticmethod
    def unknown(positions: Floats) -> "MotionFilter":
        """Objects somewhere around `positions`, before their first box."""
        means = np.zeros((len(positions), MODES, STATE))
        means[..., :2] = positions[:, None]
        variances = np.ones_like(means)
        variances[..., :2], variances[..., 2:4] = UNKNOWN_M**2, UNKNOWN_M_S[:, None] ** 2
        weights = np.tile(MODE_SHARES, (len(positions), 1))
        return MotionFilter(weights, means, variances[..., None] * np.eye(STATE))

    @property
    def mean(self) -> Floats:
        return (self.weights[:, None] @ self.means)[:, 0]

    def merged(self) -> tuple[Floats, Floats]:
        """The mean and covariance over all modes."""
        mean, covariance = self._mixed(self.weights[:, None])
        return mean[:, 0], covariance[:, 0]

    def expected_places(self, errors: Floats) -> tuple[Floats, Floats]:
        """Where the next boxes should lie, and the covariance of that."""
        return _expected_places(*self.merged(), errors)

    def predicted(self, dt_s: float) -> "MotionFilter":
        weights, origins = _switched(self.weights, abs(dt_s))
        means, covariances = self._mixed(origins)
        advance(means, covariances, *_transitions(dt_s))
        return MotionFilter(weights, means, covariances)

    def corrected(self, measured: Floats, errors: Floats, ages_s: Floats) -> "MotionFilter":
        """Take in one box each: (N, 4) positions and velocities, with their `error_axes`."""
        return self._conditioned(self.weights, *_readings(measured, errors, ages_s))

    def fused(self, other: "MotionFilter") -> "MotionFilter":
        """Take in an independent estimate of the same states, mode by mode."""
        variances, axes = np.linalg.eigh(other.covariances)
        probes = axes.swapaxes(2, 3)
        # Both started from the same prior, which must count only once.
        weights = self.weights * other.weights * UNKNOWN_M_S**2 / MODE_SHARES
        readings = (probes @ other.means[..., None])[..., 0]
        return self._conditioned(weights, probes, readings, variances)

    def _mixed(self, shares: Floats) -> tuple[Floats, Floats]:
        return mixed(*map(np.ascontiguousarray, (shares, self.means, self.covariances)))

    def _conditioned(self, weights: Floats, *measurements: Floats) -> "MotionFilter":
        means, covariances = self.means.copy(), self.covariances.copy()
        fits = condition(means, covariances, *map(np.ascontiguousarray, measurements))
        fits += np.log(weights)
        weights = np.exp(fits - fits.max(axis=1, keepdims=True)) + 1e-30
        return MotionFilter(weights / weights.sum(axis=1, keepdims=True), means, covariances)


@compiled("(f8[:, :], f8[:, :, :], f8[:, :, :])")
def _expected_places(means: Floats, covariances: Floats, errors: Floats) -> tuple[Floats, Floats]:
    places, spreads = np.zeros((len(means), 2)), np.zeros((len(means), 2, 2))
    observe = np.eye(2, STATE)
    for n in range(len(means)):
        for i, axis in np.ndindex(2, 2):
            observe[i, ERROR + axis] = np.sqrt(PERSISTENT_SHARE) * errors[n, i, axis]
        for i, k in np.ndindex(2, STATE):
            places[n, i] += observe[i, k] * means[n, k]
        for i, j in np.ndindex(2, 2):
            fresh = errors[n, i, 0] * errors[n, j, 0] + errors[n, i, 1] * errors[n, j, 1]
            spread = (1 - PERSISTENT_SHARE) * fresh
            for k in range(STATE):
                for m in range(STATE):
                    spread += observe[i, k] * covariances[n, k, m] * observe[j, m]
            spreads[n, i, j] = spread
    return places, spreads


@compiled("(f8[:, :], f8[:, :, :], f8[:])")
def _readings(measured: Floats, errors: Floats, ages_s: Floats) -> tuple[Floats, Floats, Floats]:
    """Each box as four independent readings, one along each axis of its error, for `condition`."""
    shape = len(measured), MODES, 4
    probes, readings, variances = np.zeros((*shape, STATE)), np.zeros(shape), np.zeros(shape)
    for n, axis in np.ndindex(len(measured), 4):
        x, y, vx, vy = errors[n, :, axis]
        error = np.sqrt(x**2 + y**2 + vx**2 + vy**2)
        # Until the network has seen an object twice, it can tell that it moves, but not how fast.
        guessed_m_s = FIRST_VELOCITY_ERROR_M_S * np.exp(-ages_s[n] / SETTLING_S) if axis >= 2 else 0
        for mode in range(MODES):
            for i in range(4):
                probes[n, mode, axis, i] = errors[n, i, axis] / error
                readings[n, mode, axis] += probes[n, mode, axis, i] * measured[n, i]
            probes[n, mode, axis, ERROR + axis] = np.sqrt(PERSISTENT_SHARE) * error
            variances[n, mode, axis] = (1 - PERSISTENT_SHARE) * error**2
            if mode != STANDING:
                variances[n, mode, axis] += guessed_m_s**2
    return probes, readings, variances


@compiled("(f8[:, :], f8)")
def _switched(weights: Floats, span_s: float) -> tuple[Floats, Floats]:
    """The modes' weights after `span_s`, and the (N, to, from) shares of where each came from."""
    later, origins = np.zeros(weights.shape), np.zeros((len(weights), MODES, MODES))
    for old, new in np.ndindex(MODES, MODES):
        rate = SWITCHES_PER_S[old].sum()
        stay = np.exp(-rate * span_s)
        chance = stay if new == old else SWITCHES_PER_S[old, new] * (1 - stay) / rate
        for n in range(len(weights)):
            origins[n, new, old] = weights[n, old] * chance
            later[n, new] += origins[n, new, old]
    for n, new, old in np.ndindex(origins.shape):
        origins[n, new, old] /= later[n, new]
    return later, origins


@compiled("(f8,)")
def _transitions(dt_s: float) -> tuple[Floats, Floats]:
    span_s = abs(dt_s)
    steps, noises = np.zeros((MODES, STATE, STATE)), np.zeros((MODES, STATE, STATE))
    for mode in range(MODES):
        step, noise, kick = steps[mode], noises[mode], ACCELERATION_NOISE[mode] * span_s
        for position, velocity in ((0, 2), (1, 3)):
            step[position, position] = 1.0
            noise[position, position] = kick * dt_s**2 / 3 + POSITION_DRIFT[mode] * span_s
            if mode == STANDING:
                noise[velocity, velocity] = STANDING_SPEED_M_S**2
            else:
                step[position, velocity], step[velocity, velocity] = dt_s, 1.0
                noise[position, velocity] = noise[velocity, position] = kick * dt_s / 2
                noise[velocity, velocity] = kick
        for axis in range(4):
            kept, error = np.exp(-span_s / PERSISTENCE_S[axis]), ERROR + axis
            step[error, error], noise[error, error] = kept, 1 - kept**2
    return steps, noises
