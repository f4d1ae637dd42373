"""Which scan goes with which frame. No fault of a lidar may cost the cameras one."""

from dataclasses import replace

import numpy as np
import pytest
from vehicle import LIDAR, MOUNTS, MS, RIG, RING, Vehicle, ego_pose, make, turn_end_ns

from sparse4d_ros.errors import InputError
from sparse4d_ros.messages.clouds import cloud_message
from sparse4d_ros.sensors.rig import RangeSensor, load_rig, save_rig

FUSED = replace(RIG, lidars={"top": RangeSensor("/points")})
POINT = np.ones(1, [(axis, "f4") for axis in "xyz"])


def drive(turns, early_ms=60, every=1, dark=(), frame="velodyne", **changes):
    vehicle = Vehicle(FUSED, MOUNTS | {"velodyne": LIDAR})
    for turn in range(turns):
        if early_ms is not None and turn % every == 0:
            cloud = cloud_message(
                make, POINT, make.header(turn_end_ns(turn) - early_ms * MS, frame)
            )
            vehicle.assembler.scans.add("top", replace(cloud, **changes))
        vehicle.drive([turn], without=RING if turn in dark else ())
    return vehicle


@pytest.fixture(scope="module")
def alone():
    return Vehicle().drive(range(20))


def test_a_scan_has_its_own_pose_its_mount_and_the_vehicles_motion():
    frame = drive(12).frames[-1]
    (scan,) = frame.scans
    assert (scan.name, scan.stamp_ns, frame.silent) == ("top", frame.stamp_ns - 60 * MS, {})
    np.testing.assert_allclose(scan.fixed_from_sensor, ego_pose(scan.stamp_ns) @ LIDAR, atol=2e-3)
    assert scan.twist == pytest.approx((10, 0, 0.1), abs=0.06)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"early_ms": None}, "/points: no message has come"),
        ({"early_ms": 37_000}, "stamped 37.0 s before the images"),
        ({"early_ms": -37_000}, "stamped 37.0 s after the images"),
        ({"frame": "nowhere"}, "TF has no transform from nowhere to base_link"),
        ({"frame": "map"}, "must be in a frame on the vehicle"),
        ({"width": 5}, "do not describe its bytes"),
        ({"every": 12}, "stamped 0.7 s before the images"),
    ],
)
def test_a_faulty_lidar_is_named_and_delays_no_frame(alone, fault, cause):
    vehicle = drive(20, **fault)
    assert (vehicle.turns, vehicle.made_s) == (alone.turns, alone.made_s)
    assert vehicle.frames[-1].scans == () and cause in vehicle.frames[-1].silent["top"]


def test_the_lidar_makes_the_frames_while_no_camera_sends():
    frames = drive(48, dark=range(12, 36)).frames
    blind = [frame for frame in frames if not frame.images]
    assert np.diff([frame.stamp_ns for frame in frames]).max() < 500 * MS
    assert len(blind) >= 19 and {frame.missing for frame in blind} == {tuple(RING)}
    assert all(frame.scans[0].stamp_ns == frame.stamp_ns for frame in blind)
    assert [len(frame.images) for frame in frames[-10:]] == [6] * 10


def test_a_rig_file_keeps_its_range_sensors(tmp_path):
    rig = load_rig("nuscenes_fused")
    assert replace(rig, lidars={}, radars={}) == load_rig("nuscenes")
    assert [kind for kind, _ in rig.range_sensors.values()] == ["lidar"] + ["radar"] * 5
    save_rig(rig, tmp_path / "rig.yaml")
    assert load_rig(tmp_path / "rig.yaml") == rig


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{lidars: {a: }, radars: {a: }}", "the name 'a' is taken"),
        ("radars: {" + ", ".join(f"r{n}: " for n in range(11)) + "}", "takes 10 lidars"),
        ("body: [3, -1, -1, 1]", "the least and the most x"),
    ],
)
def test_a_faulty_rig_file_is_refused(tmp_path, text, cause):
    (tmp_path / "rig.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_rig(tmp_path / "rig.yaml")
