"""Kalman filters for many objects on the ground, each standing, cruising or manoeuvring.

The three modes run side by side and are mixed by how well they explain the boxes (an interacting
multiple model). So a parked car is averaged over seconds, while a braking one is followed at once.

A state is x, y, vx, vy, and then the part of the cameras' error in those four that persists from
frame to frame, in standard deviations. Without that part, a filter at camera rate would count one
error a dozen times, and claim a precision that it does not have.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.tracking.compiled import compiled
from sparse4d_ros.tracking.kalman import STATE, advance, condition, mixed
from sparse4d_ros.tracking.sources import Mask

STANDING, CRUISING, MANOEUVRING = range(3)
MODES = 3
MODE_SHARES = np.array([0.5, 0.4, 0.1])
SWITCHES_PER_S = np.array([[0.0, 0.01, 0.03], [0.02, 0.0, 0.2], [0.2, 0.8, 0.0]])  # row to column
ACCELERATION_NOISE = np.array([0.0, 0.4, 2.5])  # m^2/s^3
# The network has a memory of its own, so when it moves a box, it usually knows better than before.
POSITION_DRIFT = np.array([0.04, 0.25, 1.0])  # m^2/s
STANDING_SPEED_M_S = 0.03
UNKNOWN_M, ANY_SPEED_M_S = 30.0, 8.0
UNKNOWN_M_S = np.array([STANDING_SPEED_M_S, ANY_SPEED_M_S, ANY_SPEED_M_S])

ERROR = 4  # where in a state the persistent error begins
PERSISTENT_SHARE = 0.45  # of the error's variance
PERSISTENCE_S = np.array([2.0, 2.0, 0.5, 0.5])
FIRST_VELOCITY_ERROR_M_S, SETTLING_S = 2.5, 0.2


class Readings(NamedTuple):
    """How one source's boxes stand to the states."""

    errors: Floats  # (N, 4, 4), from `ErrorModel.axes`
    persistent: bool
    lag_s: float  # a late box shows where its object was that long ago


@dataclass(frozen=True, eq=False)
class MotionFilter:
    weights: Floats  # (N, MODES), each row summing to 1
    means: Floats  # (N, MODES, STATE)
    covariances: Floats  # (N, MODES, STATE, STATE)

    @staticmethod
    def unknown(positions: Floats, velocity_covariances: Floats) -> "MotionFilter":
        """Objects somewhere around `positions`, before their first box."""
        means = np.zeros((len(positions), MODES, STATE))
        means[..., :2] = positions[:, None]
        variances = np.ones_like(means)
        variances[..., :2], variances[..., 2:4] = UNKNOWN_M**2, UNKNOWN_M_S[:, None] ** 2
        weights = np.tile(MODE_SHARES, (len(positions), 1))
        covariances = variances[..., None] * np.eye(STATE)
        covariances[:, CRUISING:, 2:4, 2:4] = velocity_covariances[:, None]
        return MotionFilter(weights, means, covariances)

    @property
    def mean(self) -> Floats:
        return (self.weights[:, None] @ self.means)[:, 0]

    def merged(self) -> tuple[Floats, Floats]:
        """The mean and covariance over all modes."""
        mean, covariance = self._mixed(self.weights[:, None])
        return mean[:, 0], covariance[:, 0]

    def expected_places(self, readings: Readings) -> tuple[Floats, Floats]:
        """Where the boxes should lie in each mode, and the covariance of that."""
        return _expected_places(self.means, self.covariances, *_probes(*readings))

    def predicted(self, dt_s: float) -> "MotionFilter":
        weights, origins = _switched(self.weights, abs(dt_s))
        means, covariances = self._mixed(origins)
        advance(means, covariances, *_transitions(dt_s))
        return MotionFilter(weights, means, covariances)

    def corrected(
        self, readings: Readings, measured: Floats, axes: Mask, known_s: Floats
    ) -> "MotionFilter":
        """Take in (N, 4) positions and velocities, along those of the errors' `axes`."""
        probes, variances, directions = _probes(*readings)
        variances[:, CRUISING:, 2:] += (FIRST_VELOCITY_ERROR_M_S * np.exp(-known_s / SETTLING_S))[
            :, None, None
        ] ** 2
        values = np.broadcast_to(measured[:, None] @ directions, variances.shape)
        return self._conditioned(
            self.weights, *(a[:, :, axes] for a in (probes, values, variances))
        )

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


@compiled("(f8[:, :, :], b1, f8)")
def _probes(errors: Floats, persistent: bool, lag_s: float) -> tuple[Floats, Floats, Floats]:
    """A box is four independent readings, one along each axis of its error.

    Returns their probes and variances in each mode, for `condition`, and the axes' directions.
    """
    shape, share = (len(errors), MODES, 4), PERSISTENT_SHARE * persistent
    probes, variances = np.zeros((*shape, STATE)), np.zeros(shape)
    directions = np.zeros(errors.shape)
    for n, axis in np.ndindex(len(errors), 4):
        x, y, vx, vy = errors[n, :, axis]
        error = np.sqrt(x**2 + y**2 + vx**2 + vy**2)
        for i in range(4):
            directions[n, i, axis] = errors[n, i, axis] / error
        for mode in range(MODES):
            probe, kick = probes[n, mode, axis], ACCELERATION_NOISE[mode] * lag_s
            for i in range(4):
                probe[i] = directions[n, i, axis]
            probe[2] -= lag_s * probe[0]
            probe[3] -= lag_s * probe[1]
            probe[ERROR + axis] = np.sqrt(share) * error
            since = kick if axis >= 2 else kick * lag_s**2 / 3 + POSITION_DRIFT[mode] * lag_s
            variances[n, mode, axis] = (1 - share) * error**2 + since
    return probes, variances, directions


@compiled("(f8[:, :, :], f8[:, :, :, :], f8[:, :, :, :], f8[:, :, :], f8[:, :, :])")
def _expected_places(
    means: Floats, covariances: Floats, probes: Floats, variances: Floats, directions: Floats
) -> tuple[Floats, Floats]:
    places, spreads = np.zeros((len(means), MODES, 2)), np.zeros((len(means), MODES, 2, 2))
    observe = np.empty((2, STATE))
    for n, mode in np.ndindex(len(means), MODES):
        turn, probe, noise = directions[n], probes[n, mode], variances[n, mode]
        for i, k in np.ndindex(2, STATE):
            observe[i, k] = turn[i, 0] * probe[0, k] + turn[i, 1] * probe[1, k]
            places[n, mode, i] += observe[i, k] * means[n, mode, k]
        for i, j in np.ndindex(2, 2):
            spread = turn[i, 0] * turn[j, 0] * noise[0] + turn[i, 1] * turn[j, 1] * noise[1]
            for k in range(STATE):
                for m in range(STATE):
                    spread += observe[i, k] * covariances[n, mode, k, m] * observe[j, m]
            spreads[n, mode, i, j] = spread
    return places, spreads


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
