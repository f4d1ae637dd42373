"""Which box continues which track, and which tracks are on one object."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from sparse4d_ros.geometry.boxes import UNKNOWN
from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.geometry.results import Detections
from sparse4d_ros.tracking.box_errors import SURE
from sparse4d_ros.tracking.columns import Table, motion_of
from sparse4d_ros.tracking.compiled import compiled
from sparse4d_ros.tracking.looks import Look
from sparse4d_ros.tracking.neighbours import Rows, close_pairs, nearest
from sparse4d_ros.tracking.shapes import SIZE, YAW
from sparse4d_ros.tracking.sources import Mask, Trust
from sparse4d_ros.tracking.table import box_ids, readings_of

NEAREST_BOXES = 6  # weighed for each track
REACH_M = 15.0
# After a long absence a track could be almost anywhere, and would pass its ID to a newcomer.
ABSENT_S, RETURN_M, RETURN_SHARE = 1.2, 3.0, 0.25  # the share is of the distance coasted
SLOW_S = 1.0
FREEDOM = 6  # degrees, of the Student distribution

# Log odds that a box continues a track, on top of the density of its position.
ANY_BOX = 8.0
SAME_BOX_ID = 2.0
OTHER_CLASS = -4.0
OTHER_VELOCITY, OTHER_VELOCITY_M_S = -2.0, 4.0
TENTATIVE = -1.0
PER_LOG_PROBABILITY = 2.0

# Distances between centres, as shares of the boxes' length and width.
OVERLAP = 0.8  # too close for two objects,
OVERLAP_IN_PICTURES = 0.6  # and where distances are only judged
SAME_SPOT = 0.15  # too close even for noise
MERGE_AFTER_S, NEIGHBOURS_MERGE_AFTER_S = 0.09, 0.4
NEIGHBOUR_SCORE_SHARE, NEIGHBOUR_WIDTH_M = 0.6, 1.1


def match(tracks: Table, boxes: Detections, echoes: Mask, look: Look) -> tuple[Rows, Rows]:
    """The rows of tracks and of boxes in the likeliest pairing.

    What looks like an echo may be a half-hidden neighbour, if that once had a sure box.
    """
    if Trust.TRACK_ID in look.source.trust:
        return np.intersect1d(tracks["id"], boxes.ids, return_indices=True)[1:]
    expected = tracks["position"] - look.lag_s * tracks["velocity"]
    candidates = nearest(expected, boxes.centers, NEAREST_BOXES, REACH_M)
    rows, ranks = np.nonzero(candidates >= 0)
    columns = candidates[rows, ranks]

    readings, trust = readings_of(tracks, look), look.source.trust
    established, unseen_s = tracks["established"][rows], tracks["unseen_s"][rows]
    places, velocities = boxes.centers[columns, :2], tracks["velocity"][rows]
    surprise = _measured_part(boxes.velocities[columns, :2] - velocities, places, look)
    # A new track's velocity is a guess, so it may have moved as this box says.
    doubt = surprise * (0.5 * unseen_s * ~established)[:, None]
    modes = tracks["weights"], *motion_of(tracks).expected_places(readings)
    # Over a long wait any one place grows unlikely, but the object is still somewhere.
    slowness = np.log(max(look.period_s / SLOW_S, 1))
    other_class = _differ(tracks["label"][rows], boxes.labels[columns])
    gains = (
        ANY_BOX
        + _log_densities(rows, places, doubt, *modes)
        + OTHER_CLASS * other_class
        + OTHER_VELOCITY * established * np.minimum(np.hypot(*surprise.T) / OTHER_VELOCITY_M_S, 1)
        + TENTATIVE * ~established
        + slowness * tracks["in_sight"][rows]
        + PER_LOG_PROBABILITY * np.log(boxes.probabilities[columns])
    )
    if Trust.IDENTITY in trust:
        known = tracks["box_ids"][rows] == box_ids(boxes, look)[columns, None]
        gains += SAME_BOX_ID * known.any(axis=1)
    if Trust.CLASS in trust:
        gains[other_class & tracks["sure_of_class"][rows]] = 0
    gains[echoes[columns] & (tracks["best_probability"][rows] < SURE)] = 0
    absent = (unseen_s > ABSENT_S) & ~tracks["in_sight"][rows]
    return_m = RETURN_M + RETURN_SHARE * unseen_s * np.hypot(*velocities.T)
    gains[absent & (np.hypot(*(places - expected[rows]).T) > return_m)] = 0
    gains *= np.sqrt(boxes.probabilities[columns])  # a sure box chooses before its faint neighbours
    costs = np.zeros((len(boxes), len(tracks)))  # SciPy would copy a tall matrix, or one of gains
    costs[columns, rows] = -np.maximum(gains, 0.0)
    columns, rows = linear_sum_assignment(costs)
    worthwhile = costs[columns, rows] < 0
    return rows[worthwhile], columns[worthwhile]


def duplicates(tracks: Table, shown: Rows, dt_s: float, look: Look) -> Rows:
    """Pairs of `shown` rows that have been on one object for long enough, the senior first.

    The senior has had the stronger boxes lately. By age, a faint ghost could rob a good track.
    """
    limit = OVERLAP_IN_PICTURES if look.source.errors.from_pictures else OVERLAP
    pairs, spans = _overlaps(tracks["position"][shown], tracks["shape"][shown], limit)
    pairs = shown[pairs]
    alike = ~(tracks["sure_of_class"][pairs].all(axis=1) & _differ(*tracks["label"][pairs].T))
    pairs, spans = pairs[alike], spans[alike]
    if not len(pairs):  # as in most frames
        tracks["overlap_s"] = 0.0
        return pairs
    evidence = tracks["class_votes"][pairs].sum(axis=2) + tracks["established"][pairs]
    pairs = np.where(evidence[:, 1:] > evidence[:, :1], pairs[:, ::-1], pairs)
    seniors, juniors = pairs.T
    # Noise alone can put two pedestrians in one place. A duplicate would be much the weaker.
    scores = tracks["score"][pairs]
    neighbours = (
        (tracks["shape"][seniors, SIZE][:, 1] < NEIGHBOUR_WIDTH_M)
        & (scores.min(axis=1) > NEIGHBOUR_SCORE_SHARE * scores.max(axis=1))
        & (tracks["age_s"][juniors] >= tracks["unseen_s"][seniors])
    )
    overlap_s = (tracks["overlap_s"][juniors] + dt_s) * (~neighbours | (spans < SAME_SPOT))
    tracks["overlap_s"] = 0.0
    np.maximum.at(tracks["overlap_s"], juniors, overlap_s)  # one may overlap several
    waits_s = np.where(
        neighbours, NEIGHBOURS_MERGE_AFTER_S, tracks["established"][juniors] * MERGE_AFTER_S
    )
    return np.asarray(pairs[overlap_s >= waits_s])


def _differ(labels: Rows, others: Rows) -> Mask:
    return np.asarray((labels != others) & (labels != UNKNOWN) & (others != UNKNOWN))


def _measured_part(velocities: Floats, places: Floats, look: Look) -> Floats:
    """What the source can see of velocities at those places: all, the radial part, or nothing."""
    if Trust.VELOCITY in look.source.trust:
        return velocities
    rays = places - look.fixed_from_sensor[:2, 3]
    along = (velocities * rays).sum(axis=1) / np.maximum((rays**2).sum(axis=1), 1e-9)
    return np.asarray(rays * along[:, None] * (Trust.DOPPLER in look.source.trust))


@compiled("(i8[:], f8[:, :], f8[:, :], f8[:, :], f8[:, :, :], f8[:, :, :, :])")
def _log_densities(
    rows: Rows, places: Floats, doubts: Floats, weights: Floats, means: Floats, spreads: Floats
) -> Floats:
    """Of each place, under the modes of its track in `rows`.

    Each mode is a 2D Student distribution, since a box is far off more often than a Gaussian
    allows. It is widened by one standard deviation of the `doubts` vector.
    """
    densities = np.zeros(len(rows))
    for n, mode in np.ndindex(len(rows), weights.shape[1]):
        (u, v), mean, spread = doubts[n], means[rows[n], mode], spreads[rows[n], mode]
        x, y = places[n, 0] - mean[0], places[n, 1] - mean[1]
        xx, xy, yy = spread[0, 0] + u * u, spread[0, 1] + u * v, spread[1, 1] + v * v
        determinant = xx * yy - xy**2
        squared = (yy * x**2 - 2 * xy * x * y + xx * y**2) / determinant
        peak = weights[rows[n], mode] / (2 * np.pi * np.sqrt(determinant))
        densities[n] += peak / (1 + squared / FREEDOM) ** (FREEDOM // 2 + 1)
    return np.log(densities)


def _overlaps(positions: Floats, shapes: Floats, limit: float) -> tuple[Rows, Floats]:
    """Pairs of rows, the lower first, with their centres' distance as a share of their size."""
    footprints = shapes[:, SIZE][:, :2]
    pairs = close_pairs(positions, limit * footprints.max(initial=0.0))
    spans = _spans(pairs, positions, footprints, shapes[:, YAW])
    return pairs[spans < limit], spans[spans < limit]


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
