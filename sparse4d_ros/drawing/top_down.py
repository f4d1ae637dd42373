"""Boxes seen from above, with the vehicle in the middle and facing up."""

import numpy as np

from sparse4d_ros.drawing import style
from sparse4d_ros.geometry.boxes import Boxes
from sparse4d_ros.geometry.cameras import Rgb
from sparse4d_ros.geometry.poses import Floats

RANGE_M = 45.0  # ahead and behind
SMALLEST_M = 0.9  # smaller things are drawn at this size
# A footprint with a pointed front, in box sizes.
_OUTLINE = np.array([(-0.5, -0.5), (0.3, -0.5), (0.5, 0), (0.3, 0.5), (-0.5, 0.5)])


def draw_top_down(boxes: Boxes, size: tuple[int, int]) -> Rgb:
    width, height = size
    canvas = np.tile(np.full((width, 3), style.BACKGROUND, np.uint8), (height, 1, 1))

    def pixels(places: Floats) -> Floats:
        return np.array(size) / 2 - places[..., 1::-1] * height / (2 * RANGE_M)

    angles = np.linspace(0, 2 * np.pi, 73)
    for radius in style.RINGS_M:
        ring = pixels(radius * np.stack([np.cos(angles), np.sin(angles)], axis=1))
        style.draw_lines(canvas, ring[None], style.FAINT)
        style.write(canvas, f"{radius} m", ring[45], style.MUTED)
    style.fill(canvas, pixels(_OUTLINE * style.EGO_SIZE_M[:2] + style.EGO_CENTER_M[:2]), style.TEXT)

    offsets = _OUTLINE * np.maximum(boxes.sizes[:, None, :2], SMALLEST_M)
    outlines = pixels(
        boxes.centers[:, None, :2] + offsets @ boxes.rotations[:, :2, :2].swapaxes(1, 2)
    )
    next_second = pixels(np.stack([boxes.centers, boxes.centers + boxes.velocities], axis=1))
    moving = style.speeds_of(boxes) > style.MOVING_M_S
    colours = style.colours_of(boxes)
    for i, colour in enumerate(colours):
        style.fill(canvas, outlines[i], colour)
        if moving[i]:
            style.draw_lines(canvas, next_second[i, None], colour)
    beside = np.stack([outlines[..., 0].max(1), outlines[..., 1].mean(1) + 7], axis=1)
    texts = [str(id_) for id_ in boxes.ids]  # one past the edge is named at the edge
    places = style.kept_apart(canvas, texts, list(beside))
    for text, at, colour in zip(texts, places, colours, strict=True):
        style.write(canvas, text, at, colour)
    return canvas
