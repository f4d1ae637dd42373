"""Any rig, resampled into the views that the weights were trained on."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from other_rigs import ring

from sparse4d_ros import Perception, open_recording
from sparse4d_ros.checkpoints.model_files import load_spec
from sparse4d_ros.files import MODELS
from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.frames import CameraImage, Frame, Picture
from sparse4d_ros.geometry.lenses import project_rays
from sparse4d_ros.geometry.poses import invert, make_pose, transform_points
from sparse4d_ros.sensors.poses.model_frame import MODEL_AXES
from sparse4d_ros.sensors.rig import Placement
from sparse4d_ros.simulation.scenes import generate_scene
from sparse4d_ros.training.batches import Clips
from sparse4d_ros.training.recipe import load_recipe
from sparse4d_ros.views.inputs import ViewMaker

DEMO = load_spec("demo")
CPU = torch.device("cpu")
WIDE = Intrinsics(1280, 720, 448, 448, 640, 360)
FISHEYE = Intrinsics(1280, 720, 380, 380, 640, 360, "equidistant", (0.02, -0.005, 0, 0))
LENSES = [
    WIDE,
    FISHEYE,
    Intrinsics(1920, 1081, 1500, 1510, 950, 530),
    Intrinsics(1280, 720, 800, 800, 640, 360, "plumb_bob", (-0.3, 0.1, 0.002, -0.001, 0)),
]


def camera(name, lens, mount, dot=None, driven_m=0.0):
    """It shows one round dot, which lies at `dot` in the fixed frame."""
    fixed_from_base, rgb = np.eye(4), np.zeros((lens.height, lens.width, 3), np.uint8)
    fixed_from_base[0, 3] = driven_m
    if dot is not None:
        rays = transform_points(invert(fixed_from_base @ mount), np.array([dot], float))
        [pixel], [seen] = project_rays(lens, rays)
        if seen:
            cv2.circle(rgb, tuple((16 * pixel).round().astype(int)), 64, (255,) * 3, -1, 16, 4)
    return CameraImage(name, 0, Picture.from_rgb(rgb), lens, mount, fixed_from_base)


def frame_of(*images):
    return Frame(0, images, np.eye(4), make_pose((0, 0, 1.84), MODEL_AXES))


def facing(yaw_deg, height_m=1.5):
    return Placement((0.7, 0, height_m), rpy_deg=(0, 0, yaw_deg)).pose


def miss_px(frame, dot):
    """From where the front view shows the dot to where its projection puts it."""
    views = ViewMaker(DEMO.input, CPU).of(frame)
    x, y, depth = views.projections[0, 0].numpy() @ invert(frame.fixed_from_model) @ (*dot, 1)
    moments = cv2.moments(views.images[0, 0, ..., 0].numpy())
    seen = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5
    return np.hypot(*(seen - (x / depth, y / depth)))


@settings(max_examples=15)
@given(
    lens=st.sampled_from(LENSES),
    place=st.tuples(st.floats(-0.5, 1.5), st.floats(-0.5, 0.5), st.floats(0.6, 2.8)),
    angles=st.tuples(st.sampled_from([0, 3, 180]), st.floats(-3, 10), st.floats(-12, 12)),
    dot=st.tuples(st.floats(11, 18), st.floats(-1, 1), st.just(0)),
)
def test_a_point_on_the_road_lies_where_the_views_projection_says(lens, place, angles, dot):
    image = camera("one", lens, Placement(place, rpy_deg=angles).pose, dot)
    assume(np.any(image.picture.data))
    assert miss_px(frame_of(image), dot) < 0.5


def test_two_cameras_feed_one_view_each_from_its_own_stamp():
    narrow, dot = Intrinsics(800, 450, 900, 900, 400, 225), (10, -4, 0)
    left = camera("left", narrow, facing(12), dot)
    right = camera("right", narrow, facing(-32), dot, driven_m=-0.8)
    assert not np.any(left.picture.data)
    assert miss_px(frame_of(left, right), dot) < 0.5
    assert miss_px(frame_of(left, replace(right, fixed_from_base=np.eye(4))), dot) > 5


def suppliers(frame, blind=()):
    maker = ViewMaker(DEMO.input, CPU)
    pictures = {name: rgb for name, rgb in maker.decode(frame)[0].items() if name not in blind}
    working = maker.make(frame, pictures).working[0].tolist()
    assert working == [bool(view.pieces) for view in maker.virtual_views.values()]
    return {
        name: {piece.camera: round(piece.share, 1) for piece in view.pieces}
        for name, view in maker.virtual_views.items()
    }


def test_a_fisheye_feeds_all_the_views_that_it_sees_and_the_rest_are_blind():
    found = suppliers(frame_of(camera("one", FISHEYE, facing(0))))
    assert found["front"] == found["front_left"] == found["front_right"] == {"one": 1}
    assert 0 < found["back_left"]["one"] < 0.5 and found["back"] == {}


def test_a_neighbour_stands_in_for_a_blind_camera_and_for_the_own_body():
    ahead, aside = camera("ahead", WIDE, facing(0)), camera("aside", FISHEYE, facing(50))
    assert suppliers(frame_of(ahead, aside))["front"] == {"ahead": 1}
    assert suppliers(frame_of(ahead, aside), blind=["ahead"])["front"] == {"aside": 1}
    bonnet = (0, 450), (1280, 450), (1280, 720), (0, 720)
    assert suppliers(frame_of(replace(ahead, body=bonnet), aside))["front"] == {"aside": 1}
    assert suppliers(frame_of(replace(ahead, body=bonnet)))["front"] == {"ahead": 1}


def test_cameras_at_another_height_are_mentioned_once(caplog):
    for height_m in (1.6, 3.9, 3.9):
        suppliers(frame_of(camera("one", WIDE, facing(0, height_m))))
    assert [record.message[:45] for record in caplog.records] == [
        "The cameras are 3.9 m above the road, and the"
    ]


def assert_cropped_as_ever(frame, spec):
    views, own = (ViewMaker(one, CPU).of(frame) for one in (spec, replace(spec, rig=None)))
    assert all(map(torch.equal, views, own))


@pytest.mark.parametrize("seed", range(3))
def test_on_the_demos_rig_nothing_changes(seed):
    assert_cropped_as_ever(next(generate_scene(seed, keyframes=[0])).frame, DEMO.input)


@pytest.mark.parametrize("vehicle", ["boston", "singapore"])
@pytest.mark.parametrize("model", ["sparse4dv3_r50", "sparse4dv1_r101"])
def test_on_nuscenes_vehicles_nothing_changes(nuscenes, vehicle, model):
    assert_cropped_as_ever(next(iter(open_recording(nuscenes / vehicle))), load_spec(model).input)


@pytest.fixture(scope="module")
def fisheye_drive():
    return list(generate_scene(31, keyframes=range(4), rig=ring(4, FISHEYE)))


def test_the_demo_model_sees_through_four_fisheyes(fisheye_drive, tmp_path):
    without_rig = tmp_path / "model.yaml"
    text = (MODELS / "demo.yaml").read_text().replace(", rig: generated", "")
    without_rig.write_text(text.replace("weights: ", f"weights: {MODELS}/"))

    def share_found(model):
        perception = Perception(model, score_threshold=0.3)
        boxes = [perception.step(labelled.frame).detections for labelled in fisheye_drive][-1]
        truth = fisheye_drive[-1].annotations
        truth = truth[truth.visible & (np.hypot(*truth.centers[:, :2].T) < 30)]
        assert len(truth) >= 8
        distances = np.linalg.norm(truth.centers[:, None] - boxes.centers, axis=-1)
        return (distances.min(axis=1) < 1).mean()

    assert share_found("demo") > 0.85 > 0.7 > share_found(without_rig)


def test_training_gets_the_views_that_inference_does(fisheye_drive):
    class Drive:
        longest_clip = 1

        def draw(self, *_):
            return fisheye_drive[:1]

    images, projections, working, focal_px, *_ = Clips(
        Drive(), DEMO, load_recipe(None, "demo"), []
    )[0]
    views = ViewMaker(DEMO.input, CPU).of(fisheye_drive[0].frame)
    assert all(map(torch.equal, (images, projections, working), views))
    np.testing.assert_allclose(focal_px[0], 0.72 * np.array([630, 630, 630, 400, 630, 630]), 1e-5)
