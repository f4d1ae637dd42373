"""What pictures and markers have in common: colours, labels, and which boxes are shown."""

from colorsys import hsv_to_rgb
from typing import TypeAlias

import cv2
import numpy as np

from sparse4d_ros.drawing.labels import AROUND, spread
from sparse4d_ros.geometry.annotations import Annotations
from sparse4d_ros.geometry.boxes import Boxes
from sparse4d_ros.geometry.cameras import Rgb
from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.geometry.results import Detections, Tracks, TrackState

Colour: TypeAlias = tuple[int, int, int]

MOVING_M_S = 0.5
RINGS_M = (10, 20, 30, 40, 50)
EGO_CENTER_M, EGO_SIZE_M = (1.3, 0.0, 0.75), (4.4, 1.8, 1.5)  # a car, from its rear axle
BACKGROUND, FAINT, MUTED, TEXT = (22, 26, 34), (56, 63, 78), (104, 113, 132), (232, 235, 240)
ALARM = (255, 80, 70)
_SUBPIXEL_BITS = 4
_FONT, _FONT_SCALE = cv2.FONT_HERSHEY_SIMPLEX, 0.38


def shown(boxes: Boxes, min_score: float) -> Boxes:
    """Boxes that score enough, less tentative tracks and ground truth that no sensor sees.

    They come by rising ID, so that a new box's label gives way to the older ones.
    """
    boxes = boxes[np.argsort(boxes.ids)]
    if isinstance(boxes, Tracks):
        return boxes[(boxes.scores >= min_score) & (boxes.states != TrackState.TENTATIVE)]
    if isinstance(boxes, Detections):
        return boxes[boxes.scores >= min_score]
    return boxes[boxes.visible] if isinstance(boxes, Annotations) else boxes


def colours_of(boxes: Boxes) -> list[Colour]:
    """The golden ratio keeps the hues of close IDs far apart. A coasting track is dimmer."""
    hues = boxes.ids % 1_000_003 * 0.618034 % 1
    coasting = boxes.states == TrackState.COASTING if isinstance(boxes, Tracks) else hues < 0
    levels = (
        hsv_to_rgb(h, 0.68, 140 if dim else 255) for h, dim in zip(hues, coasting, strict=True)
    )
    return [(round(red), round(green), round(blue)) for red, green, blue in levels]


def speeds_of(boxes: Boxes) -> Floats:
    """Over ground, and zero where unknown."""
    return np.asarray(np.nan_to_num(np.hypot(*boxes.velocities[:, :2].T)))


def _fixed_point(pixels: Floats) -> np.ndarray:
    return np.round(np.clip(pixels, -1e5, 1e5) * (1 << _SUBPIXEL_BITS)).astype(np.int32)


def draw_lines(canvas: Rgb, lines: Floats, colour: Colour, thickness: int = 1) -> None:
    """Polylines, (L, P, 2), in pixels."""
    points = list(_fixed_point(lines))
    cv2.polylines(canvas, points, False, colour, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)


def fill(canvas: Rgb, outline: Floats, colour: Colour) -> None:
    cv2.fillConvexPoly(canvas, _fixed_point(outline), colour, cv2.LINE_AA, _SUBPIXEL_BITS)


def write(canvas: Rgb, text: str, at: Floats, colour: Colour, on: Colour | None = None) -> None:
    """Text whose bottom left is `at`, on a patch of colour if one is given."""
    x, y = round(at[0]), round(at[1])
    if on:
        width, height = _size_of(text)
        cv2.rectangle(canvas, (x, y - height + 1), (x + width - 1, y), on, cv2.FILLED)
    cv2.putText(canvas, text, (x + 2, y - 3), _FONT, _FONT_SCALE, colour, 1, cv2.LINE_AA)


def kept_apart(canvas: Rgb, texts: list[str], places: list[Floats]) -> Floats:
    """Where to `write` each text: near its place, on the canvas, and clear of the others."""
    sizes = np.reshape([_size_of(text) for text in texts], (-1, 2))
    to_bottom = (sizes - 1) * (0, 1)
    corners = np.round(np.reshape(places, (-1, 2))) - to_bottom
    return np.asarray(spread(corners, sizes, AROUND, np.array(canvas.shape[1::-1])) + to_bottom)


def _size_of(text: str) -> tuple[int, int]:
    (width, height), _ = cv2.getTextSize(text, _FONT, _FONT_SCALE, 1)
    return width + 4, height + 5
