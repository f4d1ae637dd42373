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

PERSISTENT_SHARE = 0.45  # of the error's variance
PERSISTENCE_S = np.array([2.0, 2.0, 0.5, 0.5])
FIRST_VELOCITY_ERROR_M_S, SETTLING_S = 2.5, 0.2


@dataclass(frozen=True, eq=False)
class Motion:
    weights: Floats  # (N, MODES), each row summing to 1
    means: Floats  # (N, MODES, STATE)
    covariances: Floats  # (N, MODES, STATE, STATE)

    @staticmethod
    def unknown(positions: Floats) -> "Motion":
        """Objects somewhere around `positions`, before their first box."""
        means = np.zeros((len(positions), MODES, STATE))
        means[..., :2] = positions[:, None]
        variances = np.ones_like(means)
        variances[..., :2], variances[..., 2:4] = UNKNOWN_M**2, UNKNOWN_M_S[:, None] ** 2
        weights = np.tile(MODE_SHARES, (len(positions), 1))
        return Motion(weights, means, variances[..., None] * np.eye(STATE))

    @property
    def mean(self) -> Floats:
        return (self.weights[:, None] @ self.means)[:, 0]

    def merged(self) -> tuple[Floats, Floats]:
        """The mean and covariance over all modes."""
        mean, covariance = self._mixed(self.weights[:, None])
        return mean[:, 0], covariance[:, 0]

    def expected_places(self, errors: Floats) -> tuple[Floats, Floats]:
        """Where the next boxes should lie, and the covariance of that."""
        mean, covariance = self.merged()
        observe, axes = _observation(errors)[:, :2], errors[:, :2, :2]
        spread = observe @ covariance @ _transposed(observe)
        spread += (1 - PERSISTENT_SHARE) * axes @ _transposed(axes)
        return (observe @ mean[..., None])[..., 0], spread

    def predicted(self, dt_s: float) -> "Motion":
        flows = self.weights[:, None] * _switches(abs(dt_s)).T  # (N, to, from)
        weights = flows.sum(axis=2)
        means, covariances = self._mixed(flows / weights[..., None])
        advance(means, covariances, *_transitions(dt_s))
        return Motion(weights, means, covariances)

    def corrected(self, measured: Floats, errors: Floats, ages_s: Floats) -> "Motion":
        """Take in one box each: (N, 4) positions and velocities, with their `error_axes`."""
        squares = (errors**2).sum(axis=1)
        onto_axes = _transposed(errors) / np.sqrt(squares)[..., None]
        probes = onto_axes @ _observation(errors)
        readings = (onto_axes @ measured[..., None])[..., 0]
        probes, readings, variances = (
            np.repeat(same[:, None], MODES, axis=1)
            for same in (probes, readings, (1 - PERSISTENT_SHARE) * squares)
        )
        # Until the network has seen an object twice, it can tell that it moves, but not how fast.
        guessed_m_s = FIRST_VELOCITY_ERROR_M_S * np.exp(-ages_s / SETTLING_S)
        variances[:, CRUISING:, 2:] += guessed_m_s[:, None, None] ** 2
        return self._conditioned(self.weights, probes, readings, variances)

    def fused(self, other: "Motion") -> "Motion":
        """Take in an independent estimate of the same states, mode by mode."""
        variances, axes = np.linalg.eigh(other.covariances)
        probes = _transposed(axes)
        # Both started from the same prior, which must count only once.
        weights = self.weights * other.weights * UNKNOWN_M_S**2 / MODE_SHARES
        readings = (probes @ other.means[..., None])[..., 0]
        return self._conditioned(weights, probes, readings, variances)

    def _mixed(self, shares: Floats) -> tuple[Floats, Floats]:
        return mixed(*map(np.ascontiguousarray, (shares, self.means, self.covariances)))

    def _conditioned(self, weights: Floats, *measurements: Floats) -> "Motion":
        means, covariances = self.means.copy(), self.covariances.copy()
        fits = condition(means, covariances, *map(np.ascontiguousarray, measurements))
        fits += np.log(weights)
        weights = np.exp(fits - fits.max(axis=1, keepdims=True)) + 1e-30
        return Motion(weights / weights.sum(axis=1, keepdims=True), means, covariances)


def _observation(errors: Floats) -> Floats:
    """The matrices that take a state to the box expected of it."""
    observe = np.empty((len(errors), 4, STATE))
    observe[..., :4], observe[..., 4:] = np.eye(4), errors * np.sqrt(PERSISTENT_SHARE)
    return observe


def _switches(dt_s: float) -> Floats:
    rates = SWITCHES_PER_S.sum(axis=1)
    stay = np.exp(-rates * dt_s)
    return np.diag(stay) + SWITCHES_PER_S * ((1 - stay) / rates)[:, None]


def _transitions(dt_s: float) -> tuple[Floats, Floats]:
    span_s = abs(dt_s)
    kept = np.exp(-span_s / PERSISTENCE_S)
    kicks = ACCELERATION_NOISE * span_s
    step, noise = np.zeros((2, MODES, STATE, STATE))
    step[:], noise[:] = np.diag([1, 1, 1, 1, *kept]), np.diag([0, 0, 0, 0, *(1 - kept**2)])
    for position, velocity in ((0, 2), (1, 3)):
        step[CRUISING:, position, velocity] = dt_s
        noise[:, position, position] = kicks * dt_s**2 / 3 + POSITION_DRIFT * span_s
        noise[:, position, velocity] = noise[:, velocity, position] = kicks * dt_s / 2
        noise[:, velocity, velocity] = kicks
        step[STANDING, velocity, velocity] = 0.0
        noise[STANDING, velocity, velocity] = STANDING_SPEED_M_S**2
    return step, noise


def _transposed(matrices: Floats) -> Floats:
    """A copy, since NumPy multiplies small contiguous matrices several times as fast as views."""
    return np.ascontiguousarray(matrices.swapaxes(-1, -2))
