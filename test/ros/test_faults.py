"""What goes wrong on a vehicle, against one real node that has to live through all of it."""

from dataclasses import replace
from threading import Timer

import numpy as np
import psutil
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from ros.vehicle import (
    Vehicle,
    assert_same_boxes,
    launch_small,
    moved,
    shifted,
    with_images,
    without,
)
from rosgraph_msgs.msg import Clock
from scipy.spatial.transform import Rotation

from sparse4d_ros.geometry.frames import Picture
from sparse4d_ros.geometry.poses import make_pose
from sparse4d_ros.msg import Track, TrackArray
from sparse4d_ros.ros.messages import make
from sparse4d_ros.ros.tools.probe import Probe

BAD = "CAM_BACK"
OK, WARMING_UP, DEGRADED = TrackArray.OK, TrackArray.WARMING_UP, TrackArray.DEGRADED


class PunctualVehicle(Vehicle):
    """The node waits 80 ms for an image, and a busy machine can hold this process up for longer.
    So the node is suspended while a frame is sent."""

    def send(self, frame, send=None):
        (node,) = psutil.Process(self.probe.process.pid).children()
        node.suspend()
        try:
            super().send(frame, send)
        finally:
            node.resume()


@pytest.fixture(scope="module")
def vehicle(small_checkpoint, scene):
    with Probe() as probe:
        vehicle = PunctualVehicle(probe, scene)
        launch_small(
            probe, small_checkpoint, {"min_cameras": 2, "image_wait": 0}, use_sim_time=True
        )
        vehicle.wait_until_heard()
        yield vehicle
        assert "Traceback" not in probe.log


def statuses(outputs):
    return [output.array.status for output in outputs]


def with_picture(frame, picture):
    return with_images(frame, lambda image: replace(image, picture=picture), only=BAD)


def picture_in(frame):
    return next(image.picture for image in frame.images if image.name == BAD)


def cut_short(frame):
    picture = picture_in(frame)
    return with_picture(frame, Picture(picture.data[: len(picture.data) * 2 // 3], "compressed"))


@pytest.mark.parametrize("fault", ["silent", "corrupt", "frozen", "37 s off", "uptime"])
def test_the_others_carry_on_without_a_bad_camera_and_it_rejoins(vehicle, offline, fault):
    frames = vehicle.fresh_frames(14)
    offset_s = {"37 s off": 37, "uptime": 500 - frames[0].stamp_ns * 1e-9}.get(fault, 0)

    def send_spoilt(frame):
        vehicle.publisher.publish_poses(frame)
        spoilt = {
            "silent": without(frame, BAD),
            "corrupt": cut_short(frame),
            "frozen": with_picture(frame, picture_in(frames[3])),
        }.get(fault) or with_images(
            frame, lambda i: replace(i, stamp_ns=i.stamp_ns + round(offset_s * 1e9)), only=BAD
        )
        for image in spoilt.images:
            vehicle.publisher.publish_image(image)

    outputs = vehicle.drive(frames[:4]) + vehicle.drive(frames[4:10], send_spoilt)
    state = "on another clock" if offset_s else fault

    def is_named():
        status = vehicle.probe.statuses[f"camera {BAD}"]
        return status.level == DiagnosticStatus.ERROR and status.values[0].value == state

    vehicle.probe.wait(is_named, timeout_s=10)
    outputs += vehicle.drive(frames[10:])

    assert statuses(outputs) == [WARMING_UP] + [OK] * 3 + [DEGRADED] * 6 + [OK] * 4
    assert [output.array.cameras_missing for output in outputs[4:10]] == [[BAD]] * 6
    blind = [without(frame, BAD) for frame in frames[4:10]]
    assert_same_boxes(outputs, offline(frames[:4] + blind + frames[10:]))


def test_below_min_cameras_nothing_is_published_and_the_reason_is_given(vehicle):
    frames = vehicle.fresh_frames(36)
    vehicle.drive(frames[:3])
    vehicle.probe.tracks.clear()
    others = [image.name for image in frames[0].images[1:]]
    lonely = [without(frame, *others) for frame in frames[3:]]
    vehicle.stream_until(lonely, lambda: "min_cameras" in vehicle.message("model"))
    assert not vehicle.probe.tracks


@pytest.mark.parametrize("stray_s", [None, 3600, -3600], ids=["lost", "far ahead", "far behind"])
def test_one_lost_or_stray_image_spoils_only_its_own_turn(vehicle, offline, stray_s):
    frames = vehicle.fresh_frames(12)
    outputs = vehicle.drive(frames[:6])
    lost = stray_s or int(vehicle.figures(f"camera {BAD}")["lost on the way"])
    if stray_s:
        stray = next(i for i in shifted(frames[6], stray_s).images if i.name == BAD)
        vehicle.publisher.publish_image(stray)
    frames[6] = without(frames[6], BAD)
    outputs += vehicle.drive(frames[6:])
    assert statuses(outputs) == [WARMING_UP] + [OK] * 5 + [DEGRADED] + [OK] * 5
    assert_same_boxes(outputs, offline(frames))
    if not stray_s:
        assert int(vehicle.figures(f"camera {BAD}")["lost on the way"]) == lost + 1


def test_poses_that_come_after_their_images_lose_nothing(vehicle, offline):
    def send_poses_late(frame):
        for image in frame.images:
            vehicle.publisher.publish_image(image)
        Timer(0.05, vehicle.publisher.publish_poses, [frame]).start()

    frames = vehicle.fresh_frames(8)
    assert_same_boxes(vehicle.drive(frames, send_poses_late), offline(frames))


@pytest.mark.parametrize("with_clock", [False, True])
@pytest.mark.parametrize("lap_s", [0.5, 12])
def test_each_lap_of_a_bag_gives_the_same_boxes_under_new_ids(vehicle, offline, with_clock, lap_s):
    frames = vehicle.fresh_frames(6)
    if lap_s > 10:  # longer than tf2's memory, which refuses anything older
        frames = [shifted(frame, 1.9 * index) for index, frame in enumerate(frames)]
    clock = vehicle.probe.node.create_publisher(Clock, "/clock", 10)

    def send(frame):
        if with_clock:
            clock.publish(Clock(clock=make.header(frame.stamp_ns, "").stamp))
        vehicle.publisher.publish(frame)

    laps = [vehicle.drive(frames, send) for _ in range(3)]
    for lap in laps:
        assert statuses(lap) == [WARMING_UP] + [OK] * 5
        assert_same_boxes(lap, offline(frames))
    ids = [set().union(*(output.ids for output in lap)) for lap in laps]
    assert len(set().union(*ids)) == sum(map(len, ids))


@pytest.mark.parametrize("reason", ["no frame came for", "the ego pose jumped"])
def test_after_a_gap_or_an_impossible_move_the_output_is_a_fresh_start(vehicle, offline, reason):
    frames = vehicle.fresh_frames(8)
    far_away = make_pose((500, 0, 0), Rotation.identity())
    after = [moved(f, far_away) if "pose" in reason else shifted(f, 15.5) for f in frames[4:]]
    vehicle.drive(frames[:4])
    outputs = vehicle.drive(after)
    assert statuses(outputs) == [WARMING_UP, OK, OK, OK]
    assert_same_boxes(outputs, offline(after))
    assert vehicle.figures("model")["last reset"].startswith(reason)


def test_frames_that_a_slow_model_takes_seconds_apart_keep_their_tracks(vehicle, offline):
    frames = [shifted(frame, 2.4 * index) for index, frame in enumerate(vehicle.fresh_frames(5))]
    outputs, expected = vehicle.drive(frames), offline(frames)
    assert_same_boxes(outputs, expected)
    kept = set(expected[-2].tracks.ids) & set(expected[-1].tracks.ids)
    assert len(outputs[-2].ids & outputs[-1].ids) == len(kept) > 0
    assert any(track.state == Track.CONFIRMED for track in outputs[-1].array.tracks)


def test_a_localisation_step_changes_no_id_or_velocity(vehicle, offline):
    frames = vehicle.fresh_frames(8)
    step = make_pose((30, -20, 0), Rotation.from_euler("z", 0.5))
    outputs = vehicle.drive(frames[:4] + [replace(f, map_from_fixed=step) for f in frames[4:]])
    expected = offline(frames)
    assert_same_boxes(outputs, expected)
    kept = set(expected[3].tracks.ids) & set(expected[4].tracks.ids)
    assert len(outputs[3].ids & outputs[4].ids) == len(kept) > 0


def test_a_pose_that_is_not_finite_is_not_published_and_clears_the_memory(vehicle, offline):
    def send_nan_poses(frame):
        nowhere = np.eye(4)
        nowhere[0, 3] = np.nan
        vehicle.publisher.publish(with_images(frame, lambda i: replace(i, fixed_from_base=nowhere)))

    frames = vehicle.fresh_frames(8)
    vehicle.drive(frames[:4])
    vehicle.probe.tracks.clear()
    vehicle.send(frames[4], send_nan_poses)
    vehicle.probe.wait(lambda: "not finite" in vehicle.message("tf"), timeout_s=10)
    assert not vehicle.probe.tracks
    outputs = vehicle.drive(frames[5:])
    assert statuses(outputs) == [WARMING_UP, OK, OK]
    assert_same_boxes(outputs, offline(frames[5:]))


def test_poses_that_stop_are_named_though_no_frame_asks_for_one(vehicle):
    vehicle.drive(vehicle.fresh_frames(2))
    vehicle.probe.wait(lambda: vehicle.message("tf") == "OK", 10)
    vehicle.probe.wait(lambda: "odom -> base_link in TF stopped" in vehicle.message("tf"), 10)
