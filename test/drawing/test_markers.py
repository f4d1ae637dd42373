from dataclasses import replace

import numpy as np
import pytest
from made_up_boxes import CLASSES, box, detections_of, frame_at
from scipy.spatial.transform import Rotation

from sparse4d_ros.drawing import style
from sparse4d_ros.drawing.markers import LABEL_RAD, MarkerScene
from sparse4d_ros.drawing.overview import draw_overview
from sparse4d_ros.files import CONFIG
from sparse4d_ros.geometry.results import TrackState
from sparse4d_ros.settings import read_yaml
from sparse4d_ros.tracking.manager import TrackManager


def show(scene, frame, boxes):
    markers = scene.update(boxes, frame.fixed_from_base, frame.stamp_ns)
    assert len({(marker.namespace, marker.id) for marker in markers}) == len(markers)
    return {marker.namespace: marker for marker in markers}


def show_car(scene, frame, **car):
    return show(scene, frame, detections_of([box(7, **car)], frame))


@pytest.fixture
def track():
    manager = TrackManager(CLASSES)
    for frame in map(frame_at, (0, 0.5, 1)):
        _, tracks = manager.update(detections_of([box(7, 10, 0)], frame), frame)
    return lambda score, state=TrackState.CONFIRMED: replace(
        tracks, scores=np.array([score]), states=np.array([state])
    )


def test_a_moving_car_has_a_box_a_label_and_an_arrow():
    shown = show_car(MarkerScene(), frame_at(0), x=10, y=2, vy=3, yaw=np.pi / 2)
    assert shown["boxes"].scale == (4.5, 1.9, 1.6)
    assert pytest.approx(np.array([(0, 1, 0), (10, 2, 0.8)])) == shown["boxes"].pose[:3, [0, 3]].T
    assert shown["labels"].text == "car 7\n3.0 m/s"
    assert shown["velocities"].points[1] == pytest.approx([10, 5, 0.8])


@pytest.mark.parametrize("speed", [0, np.nan])
def test_without_a_speed_there_is_no_arrow_or_trail(speed):
    shown = show_car(MarkerScene(), frame_at(0), x=10, y=2, vx=speed)
    assert set(shown) == {"boxes", "edges", "labels", "stalks", "ego", "rings"}


def test_a_trail_stays_on_the_ground_as_the_vehicle_turns_and_ends_with_a_loop():
    scene = MarkerScene()
    show_car(scene, frame_at(1.0), x=10, y=0, vx=4)
    trail = show_car(scene, frame_at(1.5, x=5, yaw=np.pi / 2), x=12, y=0, vx=4)["trails"].points
    assert trail[[0, -1]] == pytest.approx(np.array([(0, -5, 0), (0, -7, 0)]))
    trail = show_car(scene, frame_at(1.0), x=10, y=0, vx=4)["trails"].points
    assert np.ptp(trail, axis=0) == pytest.approx(0)


@pytest.mark.parametrize("state", [TrackState.CONFIRMED, TrackState.COASTING])
def test_a_track_that_is_not_tentative_is_drawn_however_low_its_score(track, state):
    faint, frame = track(0.01, state), frame_at(0)
    assert "boxes" in show(MarkerScene(), frame, faint)
    assert (draw_overview(frame, faint) == style.colours_of(faint)[0]).all(-1).any()


def test_a_coasting_track_is_dimmer_and_a_tentative_one_hidden(track):
    scene = MarkerScene()
    assert "boxes" not in show(scene, frame_at(0), track(0.9, TrackState.TENTATIVE))
    bright = show(scene, frame_at(0.1), track(0.9))["boxes"].colour
    dim = show(scene, frame_at(0.2), track(0.1, TrackState.COASTING))["boxes"].colour
    assert np.divide(dim, bright) == pytest.approx([0.55] * 3, abs=0.01)


def test_the_labels_of_a_crowd_are_apart_in_the_view_that_rviz_opens_with():
    view = read_yaml(CONFIG / "perception.rviz")["Visualization Manager"]["Views"]["Current"]
    crowd = [box(i, 10 + i % 3, 0.5 * i, name="pedestrian") for i in range(6)]
    markers = MarkerScene().update(detections_of(crowd, frame_at(0)), np.eye(4), 0)
    places = [marker.pose[:3, 3] for marker in markers if marker.namespace == "labels"]
    ahead, _, up = Rotation.from_euler("y", view["Pitch"]).inv().apply(places).T
    depths = ahead + view["Distance"]
    assert np.diff(np.sort(up / depths)).min() > LABEL_RAD


def test_a_moving_track_has_its_forecast_on_the_ground(track):
    moving = replace(track(0.9), velocities=np.array([(0, 4.0, 0)]), stationary=np.array([False]))
    points = show(MarkerScene(), frame_at(0), moving)["forecasts"].points
    assert points[:7] == pytest.approx(np.array([(10, 2 * n, 0) for n in range(7)]), abs=1e-6)
    assert points[7:-1].mean(axis=0) == pytest.approx([10, 12, 0], abs=1e-6)
