"""Keeps labels from covering each other."""

import numpy as np

from sparse4d_ros.geometry.poses import Floats

# Places to try, in label sizes from where the label belongs, nearest first.
ABOVE = np.array([(0, row / 2) for row in range(24)])
AROUND = np.array(
    sorted(
        ((column, row) for column in (0, -1, 1) for row in range(-4, 5)),
        key=lambda step: np.hypot(2 * step[0], step[1]),
    )
)


def spread(corners: Floats, sizes: Floats, steps: Floats, area: Floats | None = None) -> Floats:
    """New places for rectangles, given by their lowest corners and their sizes, both (N, 2).

    Each in turn takes the first of `steps` that is free, or else the least covered. None leaves
    the `area`, which is a width and a height.
    """
    placed = np.array(corners, float)
    for i, size in enumerate(sizes):
        tries = placed[i] + steps * size
        if area is not None:
            tries = np.clip(tries, 0, area - size)
        low = np.maximum(tries[:, None], placed[:i])
        high = np.minimum(tries[:, None] + size, placed[:i] + sizes[:i])
        covered = np.maximum(high - low - 1e-9, 0).prod(-1).sum(-1)
        placed[i] = tries[covered.argmin()]
    return placed
