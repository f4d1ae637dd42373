import cv2
import numpy as np
import pytest

from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.lenses import (
    WIDEST_SLOPE,
    pixels_of,
    project_rays,
    slopes_of,
    view_bounds,
)

BARREL = Intrinsics(1280, 720, 900, 910, 650, 350, "plumb_bob", (-0.3, 0.1, 0.002, -0.001, 0))
FISHEYE = Intrinsics(1280, 720, 600, 600, 640, 360, "equidistant", (0.02, 0, 0, 0))


def test_a_fisheye_spaces_rays_by_their_angle():
    angle = np.pi / 4
    expected = 640 + 600 * angle * (1 + 0.02 * angle**2)
    assert pixels_of(FISHEYE, np.array([[1.0, 0]]))[0] == pytest.approx([expected, 360])


@pytest.mark.parametrize("lens", [BARREL, FISHEYE])
def test_pixels_come_back_from_their_rays_even_in_the_corners(lens):
    pixels = np.array([(0, 0), (1279, 0), (1279, 719), (lens.cx, lens.cy), (200, 500)], float)
    assert pixels_of(lens, slopes_of(lens, pixels)) == pytest.approx(pixels, abs=0.01)


def test_a_view_wider_than_a_half_turn_has_finite_bounds():
    bounds = view_bounds(Intrinsics(1280, 720, 300, 300, 640, 360, "equidistant", (0.01, 0, 0, 0)))
    assert bounds[:, 0] == pytest.approx([-WIDEST_SLOPE, WIDEST_SLOPE], rel=0.01)


@pytest.mark.parametrize(
    ("model", "distortion"),
    [
        ("plumb_bob", (-0.3, 0.1, 0.002, -0.001)),
        ("rational_polynomial", (0.6, 0.1, 0.001, 0.003, 0.002, 0.95, 0.2, 0.02)),
        ("equidistant", (0.05, -0.01, 0.003, 0.001)),
    ],
)
def test_the_lens_models_are_opencvs(model, distortion):
    lens = Intrinsics(1280, 720, 500, 510, 640, 350, model, distortion)
    rays, zero = np.random.default_rng(0).uniform((-1, -1, 1), (1, 1, 2), (50, 3)), np.zeros(3)
    project = (cv2.fisheye if model == "equidistant" else cv2).projectPoints
    theirs = project(rays[:, None], zero, zero, lens.matrix, np.array(distortion))[0][:, 0]
    np.testing.assert_allclose(project_rays(lens, rays)[0], theirs, atol=1e-6)
