"""What a working node publishes, and what can be changed while it runs."""

import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from rcl_interfaces.srv import DescribeParameters
from ros.vehicle import Vehicle, assert_same_boxes, launch_small, shifted, with_images, xyz
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import Image
from std_srvs.srv import Trigger
from visualization_msgs.msg import Marker, MarkerArray

from sparse4d_ros.drawing.overview import draw_overview
from sparse4d_ros.geometry.forecasts import forecast
from sparse4d_ros.geometry.frames import Picture
from sparse4d_ros.geometry.results import TrackState
from sparse4d_ros.messages import results as result_messages
from sparse4d_ros.msg import ForecastArray, Track, TrackArray
from sparse4d_ros.ros.tools.probe import Probe
from sparse4d_ros.sensors.jpeg import as_jpeg
from sparse4d_ros.simulation.scenes import generate_scene


@pytest.fixture(scope="module")
def vehicle(small_checkpoint, scene):
    with Probe() as probe:
        vehicle = Vehicle(probe, scene)
        launch_small(probe, small_checkpoint)
        vehicle.wait_until_heard()
        yield vehicle


def rotations(poses):
    turns = [pose.orientation for pose in poses]
    return Rotation.from_quat([(q.x, q.y, q.z, q.w) for q in turns]).as_matrix()


def test_every_field_holds_the_librarys_value(vehicle, offline):
    frames = vehicle.fresh_frames(5)
    (array, found), result = vehicle.drive(frames)[-1], offline(frames)[-1]
    tracks, detections, boxes = array.tracks, result.detections, found.detections
    assert array.header.frame_id == found.header.frame_id == "base_link"
    assert (array.status, array.cameras_missing) == (TrackArray.OK, [])
    assert [track.class_name for track in tracks] == result.tracks.names
    assert [box.results[0].hypothesis.class_id for box in boxes] == detections.names
    for values, expected in [
        ([box.results[0].hypothesis.score for box in boxes], detections.scores),
        (xyz(box.bbox.size for box in boxes), detections.sizes),
        (rotations(box.bbox.center for box in boxes), detections.rotations),
        (xyz(track.size for track in tracks), result.tracks.sizes),
        (rotations(track.pose for track in tracks), result.tracks.rotations),
        *(
            ([getattr(track, field) for track in tracks], getattr(result.tracks, column))
            for field, column in {
                "score": "scores",
                "state": "states",
                "position_covariance": "position_covariances",
                "velocity_covariance": "velocity_covariances",
                "yaw_variance": "yaw_variances",
                "heading_confidence": "heading_confidences",
                "age": "ages_s",
                "time_since_seen": "unseen_s",
            }.items()
        ),
    ]:
        np.testing.assert_allclose(np.ravel(values), np.ravel(expected), atol=1e-3)
    ids = [int(box.id) for box in boxes]
    assert len(set(ids)) == len(ids)
    tracked = [box_id in {track.id for track in tracks} for box_id in ids]
    assert tracked == np.isin(detections.ids, result.tracks.ids).tolist() and any(tracked)


def test_each_track_has_a_forecast(vehicle, offline):
    arrays = vehicle.probe.listen(ForecastArray, "sparse4d/forecasts")
    frames = vehicle.fresh_frames(5)
    last, tracks = vehicle.drive(frames)[-1].array, offline(frames)[-1].tracks
    vehicle.probe.wait(lambda: arrays and arrays[-1].header == last.header)
    entries, ahead = arrays[-1].forecasts, forecast(tracks)
    assert [entry.id for entry in entries] == [track.id for track in last.tracks] != []
    assert (arrays[-1].times[-1], tuple(arrays[-1].class_names)) == (3, tracks.classes)
    assert [bool(entry.sensors) for entry in entries] == tracks.seen_by[:, 0].tolist()
    for values, expected in [
        (xyz(entry.acceleration for entry in entries), tracks.accelerations),
        ([(e.yaw_rate, e.stationary) for e in entries], np.c_[tracks.yaw_rates, tracks.stationary]),
        ([entry.class_probabilities for entry in entries], tracks.class_probabilities),
        ([np.c_[entry.x, entry.y] for entry in entries], ahead.centers[..., :2]),
        ([entry.covariances for entry in entries], ahead.covariances),
    ]:
        np.testing.assert_allclose(np.ravel(values), np.ravel(expected), rtol=0.01, atol=0.01)


def test_bags_are_written_with_the_messages_own_constants():
    for flag in ("WARMING_UP", "DEGRADED", "LATE", "UNRELIABLE"):
        assert getattr(result_messages, flag) == getattr(TrackArray, flag)
    assert {
        state.name: getattr(Track, state.name) for state in TrackState
    } == TrackState.__members__


def test_reset_starts_afresh_with_new_ids(vehicle, offline):
    frames = vehicle.fresh_frames(6)
    before = vehicle.drive(frames[:3])
    assert vehicle.call(Trigger, "reset", Trigger.Request()).success
    after = vehicle.drive(frames[3:])
    assert after[0].array.status == TrackArray.WARMING_UP
    assert_same_boxes(after, offline(frames[3:]))
    assert not before[-1].ids & after[-1].ids
    assert vehicle.figures("model")["last reset"] == "~/reset was called"


def test_the_threshold_changes_while_running_and_empty_results_are_published(vehicle):
    frames = vehicle.fresh_frames(2)
    assert vehicle.set("score_threshold", 1).successful
    assert vehicle.drive(frames[:1])[0].detections.detections == []
    assert vehicle.set("score_threshold", 0.0).successful
    assert len(vehicle.drive(frames[1:])[0].detections.detections) == 8


@pytest.mark.parametrize(
    ("name", "value"),
    [("score_threshold", 2), ("score_threshold", float("nan")), ("max_latency", "1"), ("rig", "x")],
)
def test_a_bad_or_impossible_change_is_refused(vehicle, name, value):
    answer = vehicle.set(name, value)
    assert not answer.successful and name in answer.reason


def test_parameters_describe_themselves(vehicle):
    request = DescribeParameters.Request(names=["score_threshold", "tracking.coast_s"])
    threshold, coast = vehicle.call(DescribeParameters, "describe_parameters", request).descriptors
    assert threshold.floating_point_range[0].to_value == 1 and not threshold.read_only
    assert threshold.description and coast.description and coast.read_only


def test_diagnostics_count_what_happened(vehicle):
    before = vehicle.figures("model"), vehicle.figures("camera CAM_FRONT")
    last = vehicle.drive(vehicle.fresh_frames(5))[-1].array
    model, camera = vehicle.figures("model"), vehicle.figures("camera CAM_FRONT")
    assert int(model["results"]) - int(before[0]["results"]) == 5
    assert int(camera["received"]) - int(before[1]["received"]) == 5
    assert (model["device"], model["precision"], model["frames dropped"]) == ("cpu", "fp32", "0")
    assert int(model["tracks"]) == len(last.tracks)
    scores = [track.score for track in last.tracks]
    assert float(model["mean score"]) == pytest.approx(np.mean(scores), abs=0.006)
    assert float(model["latency (ms)"]) > float(model["network (ms)"]) > 0
    assert float(model["largest prediction error (m)"]) > 0
    assert vehicle.figures("tf")["fixed frame"] == "odom"


def test_an_image_past_the_size_limit_is_refused_by_name(vehicle):
    def claim_huge_size(image):
        data = bytearray(image.picture.data)
        size = data.index(b"\xff\xc0") + 5
        data[size : size + 4] = (60_000).to_bytes(2, "big") * 2
        return replace(image, picture=replace(image.picture, data=bytes(data)))

    frames = [with_images(f, claim_huge_size, only="CAM_FRONT") for f in vehicle.fresh_frames(2)]
    assert vehicle.drive(frames)[-1].array.cameras_missing == ["CAM_FRONT"]
    vehicle.probe.wait(lambda: "60000x60000" in vehicle.message("camera CAM_FRONT"), 10)
    assert vehicle.probe.statuses["camera CAM_FRONT"].level == DiagnosticStatus.ERROR


def test_the_debug_image_shows_the_tracks(vehicle, offline):
    images = vehicle.probe.listen(Image, "sparse4d/debug_image")
    while not images:
        vehicle.drive(vehicle.fresh_frames(2))
    frames = vehicle.fresh_frames(4)
    array, tracks = vehicle.drive(frames)[-1].array, offline(frames)[-1].tracks
    vehicle.probe.wait(lambda: images[-1].header == array.header)
    tracks = replace(tracks, ids=np.array([track.id for track in array.tracks]))
    expected, bare = (draw_overview(frames[-1], shown) for shown in (tracks, tracks[:0]))
    assert images[-1].encoding == "rgb8"
    pixels = np.reshape(images[-1].data, expected.shape)
    assert (pixels != expected).sum() < 0.01 * (bare != expected).sum()


def blacked_out(frames, only=None):
    """As under a lens cap: the sensor's noise keeps the pictures from repeating."""
    rng = np.random.default_rng(0)

    def covered(image):
        shape = image.intrinsics.height, image.intrinsics.width, 3
        noise = rng.integers(0, 6, shape, np.uint8)
        return replace(image, picture=as_jpeg(Picture.from_rgb(noise)))

    return [with_images(frame, covered, only) for frame in frames]


def test_a_black_camera_is_left_out_and_named(vehicle):
    arrays = vehicle.probe.listen(MarkerArray, "sparse4d/markers")
    last = vehicle.drive(blacked_out(vehicle.fresh_frames(24), "CAM_FRONT"))[-1].array
    assert (last.status, last.cameras_missing) == (TrackArray.DEGRADED, ["CAM_FRONT"])
    vehicle.probe.wait(lambda: "covered" in vehicle.message("camera CAM_FRONT"), 10)
    assert vehicle.probe.statuses["camera CAM_FRONT"].level == DiagnosticStatus.ERROR
    vehicle.probe.wait(lambda: arrays[-1].markers[-1].text == "CAM_FRONT is not used", 10)


def test_with_all_cameras_blind_nothing_says_ok(vehicle):
    def all_say_why():
        statuses = [s for name, s in vehicle.probe.statuses.items() if name != "tf"]
        return all(s.level == DiagnosticStatus.ERROR and "covered" in s.message for s in statuses)

    frames = iter(blacked_out(vehicle.fresh_frames(36)))
    vehicle.probe.tracks.clear()
    vehicle.stream_until(frames, all_say_why)
    vehicle.stream_until(frames, lambda: True)
    assert [array for array in vehicle.probe.tracks if array.status == TrackArray.OK] == []


def test_a_frozen_pose_makes_results_unreliable(vehicle):
    drive = [each.frame for each in generate_scene(3, keyframes=range(6))]
    pose = drive[0].fixed_from_base
    frames = [with_images(frame, lambda i: replace(i, fixed_from_base=pose)) for frame in drive]
    frames = [shifted(replace(frame, fixed_from_base=pose), -1000) for frame in frames]
    assert vehicle.drive(frames)[-1].array.status == TrackArray.UNRELIABLE
    for subject in "tf", "model":
        vehicle.probe.wait(lambda s=subject: "ego pose stands still" in vehicle.message(s), 10)


def test_markers_follow_the_tracks_and_are_cleared_at_exit(vehicle):
    """Last, since it ends the node."""
    arrays = vehicle.probe.listen(MarkerArray, "sparse4d/markers")
    while not arrays:
        vehicle.drive(vehicle.fresh_frames(2))
    tracks = vehicle.drive(vehicle.fresh_frames(5))[-1].array.tracks
    labels = {f"{t.class_name} {t.id}" for t in tracks if t.state != Track.TENTATIVE}
    assert labels
    vehicle.probe.wait(
        lambda: labels == {m.text.split("\n")[0] for m in arrays[-1].markers if m.ns == "labels"},
        timeout_s=10,
    )
    (node,) = psutil.Process(vehicle.probe.process.pid).children()
    segments = [
        Path(m.path) for m in node.memory_maps() if m.path.startswith("/dev/shm/") and m.size > 1e8
    ]
    vehicle.probe.process.send_signal(signal.SIGINT)
    vehicle.probe.wait(lambda: [m.action for m in arrays[-1].markers] == [Marker.DELETEALL])
    assert vehicle.probe.process.wait(30) == 0
    assert sum(path.exists() for path in segments) <= 1  # this process's own
