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
from sparse4d_ros.tracking.settings import TrackSettings

STANDING, CRUISING, MANOEUVRING = range(3)
MODES, STATE = 3, 8
MODE_SHARES = np.array([0.5, 0.4, 0.1])
SWITCHES_PER_S = np.array([[0.0, 0.01, 0.03], [0.02, 0.0, 0.2], [0.2, 0.8, 0.0]])  # row to column
ACCELERATION_NOISE = np.array([0.0, 0.1, 4.0])  # m^2/s^3
# The network has a memory of its own, so when it moves a box, it usually knows better than before.
POSITION_DRIFT = np.array([0.04, 0.25, 1.0])  # m^2/s
STANDING_SPEED_M_S = 0.03
UNKNOWN_M = 30.0
UNKNOWN_M_S = np.array([STANDING_SPEED_M_S, 8.0, 8.0])

PERSISTENT_SHARE = 0.5  # of the error's variance
PERSISTENCE_S = np.array([1.5, 1.5, 0.5, 0.5])
FIRST_VELOCITY_ERROR_M_S, SETTLING_S = 3.0, 0.2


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
        mean, covariance = _mix(self.weights[:, None], self.means, self.covariances)
        return mean[:, 0], covariance[:, 0]

    def predicted(self, dt_s: float) -> "Motion":
        flows = self.weights[:, None] * _switches(abs(dt_s)).T  # (N, to, from)
        weights = flows.sum(axis=2)
        means, covariances = _mix(flows / weights[..., None], self.means, self.covariances)
        step, noise = _transitions(dt_s)
        covariances = step @ covariances @ _transposed(step) + noise
        return Motion(weights, (step @ means[..., None])[..., 0], covariances)

    def corrected(self, measured: Floats, errors: Floats, ages_s: Floats) -> "Motion":
        """Take in one box each: (N, 4) positions and velocities, with their `error_axes`."""
        observe, noise = observation(errors)
        cross = observe[:, None] @ self.covariances
        spread = cross @ _transposed(observe)[:, None] + noise[:, None]
        # Until the network has seen an object twice, it can tell that it moves, but not how fast.
        guessed_m_s = FIRST_VELOCITY_ERROR_M_S * np.exp(-ages_s / SETTLING_S)
        spread[:, CRUISING:, [2, 3], [2, 3]] += guessed_m_s[:, None, None] ** 2
        return self._conditioned(
            measured[:, None] - self.means @ _transposed(observe), cross, spread
        )

    def fused(self, other: "Motion") -> "Motion":
        """Take in an independent estimate of the same states, mode by mode."""
        # Both started from the same prior, which must count only once.
        weights = self.weights * other.weights * UNKNOWN_M_S**2 / MODE_SHARES
        prior = Motion(weights / weights.sum(axis=1, keepdims=True), self.means, self.covariances)
        spread = self.covariances + other.covariances
        return prior._conditioned(other.means - self.means, self.covariances, spread)

    def _conditioned(self, residuals: Floats, cross: Floats, spread: Floats) -> "Motion":
        """The Kalman update, given the residuals' covariance with the state and their own."""
        scales, white = _whitened(spread, np.concatenate([cross, residuals[..., None]], axis=-1))
        fits = -(np.log(scales) + 0.5 * white[..., -1] ** 2).sum(axis=2)
        changes = _transposed(white[..., :-1]) @ white
        weights = self.weights * np.exp(fits - fits.max(axis=1, keepdims=True)) + 1e-30
        return Motion(
            weights / weights.sum(axis=1, keepdims=True),
            self.means + changes[..., -1],
            self.covariances - changes[..., :-1],
        )


def error_axes(offsets: Floats, speeds: Floats, settings: TrackSettings) -> Floats:
    """(N, 4, 4): a square root of the covariance of a box's position and velocity.

    Cameras place an object well across the viewing ray and poorly along it, and worse with range.
    """
    ranges_m = np.maximum(np.hypot(offsets[:, 0], offsets[:, 1]), 1e-6)
    along = settings.position_error_m * (0.15 + 0.025 * ranges_m + 0.0006 * ranges_m**2)
    across = settings.position_error_m * (0.25 + 0.008 * ranges_m)
    bearings = np.arctan2(offsets[:, 1], offsets[:, 0])
    cos, sin = np.cos(bearings), np.sin(bearings)
    axes = np.zeros((len(offsets), 4, 4))
    axes[:, 0, 0], axes[:, 0, 1] = along * cos, -across * sin
    axes[:, 1, 0], axes[:, 1, 1] = along * sin, across * cos
    axes[:, 2, 2] = axes[:, 3, 3] = settings.velocity_error_m_s * (0.75 + 0.1 * speeds)
    return axes


def observation(errors: Floats) -> tuple[Floats, Floats]:
    """The matrix that takes a state to the box expected of it, and that box's fresh noise."""
    observe = np.empty((len(errors), 4, STATE))
    observe[..., :4], observe[..., 4:] = np.eye(4), errors * np.sqrt(PERSISTENT_SHARE)
    return observe, (errors * (1 - PERSISTENT_SHARE)) @ _transposed(errors)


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


def _mix(shares: Floats, means: Floats, covariances: Floats) -> tuple[Floats, Floats]:
    """The moments of K mixtures of the modes, with `shares` of shape (N, K, MODES)."""
    origin = means[:, :1]  # map coordinates are too large to square
    offsets = means - origin
    moments = covariances + offsets[..., None] @ offsets[..., None, :]
    mixed = shares @ offsets
    moments = shares @ moments.reshape(-1, MODES, STATE * STATE)
    outer = mixed[..., None] @ mixed[..., None, :]
    return origin + mixed, moments.reshape(outer.shape) - outer


def _whitened(covariances: Floats, columns: Floats) -> tuple[Floats, Floats]:
    """For the Cholesky factor L of each covariance: its diagonal, and L^-1 @ columns.

    By elimination, since LAPACK would wake its threads for milliseconds while torch's still spin.
    """
    size = covariances.shape[-1]
    rows = np.concatenate([covariances, columns], axis=-1).transpose(2, 3, 0, 1).copy()
    for row in range(size):
        rows[row] /= np.sqrt(rows[row, row])
        rows[row + 1 :] -= rows[row, row + 1 : size, None] * rows[row]
    return np.diagonal(rows), rows[:, size:].transpose(2, 3, 0, 1).copy()


def _transposed(matrices: Floats) -> Floats:
    """A copy, since NumPy multiplies small contiguous matrices several times as fast as views."""
    return np.ascontiguousarray(matrices.swapaxes(-1, -2))
