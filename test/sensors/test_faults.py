"""What the assembler makes of a vehicle on which things break."""

from dataclasses import replace

import numpy as np
import pytest
from bag_forms import odometry
from hypothesis import given, settings
from hypothesis import strategies as st
from vehicle import (
    LIDAR,
    MOUNTS,
    MS,
    RIG,
    RING,
    Vehicle,
    assert_true_poses,
    ego_pose,
    make,
    tf,
    turn_end_ns,
)

from sparse4d_ros.geometry.poses import pose_from_quaternion
from sparse4d_ros.messages.reading import Transform
from sparse4d_ros.sensors.cameras.feed import CameraState
from sparse4d_ros.sensors.rig import Rig

STILL = {"data": np.zeros(144, np.uint8)}


def only(*names):
    return Rig({name: RIG.cameras[name] for name in names})


def test_once_the_order_has_shown_each_turn_is_a_frame_as_soon_as_its_last_image_comes():
    vehicle = Vehicle().drive(range(4))
    for turn in range(4, 12):
        assert vehicle.drive([turn]).turns[-1] == turn
    assert vehicle.turns == list(range(12)) and not vehicle.missing
    assert_true_poses(vehicle.frames, within_m=1e-9)
    assert vehicle.problem is None
    assert vehicle.report("CAM_BACK").rate_hz == pytest.approx(12, abs=0.5)


@pytest.mark.parametrize("name", RING)
def test_a_dead_camera_is_named_the_others_carry_on_and_it_rejoins(name):
    vehicle = Vehicle().drive(range(9))
    started_s = vehicle.now_s - turn_end_ns(8) / 1e9
    vehicle.drive(range(9, 30), without=[name])
    assert vehicle.report(name).state is CameraState.SILENT
    assert f"/{name}/image_raw" in vehicle.report(name).detail
    vehicle.drive(range(30, 36))
    assert vehicle.turns == list(range(36))
    assert vehicle.missing == dict.fromkeys(range(9, 30), (name,))
    delays_s = [s - started_s - turn_end_ns(turn) / 1e9 for turn, s in enumerate(vehicle.made_s)]
    assert max(delays_s[4:]) < 0.1
    report = vehicle.report(name)
    assert (report.state, report.missed, report.lost) == (CameraState.OK, 21, 0)


@pytest.mark.parametrize("turn", [6, 7, 8])
@pytest.mark.parametrize("name", RING)
def test_one_lost_image_leaves_later_turns_as_they_were(name, turn):
    vehicle = Vehicle().drive(range(turn)).drive([turn], without=[name]).drive(range(turn + 1, 14))
    assert vehicle.turns == list(range(14))
    assert vehicle.missing == {turn: (name,)}
    assert vehicle.report(name).lost == 1


def test_a_frozen_camera_is_left_out_from_its_first_repeat():
    vehicle = Vehicle().drive(range(4)).drive(range(4, 9), changes={"CAM_BACK": STILL})
    assert vehicle.report("CAM_BACK").state is CameraState.FROZEN
    vehicle.drive(range(9, 12))
    assert vehicle.missing == dict.fromkeys(range(5, 9), ("CAM_BACK",))


def test_a_simulator_may_repeat_its_pictures_if_the_rig_says_so():
    vehicle = Vehicle(replace(RIG, allow_repeated_pictures=True))
    assert not vehicle.drive(range(5), changes={"CAM_BACK": STILL}).missing


def test_an_image_too_large_to_decode_is_left_out():
    vehicle = Vehicle().drive(range(3)).drive([3], changes={"CAM_FRONT": {"width": 60_000}})
    assert vehicle.drive([4]).missing == {3: ("CAM_FRONT",)}
    assert "60000x6" in vehicle.report("CAM_FRONT").detail


def test_below_min_cameras_there_are_no_frames_and_the_message_says_why():
    vehicle = Vehicle(min_cameras=5).drive(range(3))
    vehicle.drive(range(3, 24), without=["CAM_BACK", "CAM_FRONT"])
    assert vehicle.turns == [0, 1, 2]
    assert "min_cameras" in vehicle.problem and "/CAM_BACK/image_raw" in vehicle.problem


@pytest.mark.parametrize("from_turn", [0, 6])
@pytest.mark.parametrize("shift_ms", [37_000, -37_000, -1_699_999_000_000])
@pytest.mark.parametrize("name", ["CAM_FRONT_LEFT", "CAM_BACK_LEFT"])
def test_a_camera_on_another_clock_is_left_out_and_nothing_resets(name, shift_ms, from_turn):
    vehicle = Vehicle().drive(range(from_turn))
    vehicle.drive(range(from_turn, 24), shift_ms={name: shift_ms})
    assert vehicle.report(name).state is CameraState.OTHER_CLOCK
    assert f"{shift_ms / 1e3:+.0f}"[:3] in vehicle.report(name).detail
    vehicle.drive(range(24, 32))
    assert vehicle.turns == list(range(32))
    missing = vehicle.missing  # a camera that was never in a turn takes a few to be placed
    assert (
        set(range(from_turn, 24)) <= set(missing) <= set(range(from_turn, 24 if from_turn else 30))
    )
    assert set(missing.values()) == {(name,)}
    assert {frame.sequence for frame in vehicle.frames} == {"0"}


def test_the_ego_poses_clock_outvotes_most_cameras():
    wrong = dict.fromkeys(list(RING)[:4], 37_000)
    vehicle = Vehicle().drive(range(6)).drive(range(6, 24), shift_ms=wrong)
    vehicle.wait(0.1)
    assert vehicle.turns == list(range(24))
    assert vehicle.missing == dict.fromkeys(range(6, 24), tuple(wrong))


@pytest.mark.parametrize("shift_ms", [400, 1500, 86_400_000, -400, -5000])
@pytest.mark.parametrize("cameras", [tuple(RING), ("CAM_FRONT", "CAM_BACK")])
def test_one_stray_stamp_costs_one_image(shift_ms, cameras):
    vehicle = Vehicle(only(*cameras)).drive(range(9))
    vehicle.drive([9], shift_ms={"CAM_FRONT": shift_ms}).drive(range(10, 24))
    assert vehicle.turns == list(range(24))
    assert vehicle.missing == {9: ("CAM_FRONT",)}
    assert not vehicle.assembler.restarts


def test_a_message_delivered_twice_changes_nothing():
    vehicle = Vehicle()
    for turn in range(6):
        vehicle.drive([turn]).send_image("CAM_BACK_LEFT", turn_end_ns(turn))
    assert vehicle.turns == list(range(6)) and not vehicle.missing


def test_poses_that_come_50_ms_late_lose_nothing():
    vehicle = Vehicle()
    for turn in range(12):
        vehicle.drive([turn], poses=False).wait(0.05)
        for early_ms in 50, 25, 0:
            vehicle.send_pose(turn_end_ns(turn) - early_ms * MS)
    vehicle.wait(0)
    assert vehicle.turns == list(range(12)) and not vehicle.missing
    assert_true_poses(vehicle.frames)


def test_poses_that_stop_are_never_made_up():
    vehicle = Vehicle().drive(range(4)).drive(range(4, 24), poses=False)
    assert vehicle.turns == [0, 1, 2, 3]
    assert "after the last pose of map -> base_link" in vehicle.problem


def test_nothing_is_interpolated_across_a_long_hole_in_the_poses():
    vehicle = Vehicle(max_pose_wait_s=5).drive(range(4)).drive(range(4, 34), poses=False)
    assert vehicle.drive(range(34, 36)).turns == [0, 1, 2, 3, 34, 35]


@pytest.mark.parametrize(
    ("vehicle", "drive", "named"),
    [
        ({}, {"poses": False}, "no transform from map or odom to base_link"),
        ({"lens": None}, {}, "no CameraInfo on /CAM_FRONT/camera_info"),
        ({"mounts": {}}, {}, "no transform from base_link to CAM_FRONT"),
        ({}, {"without": RING}, "(/CAM_FRONT/image_raw): no image has come"),
        ({"rig": replace(RIG, model_frame="LIDAR_TOP")}, {}, "from base_link to LIDAR_TOP"),
        ({"rig": replace(RIG, odometry_topic="/odom")}, {}, "no ego pose has come on /odom"),
    ],
)
def test_what_never_comes_is_named(vehicle, drive, named):
    vehicle = Vehicle(**vehicle).drive(range(18), **drive)
    assert not vehicle.frames
    assert named in vehicle.problem


@pytest.mark.parametrize("cameras", [tuple(RING), ("CAM_BACK",)])
@pytest.mark.parametrize("turns", [3, 20, 130])
def test_a_bag_that_loops_gives_the_same_frames_in_a_new_sequence(turns, cameras):
    vehicle = Vehicle(only(*cameras), mounts=MOUNTS | {"LIDAR_TOP": LIDAR})
    for _ in range(3):
        vehicle.drive(range(turns))
    assert vehicle.turns == 3 * list(range(turns)) and not vehicle.missing
    assert [frame.sequence for frame in vehicle.frames] == sorted(turns * ["0", "1", "2"])
    assert_true_poses(vehicle.frames)
    np.testing.assert_allclose(vehicle.frames[-1].base_from_model, LIDAR, atol=1e-12)


def test_a_loop_whose_images_come_before_its_poses_loses_nothing():
    vehicle = Vehicle().drive(range(150)).drive([0], poses=False)
    vehicle.send_pose(turn_end_ns(0) - 50 * MS)
    vehicle.drive(range(1, 4))
    assert vehicle.turns[149:] == [149, 0, 1, 2, 3]
    assert_true_poses(vehicle.frames[150:], within_m=0.01)


def test_a_loop_is_followed_with_half_the_cameras_dead():
    dead = list(RING)[:3]
    vehicle = Vehicle().drive(range(6)).drive(range(6, 9), without=dead)
    vehicle.drive(range(12), without=dead).wait(0.6)
    assert vehicle.turns == [*range(9), *range(12)]


@pytest.mark.parametrize("resumes", [12, 40, 900])
def test_a_seek_forward_loses_no_frame(resumes):
    vehicle = Vehicle().drive(range(6)).drive(range(resumes, resumes + 6))
    assert vehicle.turns == [*range(6), *range(resumes, resumes + 6)] and not vehicle.missing


def test_a_localisation_step_moves_only_the_map():
    vehicle = Vehicle(fixed="odom")
    corrections = [pose_from_quaternion((x, 0, 0), (0, 0, 0, 1)) for x in (100, 103)]
    for turns, map_from_odom in zip((range(6), range(6, 12)), corrections, strict=True):
        vehicle.assembler.add_transforms(
            tf("map", "odom", turn_end_ns(turns[0] - 1), map_from_odom)
        )
        vehicle.drive(turns)
    assert_true_poses(vehicle.frames)
    assert [frame.map_from_fixed[0, 3] for frame in vehicle.frames] == 6 * [100] + 6 * [103]
    assert {frame.sequence for frame in vehicle.frames} == {"0"}
    last, assembler = vehicle.frames[-1], vehicle.assembler
    np.testing.assert_allclose(assembler.frame_from_base("/map", last), last.map_from_base)
    camera_from_base = assembler.frame_from_base("CAM_BACK", last)
    np.testing.assert_allclose(camera_from_base @ MOUNTS["CAM_BACK"], np.eye(4), atol=1e-12)


def at_x(x):
    return pose_from_quaternion((x, 0, 0), (0, 0, 0, 1))


FAR_MS = [5000, 86_400_000, -5000, -1_699_999_000_000]


@pytest.mark.parametrize("wrong", [[0], [6], [6, 7, 8]], ids=["first", "one", "three"])
@pytest.mark.parametrize("shift_ms", FAR_MS)
def test_localisation_carries_on_after_stamps_that_are_far_off(shift_ms, wrong):
    vehicle = Vehicle(fixed="odom")
    for turn in range(14):
        stamp_ns = turn_end_ns(turn) + (shift_ms * MS if turn in wrong else 0)
        vehicle.assembler.add_transforms(tf("map", "odom", stamp_ns, at_x(turn)))
        vehicle.drive([turn])
    assert vehicle.turns == list(range(14)) and not vehicle.assembler.restarts
    assert_true_poses(vehicle.frames)
    found = [frame.map_from_fixed[0, 3] for frame in vehicle.frames]
    assert found[9:] == list(range(9, 14))


@pytest.mark.parametrize("rig", [RIG, replace(RIG, odometry_topic="/odom")], ids=["tf", "odometry"])
@pytest.mark.parametrize("shift_ms", FAR_MS)
def test_one_ego_pose_with_a_stamp_far_off_costs_nothing(shift_ms, rig):
    vehicle = Vehicle(rig)
    if rig.odometry_topic:
        vehicle.send_pose = lambda ns: vehicle.assembler.add_odometry(odometry(ns, ego_pose(ns)))
    vehicle.drive(range(6)).drive([6], poses=False).send_pose(turn_end_ns(6) + shift_ms * MS)
    assert vehicle.drive(range(7, 12)).turns == list(range(12)) and not vehicle.assembler.restarts
    assert_true_poses(vehicle.frames, within_m=0.01)
    assert vehicle.assembler.poses.dropped_strays == {vehicle.assembler.ego.source: 1}


def test_a_localisation_that_speaks_seldom_is_heard_at_once():
    vehicle = Vehicle(fixed="odom")
    for turn in 0, 30, 60:
        vehicle.assembler.add_transforms(tf("map", "odom", turn_end_ns(turn), at_x(turn)))
        vehicle.drive(range(turn, turn + 30))
    assert [frame.map_from_fixed[0, 3] for frame in vehicle.frames[::30]] == [0, 30, 60]


def test_no_tf_at_all_is_a_pose_problem_before_any_image_comes():
    vehicle = Vehicle(mounts={})
    assert "(its frames: none)" in vehicle.assembler.pose_problem
    vehicle.send_pose(turn_end_ns(0))
    assert vehicle.assembler.pose_problem is None


def test_a_pose_that_is_not_finite_drops_its_frame_and_starts_afresh():
    vehicle = Vehicle().drive(range(4))
    broken = Transform("map", "base_link", turn_end_ns(4), (np.nan, 0, 0), (0, 0, 0, 1))
    vehicle.assembler.add_transforms(make.tf_message([broken]))
    vehicle.drive([4], poses=False).drive([5])
    assert vehicle.turns == [0, 1, 2, 3, 5]
    assert vehicle.frames[-1].sequence != vehicle.frames[-2].sequence
    assert vehicle.assembler.restarts == {"a pose was not finite": 1}


_NAMES = st.sets(st.sampled_from(list(RING)), max_size=4)
_SPELLS = st.fixed_dictionaries(
    {
        "without": _NAMES,
        "shift_ms": st.dictionaries(st.sampled_from(list(RING)), st.just(37_000), max_size=2),
        "changes": _NAMES.map(lambda names: dict.fromkeys(names, STILL)),
        "poses": st.booleans(),
    }
)


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 200), st.integers(1, 12), _SPELLS), max_size=4))
def test_after_any_faults_and_seeks_whole_frames_are_back_within_two_seconds(spells):
    vehicle = Vehicle().drive(range(9))
    for first, count, faults in spells:
        vehicle.drive(range(first, first + count), **faults)
    vehicle.drive(range(86, 112)).frames.clear()
    vehicle.drive(range(112, 118))
    assert vehicle.turns == list(range(112, 118)) and not vehicle.missing
    np.testing.assert_allclose(vehicle.frames[-1].fixed_from_base, ego_pose(turn_end_ns(117)))
