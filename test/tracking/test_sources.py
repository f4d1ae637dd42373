"""Several sources, each trusted for its own part, looking its own way and at its own time."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up_boxes import CLASSES, box, detections_of, frame_at

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.boxes import UNKNOWN
from sparse4d_ros.geometry.results import TrackState
from sparse4d_ros.tracking.box_errors import LIDAR_ERRORS, ErrorModel, camera_errors
from sparse4d_ros.tracking.manager import NO_TRACK, TrackManager
from sparse4d_ros.tracking.sources import FieldOfView, Observation, Source, Trust

BOXES = Trust.POSITION | Trust.SHAPE | Trust.SCORE
CAMERA = Source("camera", camera_errors(0.55, 0.22), BOXES)
LIDAR = Source("lidar", LIDAR_ERRORS, BOXES | Trust.CLASS)
CLUSTERS = Source("clusters", LIDAR_ERRORS, Trust.POSITION | Trust.SCORE)
RADAR = Source("radar", ErrorModel((0.2,), (1.0,), (0.1,)), Trust.SCORE, weight=0)


def seen(source, time_s, *boxes, **changes):
    """From a sensor at the origin."""
    found = detections_of(boxes, frame_at(0))
    if source is CLUSTERS:
        changes["labels"] = np.full(len(found), UNKNOWN)
    return Observation(source, round(time_s * 1e9), replace(found, **changes), np.eye(4))


def follow(observations_at, duration_s, manager=None):
    """The tracks after that long at 10 Hz."""
    manager = manager or TrackManager(CLASSES)
    for time_s in np.arange(round(10 * duration_s) + 1) / 10:
        for observation in observations_at(time_s):
            manager.observe(observation)
    return manager.tracks_at(frame_at(duration_s))


def test_a_velocity_that_is_absent_comes_from_the_positions():
    tracks = follow(lambda t: [seen(LIDAR, t, box(0, 15 * t, 8))], 1)
    assert tracks.ids.tolist() == [0]
    assert tracks.velocities[0] == pytest.approx([15, 0, 0], abs=0.5)


@pytest.mark.parametrize(
    ("trust", "place"), [(Trust.RANGE, (31, 0)), (Trust.POSITION, (31, 1)), (Trust(0), (30, 0))]
)
def test_a_source_corrects_only_what_it_is_trusted_for(trust, place):
    ranger = Source("ranger", ErrorModel((0.05,), (0.05,)), trust | Trust.SCORE, weight=0)
    other = box(0, 31, 1, vx=9, yaw=1)
    tracks = follow(lambda t: [seen(CAMERA, t, box(0, 30, 0)), seen(ranger, t, other)], 1)
    assert tracks.centers[0, :2] == pytest.approx(place, abs=0.1)
    assert (tracks.yaws[0], *tracks.velocities[0]) == pytest.approx([0] * 4, abs=0.3)


def test_doppler_gives_the_radial_speed_at_once_and_nothing_else():
    radar = replace(RADAR, trust=Trust.DOPPLER | Trust.SCORE)
    echo = box(0, 0.5, 30.3, vx=50, vy=-6)
    tracks = follow(lambda t: [seen(CAMERA, t, box(0, 0, 30, yaw=1.57)), seen(radar, t, echo)], 0)
    assert tracks.centers[0, :2] == pytest.approx([0, 30], abs=0.01)
    assert tracks.velocities[0, :2] == pytest.approx([0, -6], abs=0.2)


def test_a_source_of_no_weight_starts_no_track_and_keeps_none_alive():
    def observations(t):
        clutter = seen(RADAR, t, box(0, 20, 0), box(1, 0, 9))
        return [seen(CAMERA, t, *[box(0, 20, 0)] * int(t < 1)), clutter]

    assert [len(follow(observations, end_s)) for end_s in (0.9, 2.1)] == [1, 0]


def test_an_unknown_obstacle_takes_the_class_that_a_camera_gives_it_later():
    def observations(t):
        named = [box(0, 20.5, 0, name="truck")] * int(t > 1)
        return [seen(CLUSTERS, t, box(0, 20, 0)), seen(CAMERA, t, *named)]

    before, after = follow(observations, 1), follow(observations, 2)
    assert (before.names, before.states[0]) == (["unknown"], TrackState.CONFIRMED)
    assert before.heading_confidences.tolist() == [0.5]
    assert (after.ids.tolist(), after.names) == ([0], ["truck"])
    assert after.sizes[0] == pytest.approx([7, 2.5, 3], abs=0.05)


@pytest.mark.parametrize(("source", "names"), [(LIDAR, ["car", "truck"]), (CAMERA, ["car"])])
def test_two_classes_in_one_place_stay_two_only_if_the_source_is_sure(source, names):
    pair = box(0, 20, 0), box(1, 20.3, 0, name="truck", probability=0.6)
    assert follow(lambda t: [seen(source, t, *pair)], 1).names == names


@pytest.mark.parametrize(
    ("view", "score"),
    [
        (FieldOfView(), 0.32),
        (FieldOfView(range_m=15), 0.64),
        (FieldOfView(sectors=((0, 2),)), 0.64),
        (FieldOfView(sectors=((0, 2), (-3, 1))), 0.32),
    ],
)
def test_an_object_outside_the_view_has_not_been_missed(view, score):
    lidar = replace(LIDAR, view=view)
    tracks = follow(lambda t: [seen(CAMERA, t, box(0, -20, 0)), seen(lidar, t)], 2)
    assert (tracks.states[0], tracks.scores[0]) == (1, pytest.approx(score, abs=0.01))


@pytest.mark.parametrize("dead", [CAMERA, LIDAR], ids=["camera", "lidar"])
def test_either_source_carries_a_track_while_the_other_is_silent(dead):
    def observations(t):
        working = [source for source in (CAMERA, LIDAR) if t < 1 or source is not dead]
        return [seen(source, t, box(0, 10 + 5 * t, 4)) for source in working]

    tracks = follow(observations, 4)
    assert (tracks.ids.tolist(), tracks.states[0]) == ([0], TrackState.CONFIRMED)
    assert tracks.scores[0] == pytest.approx(0.64, abs=0.01)


@pytest.mark.parametrize(("view_m", "share"), [(np.inf, np.exp(-1.5)), (0, np.exp(-0.5))])
def test_a_coasting_score_fades_fastest_in_plain_view(view_m, share):
    later = replace(LIDAR, view=FieldOfView(view_m))
    tracks = follow(lambda t: [seen(LIDAR, t, box(0, 20, 0)) if t <= 1 else seen(later, t)], 1.5)
    assert (tracks.states[0], tracks.scores[0]) == (2, pytest.approx(0.64 * share, abs=0.01))


@pytest.mark.parametrize("late_s", [0.01, 0.15, 0.4])
def test_a_late_observation_counts_at_its_own_time(late_s):
    def observations(t):
        lidar = seen(LIDAR, t - late_s, box(0, -20 + 20 * (t - late_s), 8))
        return [seen(CAMERA, t, box(0, -20 + 20 * t, 8)), lidar]

    tracks = follow(observations, 2)
    assert tracks.ids.tolist() == [0]
    assert (tracks.centers[0, 0], tracks.velocities[0, 0]) == pytest.approx((20, 20), abs=0.1)


def test_tracks_can_be_had_for_a_moment_before_or_after_the_newest_observation():
    manager = TrackManager(CLASSES)
    follow(lambda t: [seen(LIDAR, t, box(0, 10 * t, 8))], 2, manager)
    tracks = [manager.tracks_at(frame_at(t)) for t in (1.9, 2.1, 2.5, 2.0)]
    assert [one.centers[0, 0] for one in tracks] == pytest.approx([19, 21, 25, 20], abs=0.1)
    assert [one.states[0] for one in tracks] == [1, 1, 2, 1]


def test_scores_in_a_narrow_band_count_by_their_order():
    ranked, row = replace(CAMERA, trust=Trust.POSITION), [box(n, 20, 5 * n) for n in range(10)]
    scores = 0.88 + np.arange(10) / 1000
    tracks = follow(lambda t: [seen(ranked, t, *row, scores=scores, probabilities=scores)], 2)
    assert tracks.scores == pytest.approx((np.arange(5, 11) / 10) ** 2, abs=0.01)


def test_what_cannot_be_used_is_refused_and_costs_no_track():
    manager = TrackManager(CLASSES)
    assert manager.observe(seen(LIDAR, 20, box(0, 9, 0))).tolist() == [0]
    with pytest.raises(InputError, match="of lidar is not finite"):
        seen(LIDAR, 20, box(0, np.nan, 0))
    with pytest.raises(InputError, match=r"of camera is 15\.0 s late"):
        manager.observe(seen(CAMERA, 5))
    for number in range(11):
        manager.observe(seen(replace(RADAR, name=f"radar {number}"), 20))
    with pytest.raises(InputError, match="takes 12 sources, and camera is one more"):
        manager.observe(seen(CAMERA, 20))
    assert manager.tracks_at(frame_at(20)).ids.tolist() == [0]


PLACES = st.sampled_from([0.0, 0.4, 2.0, 30.0])
LOOKS = st.tuples(
    st.sampled_from([CAMERA, LIDAR, CLUSTERS, replace(RADAR, trust=Trust.RANGE | Trust.DOPPLER)]),
    st.sampled_from([0.0, 0.05, 0.1, 0.5, -0.01, -0.3]),
    st.lists(st.builds(box, st.just(0), PLACES, PLACES, name=st.sampled_from(CLASSES)), max_size=4),
)


@given(st.lists(LOOKS, min_size=5, max_size=20))
def test_any_sources_in_any_order_give_proper_tracks(looks):
    manager, time_s = TrackManager(CLASSES), 10.0
    for source, dt_s, boxes in looks:
        time_s += dt_s
        ids = manager.observe(seen(source, time_s, *boxes))
        ids, tracks = ids[ids != NO_TRACK], manager.tracks_at(frame_at(time_s))
        assert len(set(ids)) == len(ids) and len(set(tracks.ids)) == len(tracks)
        assert np.isfinite(tracks.corners).all() and (tracks.unseen_s >= 0).all()
        assert (np.linalg.eigvalsh(tracks.position_covariances) > 0).all()
        assert ((tracks.scores >= 0) & (tracks.scores <= 1)).all()
