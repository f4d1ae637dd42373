"""A track's z, length, width, height and yaw, each with a scalar Kalman filter.

The yaw is filtered as an axis, and a vote decides which end is the front. All changes are in place.
"""

import numpy as np
from numpy.typing import NDArray

from sparse4d_ros.geometry.boxes import Boxes
from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.tracking.compiled import compiled

Z, SIZE, YAW = 0, slice(1, 4), 4
SHAPE_ERROR = np.array([0.2, 0.3, 0.15, 0.15, 0.2])
DRIFT_PER_S = np.array([0.02, 0.01, 0.0025, 0.0025, 0.01])
DRIFT_PER_M = np.array([0.02, 0.0, 0.0, 0.0, 0.03])  # slopes and bends
CLEARLY_MOVING_M_S = 2.0


def shapes_of(boxes: Boxes) -> Floats:
    return np.column_stack([boxes.centers[:, 2], np.maximum(boxes.sizes, 0.05), boxes.yaws])


def drift(variances: Floats, speeds: Floats, span_s: float) -> None:
    variances += (DRIFT_PER_S + DRIFT_PER_M * speeds[:, None]) * span_s


@compiled("(f8[:, :], f8[:, :], f8[:, :], f8[:, :])")
def correct(
    shapes: Floats, variances: Floats, measured: Floats, noises: Floats
) -> NDArray[np.bool_]:
    """Returns whether the `measured` shapes face the same way along the axis."""
    agrees = np.empty(len(shapes), np.bool_)
    for n, part in np.ndindex(shapes.shape):
        residual = measured[n, part] - shapes[n, part]
        if part == YAW:
            agrees[n] = np.cos(residual) > 0
            residual = (residual + np.pi / 2) % np.pi - np.pi / 2
        gain = variances[n, part] / (variances[n, part] + noises[n, part])
        shapes[n, part] += gain * residual
        variances[n, part] *= 1 - gain
    return agrees


@compiled("(f8[:, :], f8[:, :], f8[:, :], f8[:], b1[:])")
def vote_on_front(
    votes: Floats,
    shapes: Floats,
    velocities: Floats,
    confidences: Floats,
    agrees: NDArray[np.bool_],
) -> None:
    """The two columns of `votes` are for the yaw and for its opposite."""
    for n in range(len(votes)):
        confidence, side = min(max(confidences[n], 0.55), 1.0), 0 if agrees[n] else 1
        votes[n, side] += confidence
        votes[n, 1 - side] += 1 - confidence
        yaw = shapes[n, YAW]
        forward_m_s = velocities[n, 0] * np.cos(yaw) + velocities[n, 1] * np.sin(yaw)
        if abs(forward_m_s) > CLEARLY_MOVING_M_S:  # few things reverse fast
            votes[n, 0 if forward_m_s > 0 else 1] += 0.5


@compiled("(f8[:, :], f8[:, :], f8)")
def face_the_majority(votes: Floats, shapes: Floats, lead: float) -> None:
    for n in range(len(votes)):
        if votes[n, 1] > lead * votes[n, 0]:
            shapes[n, YAW] += np.pi
            votes[n, 0], votes[n, 1] = votes[n, 1], votes[n, 0]
