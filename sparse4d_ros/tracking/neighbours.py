"""Which places lie close together. For a hundred or so, a tree takes longer just to build."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.tracking.compiled import compiled

Rows: TypeAlias = NDArray[np.int64]


@compiled("(f8[:, :], f8)")
def close_pairs(places: Floats, reach_m: float) -> Rows:
    """(pairs, 2) rows of places within reach of each other on the ground, the lower row first."""
    found = []
    for one in range(len(places)):
        x, y = places[one, 0], places[one, 1]
        for other in range(one + 1, len(places)):
            if (places[other, 0] - x) ** 2 + (places[other, 1] - y) ** 2 <= reach_m**2:
                found.append(one)
                found.append(other)
    return np.array(found).reshape(-1, 2)


@compiled("(f8[:, :], f8[:, :], i8, f8)")
def nearest(places: Floats, others: Floats, count: int, reach_m: float) -> Rows:
    """(places, count) rows of `others` within reach on the ground: the nearest first, then -1."""
    rows = np.full((len(places), count), -1)
    squares = np.full((len(places), count), reach_m**2)
    for one in range(len(places)):
        x, y = places[one, 0], places[one, 1]
        for other in range(len(others)):
            square, rank = (others[other, 0] - x) ** 2 + (others[other, 1] - y) ** 2, count - 1
            if square < squares[one, rank]:
                while rank > 0 and square < squares[one, rank - 1]:
                    rows[one, rank], squares[one, rank] = (
                        rows[one, rank - 1],
                        squares[one, rank - 1],
                    )
                    rank -= 1
                rows[one, rank], squares[one, rank] = other, square
    return rows
