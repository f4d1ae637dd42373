"""One picture of a frame: every camera, and the view from above."""

from contextlib import suppress

import numpy as np
from scipy.optimize import linear_sum_assignment

from sparse4d_ros.drawing import style
from sparse4d_ros.drawing.cameras import draw_camera
from sparse4d_ros.drawing.top_down import draw_top_down
from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.boxes import Boxes
from sparse4d_ros.geometry.cameras import Rgb
from sparse4d_ros.geometry.frames import CameraImage, Frame
from sparse4d_ros.sensors.images import decode

WIDTH, HEIGHT = 1920, 540
CAMERAS_WIDTH = 1440


def draw_overview(frame: Frame, boxes: Boxes, min_score: float = 0.0) -> Rgb:
    """Tracks, detections or ground truth, in the base frame. The size is the same for any rig."""
    boxes = style.shown(boxes, min_score)
    canvas = np.tile(np.full((WIDTH, 3), style.BACKGROUND, np.uint8), (HEIGHT, 1, 1))
    canvas[:, CAMERAS_WIDTH:] = draw_top_down(boxes, (WIDTH - CAMERAS_WIDTH, HEIGHT))
    count = max(len(frame.images) + len(frame.missing), 1)
    columns, rows = _grid(count)
    width, height = CAMERAS_WIDTH // columns, HEIGHT // rows
    for slot, (name, image) in _arrange(frame, count, columns).items():
        top, left = slot // columns * height, slot % columns * width
        picture = _draw(image, frame, boxes, (width, height)) if image else None
        if picture is not None:
            top += (height - picture.shape[0]) // 2
            left += (width - picture.shape[1]) // 2
            canvas[top : top + picture.shape[0], left : left + picture.shape[1]] = picture
        title = f"{name}: no image" if picture is None else name
        style.write(canvas, title, np.array([left, top + 13]), style.TEXT, on=style.BACKGROUND)
    return canvas


def _grid(count: int) -> tuple[int, int]:
    """The columns and rows that leave 16:9 pictures largest."""
    grids = [(-(-count // rows), rows) for rows in range(1, count + 1)]
    return max(grids, key=lambda grid: min(CAMERAS_WIDTH / grid[0] / 16, HEIGHT / grid[1] / 9))


def _arrange(frame: Frame, count: int, columns: int) -> dict[int, tuple[str, CameraImage | None]]:
    """Slots run clockwise around the vehicle, with straight ahead in the middle of the top row."""
    slot_bearings = ((columns - 1) / 2 - np.arange(count)) * 2 * np.pi / count
    axes = np.array([complex(*image.base_from_camera[:2, 2]) for image in frame.images], complex)
    _, slots = linear_sum_assignment(np.angle(axes[:, None] / np.exp(1j * slot_bearings)) ** 2)
    free = [slot for slot in range(count) if slot not in slots]
    return {
        **{slot: (name, None) for slot, name in zip(free, frame.missing, strict=False)},
        **{slot: (image.name, image) for slot, image in zip(slots, frame.images, strict=True)},
    }


def _draw(image: CameraImage, frame: Frame, boxes: Boxes, size: tuple[int, int]) -> Rgb | None:
    with suppress(InputError):
        rgb = decode(image.picture)
        if rgb.shape[:2] == (image.intrinsics.height, image.intrinsics.width):
            return draw_camera(rgb, image.intrinsics, frame.camera_from_base(image), boxes, size)
    return None
