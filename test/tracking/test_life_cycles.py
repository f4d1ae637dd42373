"""What holds for any boxes at any rate."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from made_up_boxes import CLASSES, box, detections_of, frame_at

from sparse4d_ros.geometry.results import TrackState
from sparse4d_ros.tracking.manager import TrackManager
from sparse4d_ros.tracking.settings import TrackSettings

SETTINGS = TrackSettings()
PLACES, SPEEDS = st.sampled_from([0.0, 0.3, 1.0, 2.5, 6.0, 40.0]), st.sampled_from([0, 1, -20])
BOXES = st.builds(
    box,
    st.integers(0, 6),
    PLACES,
    PLACES,
    SPEEDS,
    SPEEDS,
    st.floats(-4, 4),
    st.sampled_from(CLASSES),
    st.sampled_from([0.0, 0.15, 0.2, 0.9, 1.0]),
)
STEPS = st.lists(
    st.tuples(
        st.sampled_from([0.0, 0.05, 0.1, 0.1, 0.5, 1.9]),
        st.lists(BOXES, max_size=6, unique_by=lambda row: row[0]),
    ),
    min_size=5,
    max_size=20,
)


def run(manager, steps):
    time_s = 0.0
    for dt_s, boxes in steps:
        time_s += dt_s
        frame = frame_at(time_s)
        given = detections_of(boxes, frame)
        yield time_s, given, *manager.update(given, frame)


@given(STEPS)
def test_boxes_come_back_unchanged_and_each_id_appears_once(steps):
    for _, given_boxes, found, tracks in run(TrackManager(CLASSES), steps):
        np.testing.assert_array_equal(found.corners, given_boxes.corners)
        assert len(set(found.ids)) == len(found) and len(set(tracks.ids)) == len(tracks)
        seen = tracks.states != TrackState.COASTING
        np.testing.assert_array_equal(np.isin(tracks.ids, found.ids), seen)


@given(STEPS)
def test_a_track_only_grows_older_and_never_turns_tentative_again(steps):
    births_s, last_seen_s, confirmed = {}, {}, set()
    for time_s, _, _, tracks in run(TrackManager(CLASSES), steps):
        for id_, state, age_s, unseen_s in zip(
            tracks.ids, tracks.states, tracks.ages_s, tracks.unseen_s, strict=True
        ):
            assert abs(births_s.setdefault(id_, time_s - age_s) - (time_s - age_s)) < 1e-3
            assert time_s - last_seen_s.get(id_, time_s) <= SETTINGS.cooldown_s + 1e-3
            assert unseen_s <= SETTINGS.coast_s
            last_seen_s[id_] = time_s - unseen_s
            if state == TrackState.TENTATIVE:
                assert id_ not in confirmed
            else:
                assert age_s >= SETTINGS.confirm_s
                confirmed.add(id_)


@given(STEPS)
def test_tracks_are_numbered_as_they_are_born(steps):
    ids = [id_ for *_, tracks in run(TrackManager(CLASSES), steps) for id_ in tracks.ids]
    assert list(dict.fromkeys(ids)) == list(range(len(set(ids))))


@given(STEPS)
def test_estimates_stay_finite_with_proper_covariances(steps):
    for *_, tracks in run(TrackManager(CLASSES), steps):
        assert np.isfinite(tracks.corners).all() and np.isfinite(tracks.velocities).all()
        assert (np.linalg.eigvalsh(tracks.position_covariances) > 0).all()
        assert (np.linalg.eigvalsh(tracks.velocity_covariances) > 0).all()
        assert ((tracks.scores >= 0) & (tracks.scores <= 1)).all()
        assert ((tracks.heading_confidences > 0.4) & (tracks.heading_confidences <= 1)).all()


@given(STEPS)
def test_a_reset_is_a_fresh_start_with_new_ids(steps):
    manager = TrackManager(CLASSES)
    first = list(run(manager, steps))
    manager.reset()
    used = {id_ for *_, tracks in first for id_ in tracks.ids}
    for (*_, before), (*_, found, after) in zip(first, run(manager, steps), strict=True):
        np.testing.assert_array_equal(before.centers, after.centers)
        assert used.isdisjoint(found.ids) and used.isdisjoint(after.ids)
