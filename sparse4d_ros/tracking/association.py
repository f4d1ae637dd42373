"""Which box continues which track, and which tracks are on one object."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree

from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.geometry.results import Detections
from sparse4d_ros.tracking.box_errors import SURE
from sparse4d_ros.tracking.echoes import Mask
from sparse4d_ros.tracking.table import SIZE, YAW, Table, motion_of

Rows: TypeAlias = NDArray[np.int64]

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
    tree = KDTree(boxes.centers[:, :2], balanced_tree=False)
    _, nearest = tree.query(expected, NEAREST_BOXES, distance_upper_bound=REACH_M)
    rows, ranks = np.nonzero(nearest < len(boxes))
    columns = nearest[rows, ranks]

    confirmed, unseen_s = tracks["confirmed"][rows], tracks["unseen_s"][rows]
    velocities = tracks["velocity"][rows]
    surprise = boxes.velocities[columns, :2] - velocities
    # A new track's velocity is a guess, so it may have moved as this box says.
    doubt = surprise * (0.5 * unseen_s * (1 - confirmed))[:, None]
    spread = spread[rows] + doubt[:, :, None] * doubt[:, None]
    offsets = boxes.centers[columns, :2] - expected[rows]
    gains = (
        ANY_BOX
        + _log_densities(offsets, spread)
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
    shapes = tracks["shape"][shown]
    pairs, spans = _overlaps(tracks["position"][shown], shapes[:, SIZE], shapes[:, YAW])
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
    tracks["overlap_s"][juniors] = overlap_s
    waits_s = np.where(
        neighbours, NEIGHBOURS_MERGE_AFTER_S, tracks["confirmed"][juniors] * MERGE_AFTER_S
    )
    return np.asarray(pairs[overlap_s >= waits_s])


def _log_densities(offsets: Floats, covariances: Floats) -> Floats:
    """Of a 2D Student distribution: a box is far off more often than a Gaussian allows."""
    (xx, xy), (_, yy) = covariances.transpose(1, 2, 0)
    x, y = offsets.T
    determinants = xx * yy - xy**2
    squared = (yy * x**2 - 2 * xy * x * y + xx * y**2) / determinants
    peak = -np.log(2 * np.pi) - 0.5 * np.log(determinants)
    return np.asarray(peak - (FREEDOM / 2 + 1) * np.log1p(squared / FREEDOM))


def _overlaps(positions: Floats, sizes: Floats, yaws: Floats) -> tuple[Rows, Floats]:
    """Pairs of rows, the lower first, with their centres' distance as a share of their size."""
    reach_m = OVERLAP * sizes[:, :2].max(initial=0.0)
    pairs = KDTree(positions, balanced_tree=False).query_pairs(reach_m, output_type="ndarray")
    offsets = (positions[pairs[:, 0]] - positions[pairs[:, 1]]) @ [1, 1j]
    turned = offsets[:, None] * np.exp(-1j * yaws[pairs])
    spans = np.hypot(turned.real / sizes[pairs, 0], turned.imag / sizes[pairs, 1]).max(axis=1)
    return pairs[spans < OVERLAP], spans[spans < OVERLAP]
