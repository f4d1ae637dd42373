"""What a planner expects of tracks, with boxes as noisy as the released model's."""

import numpy as np
import pytest
from made_up_boxes import CLASSES, box, detections_of, frame_at

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.results import TrackState
from sparse4d_ros.tracking.manager import FIRST_LOOSE_ID, TrackManager
from sparse4d_ros.tracking.settings import TrackSettings

SEEDS = pytest.mark.parametrize("seed", range(3))


def follow(boxes_at, duration_s, seed=None, ego_at=lambda t: (), settings=None, rate_hz=12):
    """(time, detections, tracks) for each frame, in the fixed frame. A seed adds noise."""
    manager, steps = TrackManager(CLASSES, settings), []
    rng, lasting = np.random.default_rng(seed), {}
    for time_s in np.arange(round(duration_s * rate_hz)) / rate_hz:
        frame = frame_at(time_s, *ego_at(time_s))
        found = detections_of(boxes_at(time_s), frame)
        for row in range(len(found) if seed is not None else 0):
            old, drift, fresh = rng.normal(size=(3, 4))
            lasting[row] = 0.92 * lasting.get(row, old) + 0.39 * drift
            along, across, *velocity = 0.84 * lasting[row] + 0.55 * fresh
            place = complex(*found.centers[row, :2])
            error = complex(
                along * (0.17 + 0.021 * abs(place)), across * (0.09 + 0.005 * abs(place))
            )
            place += error * place / abs(place)
            found.centers[row, :2] = place.real, place.imag
            found.velocities[row, :2] += 0.175 * np.array(velocity)
        results = manager.update(found, frame)
        steps.append((time_s, *(boxes.transformed(frame.fixed_from_base) for boxes in results)))
    return steps


def all_ids(steps):
    return {id_ for _, _, tracks in steps for id_ in tracks.ids}


@pytest.mark.parametrize("seed", range(10))
def test_a_parked_car_stays_put_while_the_vehicle_turns(seed):
    def turning(t):
        return 15 * np.sin(0.4 * t), 15 - 15 * np.cos(0.4 * t), 0.4 * t

    steps = follow(lambda t: [box(1, 20, 5)], 6, seed, ego_at=turning)
    settled = [tracks for time_s, _, tracks in steps if time_s >= 0.25]
    assert len(all_ids(steps)) == 1
    assert max(np.linalg.norm(tracks.velocities[0]) for tracks in settled) < 0.3
    assert np.std([tracks.centers[0] for tracks in settled], axis=0).max() < 0.3


@SEEDS
@pytest.mark.parametrize("rate_hz", [2, 12])
def test_a_car_hidden_for_a_second_coasts_and_keeps_its_id(seed, rate_hz):
    def passing(t):
        return [] if 2 < t <= 3 else [box(1 + (t > 3), -20 + 10 * t, 8, vx=10)]

    steps = follow(passing, 4, seed, rate_hz=rate_hz)
    _, _, hidden = steps[3 * rate_hz]
    assert all_ids(steps) == {0}
    assert (hidden.states[0], hidden.unseen_s[0]) == (TrackState.COASTING, pytest.approx(1))
    assert hidden.centers[0, :2] == pytest.approx([10, 8], abs=1)
    assert steps[-1][1].ids.tolist() == [0]


@pytest.mark.parametrize(("away_s", "ids"), [(5.5, {0}), (6.5, {0, 1})])
def test_an_id_is_given_back_only_within_the_cool_down(away_s, ids):
    steps = follow(lambda t: [] if 1 < t < 1 + away_s else [box(int(t), 10 + t, 3, vx=1)], 8)
    assert all_ids(steps) == ids
    assert len(steps[36][2]) == 0  # at 3 s it is no longer published


@pytest.mark.parametrize(("speed", "ids"), [(0, {0, 1}), (10, {0})])
def test_how_far_off_an_absent_object_may_return_depends_on_how_far_it_went(speed, ids):
    def returning(t):
        return [] if 1 < t < 4 else [box(int(t), speed * t - 4 * (t > 1), 20, vx=speed)]

    assert all_ids(follow(returning, 5)) == ids


def test_a_track_that_began_on_faint_boxes_gives_way_to_sure_ones():
    def emerging(t):
        return [box(1, 17, 0, probability=0.2) if t < 2 else box(1, 20, 0, probability=0.9)]

    steps = follow(emerging, 2.5)
    assert all_ids(steps) == {0}
    assert steps[-1][2].centers[0, 0] == pytest.approx(20, abs=0.5)


@SEEDS
def test_a_car_braking_hard_shows_under_0_3_s_of_lag(seed):
    def braking(t):
        braked_s = np.clip(t - 2, 0, 2.5)
        speed = 15 - 6 * braked_s
        return 20 + 15 * min(t, 2) + (15 + speed) / 2 * braked_s, speed

    def ahead(t):
        return [box(1, braking(t)[0], 0, vx=braking(t)[1])]

    steps = follow(ahead, 6, seed, ego_at=lambda t: [braking(t)[0] - 20])
    assert all_ids(steps) == {0}
    assert max(tracks.velocities[0, 0] - braking(t)[1] for t, _, tracks in steps) < 6 * 0.2


@SEEDS
def test_a_parked_car_pulling_away_is_followed_at_once(seed):
    def leaving(t):
        moving_s = max(t - 5, 0)
        return [box(1, 15 + moving_s**2, 3, vx=2 * moving_s)]

    steps = follow(leaving, 7, seed)
    assert max(2 * (t - 5) - tracks.velocities[0, 0] for t, _, tracks in steps) < 2 * 0.4


@SEEDS
def test_a_clear_new_object_is_confirmed_within_a_quarter_second(seed):
    steps = follow(lambda t: [box(1, 25, -10 + 12 * t, vy=12)], 0.25, seed)
    states = [tracks.states.tolist() for _, _, tracks in steps]
    assert states == [[TrackState.TENTATIVE], [TrackState.TENTATIVE], [TrackState.CONFIRMED]]


def test_a_faint_new_object_takes_longer_to_be_confirmed():
    steps = follow(lambda t: [box(1, 25, 0, probability=0.4)], 4 / 12)
    states = [tracks.states[0] for _, _, tracks in steps]
    assert states == [TrackState.TENTATIVE] * 3 + [TrackState.CONFIRMED]


@pytest.mark.parametrize("rate_hz", [2, 12])
def test_a_box_that_stays_faint_is_published_but_never_confirmed(rate_hz):
    steps = follow(lambda t: [box(1, 25, 0, probability=0.35)], 5, rate_hz=rate_hz)
    assert {tracks.states[0] for _, _, tracks in steps} == {TrackState.TENTATIVE}


@pytest.mark.parametrize("gap_s", [2.4, 5.0])
def test_frames_that_are_seconds_apart_keep_their_tracks_even_through_a_miss(gap_s):
    def street(t):
        parked = [box(round(10 * t), 20, 5)] * (round(t / gap_s) != 3)
        return [*parked, box(round(10 * t) + 1, -30 + 3 * t, -4, vx=3)]

    steps = follow(street, 6 * gap_s, rate_hz=1 / gap_s)
    assert all_ids(steps) == {0, 1}
    assert [steps[n][2].states.tolist() for n in (1, 5)] == [[TrackState.CONFIRMED] * 2] * 2


def test_an_object_has_one_id_although_each_chain_of_memories_gives_it_another():
    def chains(t):
        chain = round(12 * t) % 6
        return [box(100 * n + chain, 10 + 20 * t, 3 * n, vx=20) for n in range(2)]

    assert {tuple(found.ids) for _, found, _ in follow(chains, 2, seed=0)} == {(0, 1)}


@pytest.mark.parametrize(("seen_s", "shown_s"), [(0, 0), (0.5, 0.5 + 1.0)])
def test_a_false_object_soon_goes(seen_s, shown_s):
    steps = follow(lambda t: [box(1, 20, 0, probability=0.5 if t <= seen_s else 0.05)], 3)
    assert max(t for t, _, tracks in steps if len(tracks)) == pytest.approx(shown_s, abs=1 / 12)


@SEEDS
@pytest.mark.parametrize("apart", [(0.6, 0), (0, 0.6)])
def test_two_pedestrians_walking_together_stay_two(seed, apart):
    def couple(t):
        return [
            box(n, 15 + n * apart[0], 1.3 * t + n * apart[1], vy=1.3, name="pedestrian")
            for n in range(2)
        ]

    steps = follow(couple, 5, seed)
    assert all(sorted(tracks.ids) == [0, 1] for _, _, tracks in steps)


def test_a_track_is_born_at_0_2_and_lives_on_below_it():
    def fading(t):
        return [box(1, 20, 0, probability=0.2 if t == 1 else 0.16)]

    steps = follow(fading, 5)
    assert [len(tracks) for _, _, tracks in steps] == [0] * 12 + [1] * 48
    assert [found.ids[0] for _, found, _ in steps] == [FIRST_LOOSE_ID + 1] * 12 + [0] * 48


@pytest.mark.parametrize(("box_score", "score"), [(0.2, 0.2), (0.3, 0.3), (0.5, 0.9), (0.75, 0.95)])
def test_a_steady_tracks_score_is_its_boxes_until_they_leave_little_doubt(box_score, score):
    steps = follow(lambda t: [box(1, 20, 0, probability=box_score / 0.8)], 2)
    assert steps[-1][2].scores == pytest.approx([score], abs=1e-3)


def test_a_class_may_have_its_own_birth_probability():
    faint = [box(1, 9, 0, probability=0.15), box(2, 0, 9, name="pedestrian", probability=0.15)]
    settings = TrackSettings(birth_probability_by_class={"pedestrian": 0.1})
    assert follow(lambda t: faint, 1, settings=settings)[-1][2].names == ["pedestrian"]
    with pytest.raises(InputError, match="did you mean 'pedestrian'"):
        TrackManager(CLASSES, TrackSettings(birth_probability_by_class={"pedestrain": 0.1}))


def test_two_tracks_that_meet_on_one_car_merge_into_the_older():
    def doubled(t):
        return [box(1, 20, 0)] + [box(2, 20 + max(5 - 2 * t, 0.3), 0, vx=-2 * (t < 2.35))] * int(
            t > 0.2
        )

    steps = follow(doubled, 4)
    assert [steps[frame][2].ids.tolist() for frame in (12, -1)] == [[0, 1], [0]]
    assert len(set(steps[-1][1].ids)) == 2


def test_a_faint_older_track_does_not_rob_a_good_one():
    def haunted(t):
        ghost = box(1, 20 + max(5 - 2 * t, 0.3), 0, vx=-2 * (t < 2.35), probability=0.2)
        return [ghost] + [box(2, 20, 0)] * int(t > 0.2)

    assert follow(haunted, 4)[-1][2].ids.tolist() == [1]


def test_a_second_box_on_a_tracked_car_starts_no_track():
    steps = follow(lambda t: [box(1, 20, 0), box(2, 20.8, 0.1, name="truck", probability=0.3)], 2)
    assert all_ids(steps) == {0}
    assert {tuple(found.ids) for _, found, _ in steps} == {(0, FIRST_LOOSE_ID + 2)}


@pytest.mark.parametrize(
    ("place", "id_"), [((21, 0), FIRST_LOOSE_ID + 2), ((20, 1), 1)], ids=["behind", "beside"]
)
def test_a_weak_box_on_a_stronger_ones_viewing_ray_starts_no_track(place, id_):
    pair = [box(1, 20, 0, name="pedestrian"), box(2, *place, name="pedestrian", probability=0.3)]
    steps = follow(lambda t: pair, 1)
    assert all_ids(steps) == {0, id_} - {FIRST_LOOSE_ID + 2}
    assert {tuple(found.ids) for _, found, _ in steps} == {(0, id_)}


def test_a_pedestrian_who_grows_faint_behind_another_is_still_followed():
    def pair(t):
        behind = box(2, 21, 0, name="pedestrian", probability=0.6 if t < 1 else 0.3)
        return [box(1, 20, 0, name="pedestrian"), behind]

    assert follow(pair, 4)[-1][2].states.tolist() == [TrackState.CONFIRMED] * 2


def test_a_box_that_only_one_chain_of_memories_sees_is_never_confirmed():
    steps = follow(lambda t: [box(1, 20, 0, probability=0.5)] * (round(12 * t) % 6 == 0), 3)
    assert {state for _, _, tracks in steps for state in tracks.states} == {TrackState.TENTATIVE}


@pytest.mark.parametrize("speed", [0, 1.3, 9])
def test_a_new_track_starts_with_its_boxs_velocity(speed):
    [(_, _, tracks)] = follow(lambda t: [box(1, 20, 0, vx=speed)], 1 / 12)
    assert tracks.velocities[0, 0] == pytest.approx(speed, rel=0.15, abs=0.01)


def test_class_and_heading_do_not_flicker():
    def doubtful(t):
        odd = round(12 * t) % 3 == 2
        return [box(1, 20, 0, yaw=0.5 + np.pi * odd, name="truck" if odd else "car")]

    steps = follow(doubtful, 3)
    assert {tracks.names[0] for _, _, tracks in steps} == {"car"}
    assert [tracks.yaws[0] for _, _, tracks in steps] == pytest.approx([0.5] * 36)


def test_a_wrong_first_class_and_heading_are_put_right():
    steps = follow(lambda t: [box(1, 20, 0, yaw=np.pi * (t == 0), name=CLASSES[int(t == 0)])], 0.5)
    tracks = steps[-1][2]
    assert (tracks.names, tracks.yaws[0]) == (["car"], pytest.approx(0, abs=1e-9))
    assert all_ids(steps) == {0}


def test_the_heading_follows_a_turn():
    def circling(t):
        place, velocity = 20 + 10 * np.exp(0.5j * t), 5j * np.exp(0.5j * t)
        return [box(1, place.real, place.imag, velocity.real, velocity.imag, np.angle(velocity))]

    lags = [np.exp(1j * (found.yaws - tracks.yaws)) for _, found, tracks in follow(circling, 8)]
    assert np.abs(np.angle(lags)).max() < 0.1


@SEEDS
@pytest.mark.parametrize("rate_hz", [2, 12])
def test_oncoming_cars_without_network_ids_keep_theirs(seed, rate_hz):
    def traffic(t):
        lanes = [(-30 + 15 * t, 3.5, 15), (-40 + 15 * t, 3.5, 15), (30 - 15 * t, 7, -15)]
        return [box(round(1000 * t) + n, *lane) for n, lane in enumerate(lanes)]

    steps = follow(traffic, 4, seed, rate_hz=rate_hz)
    assert {tuple(found.ids) for _, found, _ in steps} == {(0, 1, 2)}


def test_a_first_box_with_no_velocity_does_not_lose_a_fast_car():
    steps = follow(lambda t: [box(1, -20 + 15 * t, 4, vx=15 * (t > 0))], 2, rate_hz=2)
    assert all_ids(steps) == {0}
    assert steps[1][2].velocities[0, 0] == pytest.approx(15, abs=1)


def test_utm_sized_coordinates_change_nothing():
    def driving(x, y):
        steps = follow(lambda t: [box(1, x + 20 + 5 * t, y, vx=5)], 2, 0, lambda t: (x, y))
        return steps[-1][2]

    near, far = driving(0, 0), driving(7e5, 5e6)
    np.testing.assert_allclose(far.centers - [7e5, 5e6, 0], near.centers, atol=1e-5)
    np.testing.assert_allclose(far.position_covariances, near.position_covariances, atol=1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"position_error_m": -1.0}, "position_error_m must be 0.0 to 10"),
        ({"birth_probability_by_class": {"car": 20.0}}, "birth_probability_by_class must be"),
        ({"coast_s": 7.0}, "must not exceed cooldown_s"),
    ],
)
def test_impossible_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        TrackSettings(**settings)
