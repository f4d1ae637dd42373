"""How far off the network's boxes are expected to be."""

import numpy as np

from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.tracking.compiled import compiled
from sparse4d_ros.tracking.settings import TrackSettings

TYPICAL_PROBABILITY = 0.7  # of a box with the model's usual error
SURE = 0.5  # a box this probable is no second guess


def error_axes(
    offsets: Floats, speeds: Floats, probabilities: Floats, settings: TrackSettings
) -> Floats:
    """(N, 4, 4): a square root of the covariance of a box's position and velocity.

    Cameras place an object well across the viewing ray and poorly along it, and worse with range.
    A faint box is further off, so a track that began on faint ones gives way to the first sure one.
    """
    scales = settings.position_error_m, settings.velocity_error_m_s
    return _error_axes(offsets, speeds, probabilities, *scales)


@compiled("(f8[:, :], f8[:], f8[:], f8, f8)")
def _error_axes(
    offsets: Floats, speeds: Floats, probabilities: Floats, error_m: float, error_m_s: float
) -> Floats:
    axes = np.zeros((len(offsets), 4, 4))
    for n in range(len(offsets)):
        x, y = offsets[n]
        range_m, bearing = np.hypot(x, y), np.arctan2(y, x)
        doubt = np.sqrt(TYPICAL_PROBABILITY / probabilities[n])
        along = doubt * error_m * (0.2 + 0.025 * range_m + 0.0005 * range_m**2)
        across = doubt * error_m * (0.28 + 0.008 * range_m)
        axes[n, 0, 0], axes[n, 0, 1] = along * np.cos(bearing), -across * np.sin(bearing)
        axes[n, 1, 0], axes[n, 1, 1] = along * np.sin(bearing), across * np.cos(bearing)
        axes[n, 2, 2] = axes[n, 3, 3] = doubt * error_m_s * (0.8 + 0.1 * speeds[n])
    return axes
