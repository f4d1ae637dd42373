import math
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from vehicle import MS, RING, turn_end_ns

from sparse4d_ros.recordings.nuscenes.dataroot import Dataroot
from sparse4d_ros.sensors.sync.grouping import Exposure, Grouper, group_exposures


def group_live(stamps):
    grouper, groups = Grouper(stamps), []
    events = [(stamp, name) for name in stamps for stamp in stamps[name]]
    for stamp, name in sorted(events):
        groups += grouper.take(stamp / 1e9)
        grouper.add(Exposure(name, stamp, stamp / 1e9, None))
        groups += grouper.take(stamp / 1e9)
    groups += grouper.take(math.inf)
    return [{name: exposure.stamp_ns for name, exposure in group.items()} for group in groups]


def lossy_turns(seed, first_camera=0):
    """Stamps by camera at 12 Hz with 5% lost, and the true groups."""
    rng = np.random.default_rng(seed)
    turns = []
    for turn in range(seed % 3, 60):
        end_ns = turn_end_ns(turn) + int(rng.normal(0, 0.7) * MS)
        cameras = list(RING)[0 if turns else first_camera :]
        stamps = {n: end_ns + int((rng.normal(0, 0.7) - RING[n][0]) * MS) for n in cameras}
        turns.append({name: stamp for name, stamp in stamps.items() if rng.random() > 0.05})
    return {n: [turn[n] for turn in turns if n in turn] for n in RING}, list(filter(None, turns))


def steady(rate_hz, phase_ms, seconds=6):
    return [round(1e9 * (1 + i / rate_hz) + phase_ms * MS) for i in range(int(seconds * rate_hz))]


@settings(max_examples=25)
@given(st.integers(0, 10_000), st.integers(0, 5))
@example(61, 2)  # two cameras are not heard in the first two turns
@example(499, 4)  # the first camera is often lost from the first of two close turns
@example(1328, 4)  # so many are lost that a camera seems to be a slow one
def test_12_hz_with_5_percent_lost_gives_exactly_its_turns_wherever_it_is_joined(seed, camera):
    stamps, turns = lossy_turns(seed, first_camera=camera)
    assert group_exposures(stamps) == turns
    assert group_live(stamps) == turns


def test_a_turn_that_no_other_follows_is_not_held_for_long():
    grouper = Grouper(RING)
    for name, (early_ms, *_) in RING.items():
        grouper.add(Exposure(name, 10**9 - early_ms * MS, 1 - early_ms / 1e3, None))
    assert grouper.take(1.1) == []
    assert [set(group) for group in grouper.take(1.16)] == [set(RING)]


@pytest.mark.parametrize("group", [group_exposures, group_live])
def test_real_keyframes_are_grouped_as_nuscenes_groups_them(nuscenes, group):
    dataroot = Dataroot(nuscenes / "minival-tables")
    samples, stamps = {}, {name: [] for name in RING}
    for scene in dataroot.scene_names():
        for capture in dataroot.captures(scene):
            if capture.intrinsics:
                samples.setdefault(capture.token, {})[capture.channel] = capture.stamp_ns
                stamps[capture.channel].append(capture.stamp_ns)
    assert len(samples) == 81
    assert group(stamps) == sorted(samples.values(), key=lambda sample: sample["CAM_FRONT"])


@settings(max_examples=20)
@given(st.floats(0, 100), st.floats(0, 33), st.sampled_from([15, 20, 30, 60]))
def test_fast_cameras_give_their_nearest_image_at_the_slow_ones_rate(slow_ms, fast_ms, rate_hz):
    stamps = {"fast": steady(rate_hz, fast_ms), "slow": steady(10, slow_ms)}
    for groups in group_exposures(stamps)[1:-2], group_live(stamps)[8:-2]:
        assert {round((b["slow"] - a["slow"]) / MS) for a, b in pairwise(groups)} == {100}
        assert all(abs(g["fast"] - g["slow"]) <= 0.5e9 / rate_hz + 1 for g in groups)


@settings(max_examples=20)
@given(st.lists(st.tuples(st.floats(9.9, 10.1), st.floats(0, 100)), min_size=2, max_size=6))
@example([(10, 0), (10, 40)])
@example([(10, 61), (9.9375, 0), (10, 0)])
def test_free_running_cameras_give_frames_at_their_rate(cameras):
    stamps = {str(index): steady(*camera, seconds=12) for index, camera in enumerate(cameras)}
    groups = group_exposures(stamps)[2:-4]
    assert len(groups) == pytest.approx(114, abs=4)
    # Drifting past the quiet part of the turn can cost a camera a frame or two.
    assert sum(len(group) < len(cameras) for group in groups) <= 4
    assert max(max(group.values()) - min(group.values()) for group in groups) <= 140 * MS


@settings(max_examples=20)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from([1, MS, 40 * MS, 900 * MS]))))
def test_whatever_the_stamps_groups_come_in_order_and_none_is_empty(steps):
    stamps, now_ns = {name: [] for name in "abc"}, 0
    for name, step_ns in steps:
        stamps[name].append(now_ns := now_ns + step_ns)
    for groups in group_exposures(stamps), group_live(stamps):
        assert all(groups)
        for name in stamps:
            used = [group[name] for group in groups if name in group]
            assert used == sorted(used)


def staggered(count, rate_hz, first=0, step_ms=None):
    """Forty turns with no pause between them, joined at camera `first`."""
    rng, period_ms = np.random.default_rng(count), 1000 / rate_hz

    def stamp(turn, camera):
        late_ms = camera * (step_ms or period_ms / count) + rng.normal(0, 0.3)
        return round(1e9 + (turn * period_ms + late_ms) * MS)

    return [{str(c): stamp(t, c) for c in range(count) if t or c >= first} for t in range(40)]


def by_camera(turns, names):
    return {name: [turn[name] for turn in turns if name in turn] for name in names}


@pytest.mark.parametrize("first", [0, 1, -1])
@pytest.mark.parametrize(("count", "rate_hz"), [(6, 10), (2, 10), (4, 30), (8, 12), (6, 5), (6, 2)])
def test_evenly_staggered_turns_begin_with_the_rigs_first_camera(count, rate_hz, first):
    turns = staggered(count, rate_hz, first % count)
    stamps = by_camera(turns, turns[1])
    assert group_exposures(stamps) == group_live(stamps) == turns


def test_staggered_cameras_listed_in_another_order_go_by_a_slight_pause_or_the_first_image():
    for turns in staggered(6, 10), staggered(6, 10, first=2, step_ms=15):
        assert group_live(by_camera(turns, "142305")) == turns


def test_lost_images_and_a_dead_camera_do_not_shift_staggered_turns():
    turns = staggered(6, 10)
    for name, lost in ("4", (9, 11, 13)), ("2", range(18, 30)):
        for index in lost:
            del turns[index][name]
    stamps = by_camera(turns, turns[0])
    assert group_exposures(stamps) == group_live(stamps) == turns


def test_cameras_with_one_trigger_are_grouped_from_the_first_frame():
    stamps = dict.fromkeys("abcdefgh", steady(20, 0))
    assert group_live(stamps) == [dict.fromkeys(stamps, stamp) for stamp in stamps["a"]]


def test_when_the_slow_camera_dies_the_fast_ones_carry_on():
    groups = group_live({"fast": steady(30, 0), "slow": steady(10, 5, seconds=3)})
    assert max(b["fast"] - a["fast"] for a, b in pairwise(groups)) <= 101 * MS
    assert groups[-1] == {"fast": steady(30, 0)[-1]}
