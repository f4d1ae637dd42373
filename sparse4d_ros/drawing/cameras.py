"""A camera's picture with boxes drawn in."""

import cv2
import numpy as np

from sparse4d_ros.drawing import style
from sparse4d_ros.geometry.boxes import EDGES, Boxes
from sparse4d_ros.geometry.cameras import Intrinsics, Rgb
from sparse4d_ros.geometry.lenses import pixels_of, view_bounds
from sparse4d_ros.geometry.poses import Floats, Pose, transform_points

NEAR_M = 0.2
LARGE_PX = 40  # a narrower box goes without its class name and its cross
_LINES = np.concatenate([EDGES, [(4, 7), (5, 6)]])  # a cross marks the front


def draw_camera(
    rgb: Rgb, intrinsics: Intrinsics, camera_from_base: Pose, boxes: Boxes, size: tuple[int, int]
) -> Rgb:
    """The picture, scaled to fit within `size` (width, height), with the boxes on it."""
    scale = min(size[0] / intrinsics.width, size[1] / intrinsics.height)
    canvas = _resize(
        rgb, max(round(intrinsics.width * scale), 1), max(round(intrinsics.height * scale), 1)
    )
    corners = transform_points(camera_from_base, boxes.corners)
    ends, kept = _clip(corners[:, _LINES], view_bounds(intrinsics))
    steps = np.linspace(0, 1, 12 if intrinsics.is_distorted else 2)[:, None]
    colours, names = style.colours_of(boxes), boxes.names
    labels = {}
    for i in np.argsort(-corners[..., 2].mean(1)):
        if not kept[i].any():
            continue
        start, end = ends[i, kept[i]].swapaxes(0, 1)[:, :, None]
        points = (start + steps * (end - start)).reshape(-1, 3)
        pixels = (pixels_of(intrinsics, points[:, :2] / points[:, 2:]) + 0.5) * scale - 0.5
        lines, large = pixels.reshape(-1, len(steps), 2), np.ptp(pixels[:, 0]) > LARGE_PX
        style.draw_lines(
            canvas, lines if large else lines[: kept[i, : len(EDGES)].sum()], colours[i]
        )
        text = f"{names[i]} {boxes.ids[i]}" if large else str(boxes.ids[i])
        labels[i] = text, pixels.min(0) - (0, 1)
    rows = sorted(labels)
    texts, places = [labels[i][0] for i in rows], [labels[i][1] for i in rows]
    for i, text, at in zip(rows, texts, style.kept_apart(canvas, texts, places), strict=True):
        style.write(canvas, text, at, style.BACKGROUND, on=colours[i])
    return canvas


def _resize(rgb: Rgb, width: int, height: int) -> Rgb:
    # OpenCV is quick at halving and at interpolating, and slow at averaging by other factors.
    while rgb.shape[1] >= 2 * width and rgb.shape[0] >= 2 * height:
        rgb = np.asarray(cv2.resize(rgb, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    return np.asarray(cv2.resize(rgb, (width, height)))


def _clip(lines: Floats, bounds: Floats) -> tuple[Floats, np.ndarray]:
    """Cut lines, (..., 2, 3), down to the camera's view. Also says which have anything left."""
    (left, top), (right, bottom) = bounds
    inward = np.array([(1, 0, -left), (-1, 0, right), (0, 1, -top), (0, -1, bottom), (0, 0, 1)])
    room = lines @ inward.T - (0, 0, 0, 0, NEAR_M)
    at_start, at_end = room[..., 0, :], room[..., 1, :]
    crossing = at_start / np.where(at_start == at_end, 1, at_start - at_end)
    enter, leave = (
        np.where(at_start < 0, crossing, 0).max(-1),
        np.where(at_end < 0, crossing, 1).min(-1),
    )
    kept = (enter < leave) & ~((at_start < 0) & (at_end < 0)).any(-1)
    fractions = np.stack([enter, leave], axis=-1)[..., None]
    return lines[..., :1, :] + fractions * np.diff(lines, axis=-2), kept
