"""Which box continues which track, and which tracks are on one object."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from sparse4d_ros.geometry.poses import Floats

Rows: TypeAlias = NDArray[np.int64]

NEIGHBOURS = 8  # boxes weighed for each track
REACH_M = 15.0
OVERLAP = 0.45  # of a box's length and width: centres this close cannot be two objects'


def nearby_pairs(tracks: Floats, boxes: Floats) -> tuple[Rows, Rows]:
    """Rows of tracks, each with the rows of the boxes nearest to it."""
    _, nearest = KDTree(boxes).query(tracks, NEIGHBOURS, distance_upper_bound=REACH_M)
    rows, ranks = np.nonzero(nearest < len(boxes))
    return rows, nearest[rows, ranks]


def log_densities(offsets: Floats, covariances: Floats) -> Floats:
    """Of a 2D Student distribution: a box is far off more often than a Gaussian allows."""
    freedom = 6
    (xx, xy), (_, yy) = covariances.transpose(1, 2, 0)
    x, y = offsets.T
    determinants = xx * yy - xy**2
    squared = (yy * x**2 - 2 * xy * x * y + xx * y**2) / determinants
    peak = -np.log(2 * np.pi) - 0.5 * np.log(determinants)
    return np.asarray(peak - (freedom / 2 + 1) * np.log1p(squared / freedom))


def best_matches(tracks: Rows, boxes: Rows, gains: Floats) -> tuple[Rows, Rows]:
    """The pairs with the largest total gain, each track and box at most once."""
    worthwhile = gains > 0
    tracks, boxes, gains = tracks[worthwhile], boxes[worthwhile], gains[worthwhile]
    if not len(gains):
        return tracks, boxes
    # Every track also gets a column of its own, which stands for staying unmatched.
    alone, box_count = np.arange(tracks.max() + 1), boxes.max() + 1
    costs = gains.max() + 1 - np.concatenate([gains, np.zeros(len(alone))])
    cells = np.concatenate([tracks, alone]), np.concatenate([boxes, box_count + alone])
    tracks, boxes = min_weight_full_bipartite_matching(csr_matrix((costs, cells)))
    return tracks[boxes < box_count], boxes[boxes < box_count]


def overlapping_pairs(positions: Floats, sizes: Floats, yaws: Floats) -> tuple[Rows, Rows]:
    """Pairs whose centres lie well inside each other's footprint, the lower row first."""
    reach_m = OVERLAP * sizes[:, :2].max(initial=0.0)
    pairs = KDTree(positions).query_pairs(reach_m, output_type="ndarray")
    offsets = (positions[pairs[:, 0]] - positions[pairs[:, 1]]) @ [1, 1j]
    turned = offsets[:, None] * np.exp(-1j * yaws[pairs])
    spans = (turned.real / sizes[pairs, 0]) ** 2 + (turned.imag / sizes[pairs, 1]) ** 2
    first, second = pairs[spans.max(axis=1, initial=0.0) < OVERLAP**2].T
    return first, second
