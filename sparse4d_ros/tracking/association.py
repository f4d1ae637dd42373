"""Which box continues which track, and which tracks are on one object."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.geometry.results import Detections
from sparse4d_ros.tracking.box_errors import SURE
from sparse4d_ros.tracking.compiled import compiled
from sparse4d_ros.tracking.echoes import Mask
from sparse4d_ros.tracking.neighbours import Rows, close_pairs, nearest
from sparse4d_ros.tracking.shapes import SIZE, YAW
from sparse4d_ros.tracking.table import Table, motion_of

NEAREST_BOXES = 6  # weighed for each track
REACH_M = 15.0
# After a long absence a track could be almost anywhere, and would pass its ID to a newcomer.
ABSENT_S, RETURN_M, RETURN_SHARE = 1.2, 3.0, 0.25  # the share is of the distance coasted
FREEDOM = 6  # degrees, of the Student distribution

# Log odds that a box continues a track, on top of the density of its position.
ANY_BOX = 8.0
SAME_NETWORK_ID = 3.0
OTHER_CLASS = -4.0
OTHER_VELOCITY, OTHER_VELOCITY_M_S = -2.0, 4.0
TENTATIVE = -1.0
PER_LOG_PROBABILITY = 2.0

# Distances between centres, as shares of the boxes' length and width.
OVERLAP = 0.6  # too close for two objects
SAME_SPOT = 0.15  # too close even for noise
MERGE_AFTER_S, NEIGHBOURS_MERGE_AFTER_S = 0.09, 0.4
NEIGHBOUR_SCORE_SHARE = 0.6


def match(tracks: Table, boxes: Detections, echoes: Mask, errors: Floats) -> tuple[Rows, Rows]:
    """The rows of tracks and of boxes in the likeliest pairing.

    What looks like an echo may be a half-hidden neighbour, if that once had a sure box.
    """
    expected, spread = motion_of(tracks).expected_places(errors)
    candidates = nearest(expected, boxes.centers, NEAREST_BOXES, REACH_M)
    rows, ranks = np.nonzero(candidates >= 0)
    columns = candidates[rows, ranks]

    confirmed, unseen_s = tracks["confirmed"][rows], tracks["unseen_s"][rows]
    velocities = tracks["velocity"][rows]
    surprise = boxes.velocities[columns, :2] - velocities
    # A new track's velocity is a guess, so it may have moved as this box says.
    doubt = surprise * (0.5 * unseen_s * (1 - confirmed))[:, None]
    offsets = boxes.centers[columns, :2] - expected[rows]
    gains = (
        ANY_BOX
        + _log_densities(offsets, spread[rows], doubt)
        + SAME_NETWORK_ID * (tracks["network_id"][rows] == boxes.ids[columns])
        + OTHER_CLASS * (tracks["label"][rows] != boxes.labels[columns])
        + OTHER_VELOCITY * confirmed * np.minimum(np.hypot(*surprise.T) / OTHER_VELOCITY_M_S, 1)
        + TENTATIVE * (1 - confirmed)
        + PER_LOG_PROBABILITY * np.log(boxes.probabilities[columns])
    )
    gains[echoes[columns] & (tracks["best_probability"][rows] < SURE)] = 0
    return_m = RETURN_M + RETURN_SHARE * unseen_s * np.hypot(*velocities.T)
    gains[(unseen_s > ABSENT_S) & (np.hypot(*offsets.T) > return_m)] = 0
    gains *= np.sqrt(boxes.probabilities[columns])  # a sure box chooses before its faint neighbours
    costs = np.zeros((len(boxes), len(tracks)))  # SciPy would copy a tall matrix, or one of gains
    costs[columns, rows] = -np.maximum(gains, 0.0)
    columns, rows = linear_sum_assignment(costs)
    worthwhile = costs[columns, rows] < 0
    return rows[worthwhile], columns[worthwhile]


def duplicates(tracks: Table, shown: Rows, dt_s: float, position_error_m: float) -> Rows:
    """Pairs of `shown` rows that have been on one object for long enough, the senior first.

    The senior has had the stronger boxes lately. By age, a faint ghost could rob a good track.
    """
    pairs, spans = _overlaps(tracks["position"][shown], tracks["shape"][shown])
    if not len(pairs):  # as in most frames
        tracks["overlap_s"] = 0.0
        return pairs
    pairs = shown[pairs]
    evidence = tracks["class_votes"][pairs].sum(axis=2) + tracks["confirmed"][pairs]
    pairs = np.where(evidence[:, 1:] > evidence[:, :1], pairs[:, ::-1], pairs)
    seniors, juniors = pairs.T
    # Noise alone can put two pedestrians in one place. A duplicate would be much the weaker.
    scores = tracks["score"][pairs]
    neighbours = (
        (tracks["shape"][seniors, SIZE][:, 1] < 2 * position_error_m)
        & (scores.min(axis=1) > NEIGHBOUR_SCORE_SHARE * scores.max(axis=1))
        & (tracks["age_s"][juniors] >= tracks["unseen_s"][seniors])
    )
    overlap_s = (tracks["overlap_s"][juniors] + dt_s) * (~neighbours | (spans < SAME_SPOT))
    tracks["overlap_s"] = 0.0
    np.maximum.at(tracks["overlap_s"], juniors, overlap_s)  # one may overlap several
    waits_s = np.where(
        neighbours, NEIGHBOURS_MERGE_AFTER_S, tracks["confirmed"][juniors] * MERGE_AFTER_S
    )
    return np.asarray(pairs[overlap_s >= waits_s])


@compiled("(f8[:, :], f8[:, :, :], f8[:, :])")
def _log_densities(offsets: Floats, covariances: Floats, doubts: Floats) -> Floats:
    """Of a 2D Student distribution: a box is far off more often than a Gaussian allows.

    Each covariance is widened by one standard deviation of its `doubts` vector.
    """
    densities = np.empty(len(offsets))
    for n in range(len(offsets)):
        (x, y), (u, v), spread = offsets[n], doubts[n], covariances[n]
        xx, xy, yy = spread[0, 0] + u * u, spread[0, 1] + u * v, spread[1, 1] + v * v
        determinant = xx * yy - xy**2
        squared = (yy * x**2 - 2 * xy * x * y + xx * y**2) / determinant
        peak = -np.log(2 * np.pi) - 0.5 * np.log(determinant)
        densities[n] = peak - (FREEDOM / 2 + 1) * np.log1p(squared / FREEDOM)
    return densities


def _overlaps(positions: Floats, shapes: Floats) -> tuple[Rows, Floats]:
    """Pairs of rows, the lower first, with their centres' distance as a share of their size."""
    footprints = shapes[:, SIZE][:, :2]
    pairs = close_pairs(positions, OVERLAP * footprints.max(initial=0.0))
    spans = _spans(pairs, positions, footprints, shapes[:, YAW])
    return pairs[spans < OVERLAP], spans[spans < OVERLAP]


@compiled("(i8[:, :], f8[:, :], f8[:, :], f8[:])")
def _spans(pairs: Rows, positions: Floats, footprints: Floats, yaws: Floats) -> Floats:
    spans = np.zeros(len(pairs))
    for n, (one, other) in enumerate(pairs):
        x, y = positions[one, 0] - positions[other, 0], positions[one, 1] - positions[other, 1]
        for row in (one, other):
            (length, width), cos, sin = footprints[row], np.cos(yaws[row]), np.sin(yaws[row])
            span = np.hypot((x * cos + y * sin) / length, (y * cos - x * sin) / width)
            spans[n] = max(spans[n], span)
    return spans
