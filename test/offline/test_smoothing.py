from itertools import count

import numpy as np
import pytest
from made_up_boxes import CLASSES, box, detections_of, frame_at
from noisy_detector import NoisyDetector, true_frames

from sparse4d_ros.evaluation.scorer import Scorer
from sparse4d_ros.geometry.results import Result
from sparse4d_ros.offline.smoothing import smoothed
from sparse4d_ros.recordings.nuscenes.categories import DETECTION_CLASSES
from sparse4d_ros.recordings.nuscenes.dataroot import Dataroot
from sparse4d_ros.tracking.manager import TrackManager
from sparse4d_ros.tracking.settings import TrackSettings


def tracked(moments, classes=CLASSES):
    """Results from (frame, detections), restarting with each sequence as Perception does."""
    manager, sequence = TrackManager(classes), None
    for frame, found in moments:
        restart = "a new scene" if frame.sequence != sequence else None
        if restart:
            manager.reset()
        sequence = frame.sequence
        yield Result(frame, *manager.update(found, frame), (), {}, restart, False, {})


def at_4_hz(boxes_at, frames):
    return tracked(
        (frame_at(n / 4), detections_of(boxes_at(n / 4), frame_at(n / 4))) for n in frames
    )


def test_a_gap_is_filled_along_the_path_and_nothing_trails_the_last_box():
    def slowing(t):
        seen = t <= 1 or 3.5 <= t <= 5
        return [box(1, 10 + 5 * t - 0.25 * t**2, 4, vx=5 - 0.5 * t)] * seen

    tracks = [result.tracks for result in smoothed(at_4_hz(slowing, range(28)))]
    assert [one.ids.tolist() for one in tracks] == [[0]] * 21 + [[]] * 7
    assert tracks[10].centers[0, :2] == pytest.approx([20.94, 4], abs=0.15)
    assert tracks[10].velocities[0, :2] == pytest.approx([3.75, 0], abs=0.1)


def test_smoothing_follows_the_tracking_settings():
    results = list(at_4_hz(lambda t: [box(1, 20, 0)], range(1)))
    small, large = (
        next(smoothed(results, TrackSettings(position_error_m=m))).tracks.position_covariances
        for m in (0.1, 0.3)
    )
    assert large[0, 0, 0] == pytest.approx(9 * small[0, 0, 0], rel=0.01)


def test_the_longest_gap_is_filled_also_where_two_blocks_meet():
    results = smoothed(at_4_hz(lambda t: [box(1, 10, 4)] * (not 9.5 < t < 15.25), range(100)))
    assert [result.tracks.ids.tolist() for result in results] == [[0]] * 100


def test_a_wrong_first_box_is_put_right_and_a_blip_is_dropped():
    def doubtful(t):
        if t == 0:
            return [box(1, 10, 4, yaw=np.pi, name="truck"), box(2, -20, 0)]
        return [box(1, 10 + 4 * t, 4, vx=4)]

    first = next(smoothed(at_4_hz(doubtful, range(12)))).tracks
    assert first.names == ["car"]
    assert (first.yaws[0], first.velocities[0, 0]) == pytest.approx((0, 4), abs=0.2)


def test_an_endless_recording_comes_out_in_order_after_a_bounded_lag():
    read = count()
    for index, result in enumerate(smoothed(at_4_hz(lambda t: [box(1, t, 9, vx=1)], read))):
        assert result.frame.stamp_ns == index * 250_000_000
        assert result.tracks.centers[:, 0] == pytest.approx([index / 4], abs=0.05)
        if index == 100:
            break
    assert next(read) <= 101 + 4 * 17


def test_each_lap_is_smoothed_alone_and_may_be_empty():
    frames = [frame_at(t, sequence=lap) for lap in "abc" for t in (0, 0.5)]
    boxes = {"a": [box(1, 10, 0)], "b": [], "c": [box(1, 11, 0)]}
    results = smoothed(tracked((f, detections_of(boxes[f.sequence], f)) for f in frames))
    places = [result.tracks.centers[:, 0].round(3).tolist() for result in results]
    assert places == [[10], [10], [], [], [11], [11]]


def test_hindsight_lowers_the_errors_on_real_tracks(nuscenes):
    dataroot, detect = Dataroot(nuscenes / "minival-tables"), NoisyDetector()
    frames, truths = zip(*true_frames(dataroot, "scene-0103"), strict=True)
    found = map(detect, frames, truths)
    live = list(tracked(zip(frames, found, strict=True), DETECTION_CLASSES))

    def scores_of(results):
        scorer = Scorer(DETECTION_CLASSES)
        for result, truth in zip(results, truths, strict=True):
            scorer.add(result.frame, result.detections, result.tracks, truth)
        return scorer.tracking_scores("tracks")

    before, after = scores_of(live), scores_of(smoothed(live))
    assert after["position_error"] < 0.8 * before["position_error"]
    assert after["velocity_error"] < 0.95 * before["velocity_error"]
