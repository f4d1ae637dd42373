"""Clouds, radar messages and boxes, as drivers lay them out."""

from dataclasses import replace
from types import SimpleNamespace as Message

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from vehicle import START_NS, make

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.poses import make_pose
from sparse4d_ros.geometry.scans import Scan, Twist
from sparse4d_ros.messages.clouds import cloud_message, points_of, times_of
from sparse4d_ros.messages.objects import OBJECT, objects_message, objects_of
from sparse4d_ros.messages.radar import radar_points_of, returns_of
from sparse4d_ros.recordings.nuscenes.radar_files import RADAR_POINT

HEADER = make.header(START_NS, "sensor")
TIMES_S = np.linspace(0, 0.1, 8)
# Bytes a point, the time's name, type and offset, and its values.
LAYOUTS = {
    "Velodyne, packed": (22, "time", "f4", 18, TIMES_S),
    "Velodyne, padded": (32, "time", "f4", 24, TIMES_S),
    "Ouster": (48, "t", "u4", 20, TIMES_S * 1e9),
    "Hesai": (32, "timestamp", "f8", 24, START_NS / 1e9 + TIMES_S),
    "Livox": (26, "timestamp", "f8", 18, START_NS + TIMES_S * 1e9),
    "a clock of its own": (32, "timestamp", "f8", 24, 512 + TIMES_S),
}


def cloud(size=22, name="time", kind="f4", offset=18, times=TIMES_S, order="<"):
    formats = [order + form for form in ("f4", "f4", "f4", kind)]
    layout = {"names": [*"xyz", name], "formats": formats, "offsets": [0, 4, 8, offset]}
    points = np.zeros(8, layout | {"itemsize": size})
    points["x"], points["y"], points[name] = np.arange(1, 9), -2, times
    return cloud_message(make, points, HEADER)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("driver", LAYOUTS)
def test_each_drivers_layout_gives_the_same_points_and_times(driver, order):
    message = cloud(*LAYOUTS[driver], order)
    points = points_of(message)
    assert message.point_step == LAYOUTS[driver][0]
    assert (points["x"].tolist(), points["y"].tolist()) == ([*range(1, 9)], [-2] * 8)
    assert times_of(points, START_NS) == pytest.approx(TIMES_S, abs=1e-6)


def test_times_before_the_stamp_stay_before_it():
    points = points_of(cloud(times=TIMES_S - 0.1))
    assert times_of(points, START_NS) == pytest.approx(TIMES_S - 0.1, abs=1e-6)


def test_an_organised_cloud_may_pad_its_rows():
    message = replace(cloud(), height=2, width=3, row_step=4 * 22)
    assert points_of(message)["x"].tolist() == [1, 2, 3, 5, 6, 7]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"width": 9}, "do not describe its bytes"),
        ({"point_step": 8}, "do not describe its bytes"),
        ({"fields": []}, "need x, y and z"),
        ({"height": 300_000}, "more than the 2000000 allowed"),
    ],
)
def test_a_faulty_cloud_is_refused_with_the_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        points_of(replace(cloud(), **change))


def radar_cloud(layout, **values):
    points = np.zeros(1, layout)
    for name, value in ({"y": -20} | values).items():
        points[name] = value
    return cloud_message(make, points, HEADER)


def floats(*names):
    return [(name, "f4") for name in (*"xyz", *names)]


@pytest.mark.parametrize(
    "message",
    [
        radar_cloud(RADAR_POINT, vy_comp=-4, vy=6, ambig_state=3),
        radar_cloud(floats("vx", "vy"), vy=6),
        radar_cloud(floats("Doppler"), Doppler=-6),
        Message(returns=[Message(range=20, azimuth=-np.pi / 2, elevation=0, doppler_velocity=-6)]),
        Message(tracks=[Message(position=Message(x=0, y=-20, z=0), velocity=Message(x=0, y=6))]),
    ],
    ids=["nuScenes", "relative", "Doppler", "RadarScan", "RadarTracks"],
)
def test_each_radar_gives_the_speed_over_ground(message):
    """It looks left. At 10 m/s, it closes in on a car ahead that does 4."""
    mount = make_pose((2, 0, 0.5), Rotation.from_euler("z", np.pi / 2))
    scan = Scan("radar", "radar", 0, radar_points_of(message), mount, np.eye(4), Twist(10, 0, 0))
    points, speeds = returns_of(scan)
    assert (*points[0], *speeds) == pytest.approx((0, -20, 0, 4), abs=1e-5)


def test_returns_that_nuscenes_flags_as_invalid_are_dropped():
    points = radar_points_of(radar_cloud(RADAR_POINT, ambig_state=3, invalid_state=1))
    assert len(returns_of(Scan("radar", "radar", 0, points, np.eye(4), np.eye(4)))[0]) == 0
    nothing = radar_points_of(Message(returns=[]))
    assert len(returns_of(Scan("radar", "radar", 0, nothing, np.eye(4), np.eye(4)))[0]) == 0


def test_boxes_keep_their_values_and_numbered_classes_get_names():
    boxes = np.array([(9, 2, 1, 4, 2, 1.5, 0.5, 0.8, name) for name in ("1", "Car")], OBJECT)
    pose = make_pose((1, 0, 0), Rotation.from_euler("z", np.pi / 2))
    found = objects_of(objects_message(make, boxes, pose, HEADER), ["car", "truck"])
    assert found["name"].tolist() == ["truck", "car"]
    assert found[0].tolist()[:-1] == pytest.approx((-1, 9, 1, 4, 2, 1.5, 0.5 + np.pi / 2, 0.8))
