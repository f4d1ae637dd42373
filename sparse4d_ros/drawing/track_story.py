"""One track in a picture: crops of it over time, above its path."""

from collections.abc import Sequence

import cv2
import numpy as np

from sparse4d_ros.drawing import style
from sparse4d_ros.drawing.cameras import draw_camera
from sparse4d_ros.geometry.boxes import Boxes
from sparse4d_ros.geometry.cameras import Rgb
from sparse4d_ros.geometry.frames import CameraImage, Frame
from sparse4d_ros.geometry.lenses import project_rays
from sparse4d_ros.geometry.poses import Floats, transform_points
from sparse4d_ros.sensors.images import decode

CROPS, CROP_PX, PLOT_PX = 8, 160, 480
TRACK_COLOUR = (255, 170, 60)


def cameras_facing(frame: Frame, box: Boxes) -> list[CameraImage]:
    """Those whose picture holds the centre of the one box."""
    return [image for image in frame.images if _pixels(frame, image, box.centers)[1].all()]


def crop(frame: Frame, image: CameraImage, box: Boxes, caption: str) -> Rgb:
    lens, camera_from_base = image.intrinsics, frame.camera_from_base(image)
    size = lens.width, lens.height
    picture = draw_camera(decode(image.picture), lens, camera_from_base, box, size)
    pixels, shown = _pixels(frame, image, np.vstack([box.centers, box.corners[0]]))
    side = int(np.clip(3 * np.abs(pixels[shown] - pixels[0]).max(), 64, min(size)))
    left, top = np.clip(pixels[0] - side / 2, 0, np.subtract(size, side)).astype(int)
    tile = np.asarray(
        cv2.resize(picture[top : top + side, left : left + side], (CROP_PX, CROP_PX)), np.uint8
    )
    style.write(tile, caption, np.array([0, CROP_PX - 3]), style.TEXT, on=style.BACKGROUND)
    return tile


def draw_story(crops: Sequence[Rgb], path: Floats, ego_path: Floats) -> Rgb:
    """The paths are (N, 2) places in the fixed frame."""
    width = CROPS * CROP_PX
    canvas = np.tile(np.array(style.BACKGROUND, np.uint8), (CROP_PX + PLOT_PX, width, 1))
    picked = np.unique(np.linspace(0, len(crops) - 1, CROPS).round().astype(int)) if crops else ()
    for slot, index in enumerate(picked):
        canvas[:CROP_PX, slot * CROP_PX : (slot + 1) * CROP_PX] = crops[index]

    plot, places = canvas[CROP_PX:], np.vstack([path, ego_path])
    middle, extent_m = (places.min(0) + places.max(0)) / 2, np.ptp(places, axis=0) + 10
    px_per_m = (np.array([width, PLOT_PX]) / extent_m).min()
    for line, colour, name in ((ego_path, style.TEXT, "vehicle"), (path, TRACK_COLOUR, "track")):
        pixels = (line - middle) * (px_per_m, -px_per_m) + (width / 2, PLOT_PX / 2)
        style.draw_lines(plot, pixels[None], colour)
        for x, y in pixels.round().astype(int).tolist():
            cv2.circle(plot, (x, y), 2, colour, -1)
        style.write(plot, f"{name} starts", pixels[0] + (6, -6), colour)
    ruler = np.array([(10, PLOT_PX - 10), (10 + 10 * px_per_m, PLOT_PX - 10)])
    style.draw_lines(plot, ruler[None], style.MUTED)
    style.write(plot, "10 m", ruler[0] - (0, 5), style.MUTED)
    return canvas


def _pixels(frame: Frame, image: CameraImage, points: Floats) -> tuple[Floats, np.ndarray]:
    rays = transform_points(frame.camera_from_base(image), points)
    return project_rays(image.intrinsics, rays / np.linalg.norm(rays, axis=1, keepdims=True))
