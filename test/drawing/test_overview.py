from dataclasses import replace

import cv2
import numpy as np
import pytest
from made_up_boxes import box, detections_of, frame_at

from sparse4d_ros.drawing import style
from sparse4d_ros.drawing.cameras import draw_camera
from sparse4d_ros.drawing.overview import CAMERAS_WIDTH, draw_overview
from sparse4d_ros.drawing.top_down import draw_top_down
from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.frames import CameraImage, Picture
from sparse4d_ros.geometry.poses import invert, transform_points
from sparse4d_ros.sensors.rig import Placement

LENS = Intrinsics(640, 360, 400, 400, 320, 180)
BLACK = np.zeros((360, 640, 3), np.uint8)
RING = (0, -55, 55, 180, 110, -110)


def boxes(*rows):
    return detections_of(rows, frame_at(0))


def mounted(yaw_deg):
    return Placement((0, 0, 1.5), rpy_deg=(0, 0, yaw_deg)).pose


def frame_of(yaws_deg, lens=LENS):
    """Camera i shows the grey 100 + 10 i."""
    greys = (np.full((lens.height, lens.width, 3), 100 + 10 * i, np.uint8) for i in range(16))
    images = tuple(
        CameraImage(f"at {yaw}", 0, Picture.from_rgb(grey), lens, mounted(yaw), np.eye(4))
        for yaw, grey in zip(yaws_deg, greys, strict=False)
    )
    return replace(frame_at(0), images=images)


def tiles(picture):
    return picture[135::270, 240:CAMERAS_WIDTH:480, 0].tolist()


@pytest.mark.parametrize(
    ("model", "distortion"),
    [("plumb_bob", ()), ("plumb_bob", (-0.3, 0.08, 0, 0, 0)), ("equidistant", (0.05, 0, 0, 0))],
)
def test_corners_are_drawn_where_the_lens_puts_them(model, distortion):
    lens, car = replace(LENS, distortion_model=model, distortion=distortion), boxes(box(1, 9, -3.5))
    drawn = draw_camera(BLACK, lens, invert(mounted(0)), car, (320, 320))
    corners = transform_points(invert(mounted(0)), car.corners[0])[:, None]
    project = (cv2.fisheye if model == "equidistant" else cv2).projectPoints
    pixels = (
        project(corners, np.zeros(3), np.zeros(3), lens.matrix, np.array(distortion))[0][:, 0] / 2
    )
    rows, columns = np.nonzero(drawn.max(2) > 60)
    assert drawn.shape == (180, 320, 3)
    assert (columns.min(), rows.max()) == pytest.approx(
        (pixels[:, 0].min(), pixels[:, 1].max()), abs=1.5
    )
    assert all(drawn[round(y), round(x)].any() for x, y in pixels)


def test_boxes_behind_or_far_beside_a_folding_lens_draw_nothing():
    lens = replace(LENS, distortion=(-0.15, 0, 0, 0, 0))
    unseen = boxes(box(1, -10, 0), box(2, 10, 26))
    assert not draw_camera(BLACK, lens, invert(mounted(0)), unseen, (640, 360)).any()


def test_a_truck_alongside_is_drawn_on_its_side_only():
    drawn = draw_camera(
        BLACK, LENS, invert(mounted(0)), boxes(box(1, 2, 3, name="truck")), (640, 360)
    )
    assert drawn[:, :200].any()
    assert not drawn[:, 200:].any()


def test_from_above_ahead_is_up_and_left_is_left():
    car = boxes(box(5, 20, 10))
    assert tuple(draw_top_down(car, (480, 540))[270 - 120, 240 - 60]) == style.colours_of(car)[0]


def test_a_colour_belongs_to_its_id():
    first, second = style.colours_of(boxes(box(7, 0, 0), box(8, 0, 0)))
    assert style.colours_of(boxes(box(8, 5, 5, name="truck"))) == [second]
    assert np.abs(np.subtract(first, second)).max() > 100


def test_six_cameras_read_as_a_panorama():
    assert tiles(draw_overview(frame_of(RING), boxes())) == [[120, 100, 110], [150, 130, 140]]


def test_missing_and_corrupt_cameras_leave_gaps_and_move_no_other():
    frame = frame_of(RING)
    corrupt = replace(frame.images[3], picture=Picture(b"\xff\xd8 no", "compressed"))
    frame = replace(
        frame, images=(*frame.images[1:3], corrupt, *frame.images[4:]), missing=("at 0",)
    )
    dark = style.BACKGROUND[0]
    assert tiles(draw_overview(frame, boxes())) == [[120, dark, 110], [150, dark, 140]]


@pytest.mark.parametrize("count", [0, 1, 4, 7, 16])
def test_any_number_of_upright_cameras_fits(count):
    frame = frame_of(range(count), Intrinsics(301, 533, 300, 300, 150, 260))
    picture = draw_overview(frame, boxes())
    assert picture.shape == (540, 1920, 3)
    assert (np.bincount(picture[..., 0].ravel(), minlength=256)[100:260:10] > 3000).sum() == count


def test_a_box_under_the_threshold_is_not_drawn():
    frame, faint = frame_of(RING), boxes(box(1, 10, 0, probability=0.3))
    assert np.array_equal(draw_overview(frame, faint, 0.3), draw_overview(frame, boxes()))
    assert not np.array_equal(draw_overview(frame, faint), draw_overview(frame, boxes()))


def test_the_labels_of_a_crowd_are_apart_and_on_the_picture(monkeypatch):
    patches = []
    monkeypatch.setattr(cv2, "rectangle", lambda _, low, high, *__: patches.append((*low, *high)))
    crowd = [box(100 + i, 20 + i, 0.2 * i, name="pedestrian") for i in range(8)]
    draw_camera(BLACK, LENS, invert(mounted(0)), boxes(*crowd, box(1, 4, -4)), (480, 270))
    layers = np.zeros((270, 480), int)
    for left, top, right, bottom in patches:
        assert left >= 0 and top >= 0 and right < 480 and bottom < 270
        layers[top : bottom + 1, left : right + 1] += 1
    assert len(patches) == 9 and layers.max() == 1
