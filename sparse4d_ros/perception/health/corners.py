"""Corners of a grey picture, and where the same corners are in another."""

from typing import TypeAlias

import cv2
import numpy as np
from numpy import float32
from numpy.typing import NDArray

from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.perception.health.panorama import Grey, kernel

Places: TypeAlias = NDArray[np.int64]  # (N, 2): x, y
Singles: TypeAlias = NDArray[np.float32]

MAX_CORNERS = 300
MIN_SCORE = 100.0  # sensor noise stays under it
SIDE = 8  # of a patch, in samples
MAX_AMBIGUITY = 0.7  # the best match's unlikeness over the second best's
MAX_REFINEMENT_PX = 3


def find_corners(grey: Grey, allowed: NDArray[np.bool_]) -> Places:
    """The strongest, from top to bottom."""
    scores = _scores(grey)
    highest = cv2.dilate(scores, np.ones((5, 5), np.uint8))
    peaks = np.flatnonzero((scores == highest) & (scores > MIN_SCORE) & allowed)
    if len(peaks) > MAX_CORNERS:
        peaks = np.sort(peaks[np.argpartition(-scores.flat[peaks], MAX_CORNERS)[:MAX_CORNERS]])
    return np.column_stack(np.divmod(peaks, grey.shape[1])[::-1])


@kernel("f4[:, ::1](u1[:, ::1])")
def _scores(grey: Grey) -> Singles:
    """Shi and Tomasi's over 5x5 pixels, less a share that keeps ragged edges out.

    OpenCV's takes four times as long.
    """
    height, width = grey.shape
    scores, row = np.zeros((height, width), float32), np.zeros(width, float32)
    products, sums = np.zeros((3, 5, width), float32), np.zeros((3, width), float32)
    for y in range(1, height - 1):
        xx, xy, yy = products[0, y % 5], products[1, y % 5], products[2, y % 5]
        for x in range(width - 2):
            dx = float32(grey[y, x + 2]) - float32(grey[y, x])
            dy = float32(grey[y + 1, x + 1]) - float32(grey[y - 1, x + 1])
            xx[x], xy[x], yy[x] = dx * dx, dx * dy, dy * dy
        for kind in range(3):
            p, total = products[kind], sums[kind]
            for x in range(width):
                row[x] = p[0, x] + p[1, x] + p[2, x] + p[3, x] + p[4, x]
            for x in range(width - 4):
                total[x] = row[x] + row[x + 1] + row[x + 2] + row[x + 3] + row[x + 4]
        line = scores[max(y - 2, 0)]
        for x in range(width - 6):
            a, b, c = sums[0, x], sums[1, x], sums[2, x]
            line[x + 3] = float32(0.92) * (a + c) - np.sqrt((a - c) * (a - c) + float32(4) * b * b)
    return scores


@kernel("f4(f4[::1], f4[::1])")
def _dot(first: Singles, second: Singles) -> float32:
    total = float32(0)
    for i in range(SIDE**2):
        total += first[i] * second[i]
    return total


@kernel("f4(f4[::1])")
def _centre(patch: Singles) -> float32:
    """Take the mean away, and return the length of what is left."""
    total = float32(0)
    for i in range(SIDE**2):
        total += patch[i]
    for i in range(SIDE**2):
        patch[i] -= total / float32(SIDE**2)
    return np.sqrt(_dot(patch, patch)) + float32(1e-3)


@kernel("f4[:, ::1](u1[:, ::1], i8[:, ::1])")
def patches_at(grey: Grey, places: Places) -> Singles:
    """Every other pixel around each place, free of brightness and contrast."""
    patches = np.empty((len(places), SIDE**2), float32)
    for n in range(len(places)):
        left, top, patch = places[n, 0] - SIDE + 1, places[n, 1] - SIDE + 1, patches[n]
        for i in range(SIDE):
            for j in range(SIDE):
                patch[SIDE * i + j] = grey[top + 2 * i, left + 2 * j]
        gain = float32(1) / _centre(patch)
        for i in range(SIDE**2):
            patch[i] *= gain
    return patches


@kernel("i8[:, ::1](f4[:, ::1], f4[:, ::1], f8[:, ::1], i8[:, ::1], f8)")
def pair_up(
    first: Singles, second: Singles, windows: Floats, places: Places, tolerance: float
) -> NDArray[np.int64]:
    """Indices of patches that are much more like each other than like any other, (N, 2).

    Each of `first` is sought in its window (x, y, half width, half height). `places` are those of
    `second`, from top to bottom. Unlikeness is one minus the correlation, at most `tolerance`.
    """
    offset = len(first)
    partners = np.zeros(offset + len(second), np.int64)
    best, runner_up = np.ones(len(partners), float32), np.ones(len(partners), float32)
    for i in range(offset):
        x, y, half_width, half_height = windows[i, 0], windows[i, 1], windows[i, 2], windows[i, 3]
        for j in range(np.searchsorted(places[:, 1], y - half_height), len(second)):
            if places[j, 1] > y + half_height:
                break
            if abs(places[j, 0] - x) > half_width:
                continue
            unlikeness = float32(1)
            for k in range(SIDE**2):
                unlikeness -= first[i, k] * second[j, k]
            if unlikeness > tolerance / MAX_AMBIGUITY:
                continue
            for own, other in ((i, offset + j), (offset + j, i)):
                runner_up[own] = min(runner_up[own], max(best[own], unlikeness))
                if unlikeness < best[own]:
                    best[own], partners[own] = unlikeness, other
    pairs, count = np.empty((offset, 2), np.int64), 0
    for i in range(offset):
        j = partners[i]
        limit = min(MAX_AMBIGUITY * min(runner_up[i], runner_up[j]), tolerance)
        if partners[j] == i and best[i] < limit:
            pairs[count, 0], pairs[count, 1] = i, j - offset
            count += 1
    return pairs[:count]


@kernel("void(u1[:, ::1], f8, f8, f4[::1])")
def _cut(grey: Grey, x: float, y: float, patch: Singles) -> None:
    """The pixels around a place between pixels."""
    left, top = np.uint64(x - SIDE // 2), np.uint64(y - SIDE // 2)
    u, v = float32(x - int(x)), float32(y - int(y))
    for i in range(SIDE):
        upper, lower = grey[top + np.uint64(i), left:], grey[top + np.uint64(i + 1), left:]
        for j in range(SIDE):
            near = float32(upper[j]) + v * (float32(lower[j]) - float32(upper[j]))
            far = float32(upper[j + 1]) + v * (float32(lower[j + 1]) - float32(upper[j + 1]))
            patch[SIDE * i + j] = near + u * (far - near)


@kernel("f8[:, ::1](u1[:, ::1], u1[:, ::1], i8[:, ::1], i8[:, ::1])")
def refine(first: Grey, second: Grey, places: Places, guesses: Places) -> Floats:
    """Where `places` of the first picture lie in the second, by Lucas and Kanade's method.

    It is right to a fraction of a pixel, or negative where it strays from the guess.
    """
    found, work = np.empty((len(places), 2)), np.empty((4, SIDE**2), float32)
    wanted, dx, dy, seen = work[0], work[1], work[2], work[3]
    for n in range(len(places)):
        for i in range(SIDE):
            for j in range(SIDE):
                row, column, k = (
                    places[n, 1] - SIDE // 2 + i,
                    places[n, 0] - SIDE // 2 + j,
                    SIDE * i + j,
                )
                wanted[k] = first[row, column]
                dx[k] = (float32(first[row, column + 1]) - float32(first[row, column - 1])) / 2
                dy[k] = (float32(first[row + 1, column]) - float32(first[row - 1, column])) / 2
        contrast, xx, yy, xy = _centre(wanted), _centre(dx) ** 2, _centre(dy) ** 2, _dot(dx, dy)
        determinant = max(float(xx * yy - xy * xy), 1e-3)
        x, y = float(guesses[n, 0]), float(guesses[n, 1])
        for _ in range(4):
            _cut(second, x, y, seen)
            gain = contrast / _centre(seen)
            along_x = _dot(dx, wanted) - gain * _dot(dx, seen)
            along_y = _dot(dy, wanted) - gain * _dot(dy, seen)
            x += float(yy * along_x - xy * along_y) / determinant
            y += float(xx * along_y - xy * along_x) / determinant
            if max(abs(x - guesses[n, 0]), abs(y - guesses[n, 1])) > MAX_REFINEMENT_PX:
                x = -1.0
                break
        found[n, 0], found[n, 1] = x, y
    return found
