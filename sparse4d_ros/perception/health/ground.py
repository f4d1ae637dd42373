"""How high a camera is above the road, from how fast the road passes under it.

Seen from above and measured in camera heights, the road shifts between two looks by the distance
driven over the height. Lengths here are in camera heights.
"""

import math

import cv2
import numpy as np

from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.perception.health.looks import Look, Matches

NEAREST, PATCH_ROWS, ROW = 3.0, 40, 0.07  # the piece of the vehicle's own lane that is followed
ACROSS = np.linspace(-1.3, 1.3, 28)
SHIFTS = 0.8, 6.0  # that can be measured
SEARCHED = 0.25, 2.2  # shifts, as shares of the one expected
MIN_LIKENESS = 0.4


def height_above_road(matches: Matches, mount: Floats, expected_m: float) -> float | None:
    """None unless the camera looks along a road whose texture it can follow."""
    travel_m = math.hypot(*matches.step)
    expected = travel_m / max(expected_m, 0.1)
    if not SHIFTS[0] < expected < SHIFTS[1]:
        return None
    views = [(matches.first, matches.turn @ mount), (matches.second, mount)]
    along = matches.step / travel_m  # lies in the road, however the body pitches
    if along @ matches.second.heading < 0:
        along, views = -along, views[::-1]
    left = np.cross((matches.turn[:, 2] + (0, 0, 1)) / 2, along)
    axes = np.array([along, left, np.cross(along, left)])
    first, last = (round(min(share * expected, 1.5 * SHIFTS[1]) / ROW) for share in SEARCHED)
    far = _from_above(*views[0], axes, first, last + PATCH_ROWS)
    near = _from_above(*views[1], axes, 0, PATCH_ROWS)
    likeness = cv2.matchTemplate(far, near, cv2.TM_CCOEFF_NORMED)[:, 0]
    best = int(likeness.argmax())
    if likeness[best] < MIN_LIKENESS or best in (0, len(likeness) - 1):
        return None
    before, peak, after = likeness[best - 1 : best + 2]
    between = (after - before) / (4 * peak - 2 * (before + after) + 1e-9)
    return float(travel_m / (ROW * (first + best + between)))


def _from_above(look: Look, mount: Floats, axes: Floats, start: int, stop: int) -> np.ndarray:
    """How the road's brightness changes from row to row, which leaves lane lines out."""
    nearest = max(NEAREST, 1 / max(math.sinh(look.panorama.lowest_rad), 0.1))
    along, left, up = axes @ mount
    rays = (nearest + ROW * np.arange(start, stop))[:, None, None] * along + (
        ACROSS[:, None] * left - up
    )
    x, y = np.moveaxis(look.panorama.pixels_of(rays), -1, 0).astype(np.float32, order="C")
    road = cv2.remap(look.grey, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    slopes = cv2.Sobel(road, cv2.CV_32F, 0, 1, ksize=5) / 128
    return np.asarray(slopes / (1 + np.abs(slopes)))  # a vehicle's edges must not outweigh the rest
