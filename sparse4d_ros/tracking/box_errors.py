"""How far off a source's boxes are expected to be."""

from dataclasses import dataclass

import numpy as np

from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.tracking.compiled import compiled

TYPICAL_PROBABILITY = 0.7  # of a box with the source's usual error
SURE = 0.5  # a box this probable is no second guess


@dataclass(frozen=True)
class ErrorModel:
    """Standard deviations. Each is a polynomial, with its constant first."""

    along_m: tuple[float, ...]  # the viewing ray, by range
    across_m: tuple[float, ...]
    velocity_m_s: tuple[float, ...] = (1.0,)  # by speed
    # A distance that is judged from a picture stays wrong for seconds, and comes with echoes.
    from_pictures: bool = False
    guesses_speed: bool = False  # it can tell that an object moves, but not how fast

    def axes(self, offsets: Floats, speeds: Floats, probabilities: Floats) -> Floats:
        """(N, 4, 4): a square root of the covariance of a box's position and velocity.

        The columns are the position's error along the ray and across it, then the velocity's. A
        faint box is further off, so a track that began on faint ones gives way to a sure one.
        """
        terms = (np.array(t, float) for t in (self.along_m, self.across_m, self.velocity_m_s))
        return _axes(offsets, speeds, probabilities, *terms)


def camera_errors(position_m: float, velocity_m_s: float) -> ErrorModel:
    """For a detector with that mATE and mAVE. Cameras see direction well and distance poorly."""
    position_m, velocity_m_s = max(position_m, 0.01), max(velocity_m_s, 0.01)
    return ErrorModel(
        along_m=(0.2 * position_m, 0.025 * position_m, 0.0005 * position_m),
        across_m=(0.28 * position_m, 0.008 * position_m),
        velocity_m_s=(0.8 * velocity_m_s, 0.1 * velocity_m_s),
        from_pictures=True,
    )


LIDAR_ERRORS = ErrorModel(along_m=(0.1, 0.004), across_m=(0.1, 0.004), velocity_m_s=(0.25, 0.03))


@compiled("(f8[:], f8)")
def _polynomial(terms: Floats, x: float) -> float:
    value = 0.0
    for term in terms[::-1]:
        value = value * x + term
    return value


@compiled("(f8[:, :], f8[:], f8[:], f8[:], f8[:], f8[:])")
def _axes(
    offsets: Floats,
    speeds: Floats,
    probabilities: Floats,
    along_m: Floats,
    across_m: Floats,
    velocity_m_s: Floats,
) -> Floats:
    axes = np.zeros((len(offsets), 4, 4))
    for n in range(len(offsets)):
        x, y = offsets[n]
        range_m, bearing = np.hypot(x, y), np.arctan2(y, x)
        doubt = np.sqrt(TYPICAL_PROBABILITY / max(probabilities[n], 0.01))
        cos, sin = doubt * np.cos(bearing), doubt * np.sin(bearing)
        place = _polynomial(along_m, range_m), _polynomial(across_m, range_m)
        speed = _polynomial(velocity_m_s, speeds[n])
        for i, (along, across) in ((0, place), (2, (speed, speed))):
            axes[n, i, i], axes[n, i, i + 1] = along * cos, -across * sin
            axes[n, i + 1, i], axes[n, i + 1, i + 1] = along * sin, across * cos
    return axes
