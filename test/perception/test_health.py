"""Sensors that keep sending while they are wrong, and odd scenes in which nothing is."""

import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from spoiling import (
    decoded,
    generated,
    in_glare,
    miscalibrated,
    muddy,
    noisy,
    plain,
    restamped,
    smeared,
    to_and_fro,
    verdicts_on,
    with_pose,
)

from sparse4d_ros import Perception, open_recording
from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.frames import Picture
from sparse4d_ros.geometry.poses import make_pose
from sparse4d_ros.messages.results import DEGRADED, UNRELIABLE, status_of

FRONT, BACK, LEFT = "CAM_FRONT", "CAM_BACK", "CAM_BACK_LEFT"
START_S, END_S = 0.9, 3.4  # of a fault
SPOILERS = {
    "covered": lambda rgb: plain(rgb, 10, noise=8),
    "dazzled": in_glare,
    "smeared": smeared,
}


@pytest.fixture(scope="module")
def drive():
    return generated(7, 1, range(14, 26))


@pytest.fixture(scope="module")
def boston(nuscenes):
    return decoded(open_recording(nuscenes / "boston"))


def times_s(drive):
    return [(frame.stamp_ns - drive[0][0].stamp_ns) / 1e9 for frame, _ in drive]


def spoilt(drive, change):
    pairs = zip(times_s(drive), drive, strict=True)
    return [change(*step) if START_S < time_s < END_S else step for time_s, step in pairs]


def on_camera(name, change):
    return lambda frame, pictures: (frame, pictures | {name: change(pictures[name])})


def swap(one, other):
    return lambda frame, pictures: (frame, pictures | {one: pictures[other], other: pictures[one]})


def assert_reported(drive, cameras=(), words=""):
    """Nothing before the fault, the fault within 2 s, and nothing from 2 s after its end."""
    for time_s, verdict in zip(times_s(drive), verdicts_on(drive), strict=True):
        if START_S + 2 < time_s < END_S:
            assert set(verdict.left_out) == set(cameras), time_s
            assert len(verdict.faults) == (0 if cameras else 1)
            assert all(words in text for text in (*verdict.left_out.values(), *verdict.faults))
        elif not START_S < time_s < END_S + 2:
            assert not verdict.left_out and not verdict.faults, time_s


def assert_silent(drive):
    assert [(v.left_out, v.faults) for v in verdicts_on(drive)] == [({}, ())] * len(drive)


@pytest.mark.parametrize(
    ("words", "change"),
    [
        *SPOILERS.items(),
        ("dazzled", lambda rgb: plain(rgb, 253)),
        ("covered", lambda rgb: plain(rgb, 120)),
        ("muddy", muddy),
    ],
)
def test_a_camera_that_cannot_see_is_left_out_until_it_can(drive, words, change):
    assert_reported(spoilt(drive, on_camera(FRONT, change)), [FRONT], words)


@pytest.mark.parametrize(("count", "noise"), [(2, 0), (1, 3), (2, 3)])
def test_a_camera_that_loops_is_left_out_even_if_its_pictures_are_coded_anew(drive, count, noise):
    turns = iter(range(99))
    loop = on_camera(FRONT, lambda _: noisy(drive[next(turns) % count][1][FRONT], noise))
    assert_reported(spoilt(drive, loop), [FRONT], "repeats old pictures")


@pytest.mark.parametrize(
    "pair", [(FRONT, BACK), (LEFT, "CAM_BACK_RIGHT"), (FRONT, "CAM_FRONT_RIGHT")]
)
def test_swapped_cameras_are_left_out(drive, pair):
    assert_reported(spoilt(drive, swap(*pair)), pair, "swapped with")


def test_a_frozen_ego_pose_is_a_fault_of_no_camera(drive):
    held = drive[1][0].fixed_from_base
    frozen = spoilt(drive, lambda frame, pictures: (with_pose(frame, lambda _: held), pictures))
    assert_reported(frozen, words="the ego pose stands still")


@pytest.mark.parametrize("degrees", [90, 180])
def test_an_ego_pose_with_the_wrong_heading_is_a_fault(drive, degrees):
    turn = make_pose((0, 0, 0), Rotation.from_euler("z", degrees, degrees=True))
    last = verdicts_on([(with_pose(f, lambda pose: pose @ turn), p) for f, p in drive[:5]])[-1]
    assert "do not move as the ego pose says" in last.faults[0] and not last.left_out


def test_an_ego_pose_that_drives_off_alone_is_a_fault(drive):
    parked = [(frame, {k: noisy(v) for k, v in drive[0][1].items()}) for frame, _ in drive[:5]]
    last = verdicts_on(parked)[-1]
    assert (last.left_out, last.faults) == (
        {},
        ("the ego pose moves, but the pictures stand still",),
    )


def test_faults_are_found_as_soon_at_12_hz():
    fast = generated(7, 1, range(14, 21), sweeps=True)
    wrong = spoilt(spoilt(fast, swap(FRONT, BACK)), on_camera(LEFT, SPOILERS["covered"]))
    assert_reported(wrong, [FRONT, BACK, LEFT])


def test_a_clean_drive_a_dark_street_and_a_tunnel_raise_nothing(drive):
    assert_silent(drive)
    gains = [1, 1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 8, 1, 1]  # the way out dazzles for a moment
    assert_silent(
        [
            (frame, {name: noisy(rgb * np.float32(gain)) for name, rgb in pictures.items()})
            for gain, (frame, pictures) in zip(gains, drive, strict=True)
        ]
    )


def at_rest(frame, pictures):
    return [(restamped(frame, frame.stamp_ns + n * 500_000_000), p) for n, p in enumerate(pictures)]


def test_a_wall_close_by_raises_nothing(drive):
    grain = np.random.default_rng(0).normal(90, 3, (12, 400))
    wall = cv2.resize(grain, (8000, 225), interpolation=cv2.INTER_CUBIC)[..., None].repeat(3, 2)
    assert_silent(
        [(f, p | {LEFT: noisy(wall[:, 450 * n :][:, :400])}) for n, (f, p) in enumerate(drive)]
    )
    frame, pictures = drive[0]
    assert_silent(at_rest(frame, [pictures | {LEFT: plain(pictures[LEFT], 120)} for _ in range(6)]))


def test_a_vehicle_at_rest_raises_nothing_among_traffic_or_before_a_still_scene(drive):
    waiting = generated(7, 4, range(11, 17))
    assert np.abs(waiting[2][0].fixed_from_base - waiting[4][0].fixed_from_base).max() < 0.2
    assert_silent(waiting)
    frame, pictures = drive[0]
    assert_silent(at_rest(frame, [pictures] * 6))  # as a simulator without noise sends it
    assert_silent(at_rest(frame, [{k: noisy(v) for k, v in pictures.items()} for _ in range(6)]))


def test_two_pictures_in_turn_are_noticed_at_rest(drive):
    frame, pictures = drive[0]
    looping = [pictures | {FRONT: drive[n % 2][1][FRONT]} for n in range(3)]
    assert list(verdicts_on(at_rest(frame, looping))[-1].left_out) == [FRONT]


def test_real_frames_raise_nothing_even_when_played_to_and_fro(boston, nuscenes):
    assert_silent(to_and_fro(boston, 4))
    assert_silent(decoded(open_recording(nuscenes / "singapore")))


def with_lenses_swapped(frame):
    """CameraInfo comes along with the pictures."""
    lenses = {image.name: image.intrinsics for image in frame.images}
    lenses |= {FRONT: lenses[BACK], BACK: lenses[FRONT]}
    return replace(frame, images=tuple(replace(i, intrinsics=lenses[i.name]) for i in frame.images))


def test_faults_are_found_in_real_frames(boston):
    drive = to_and_fro(boston, 2)
    swapped = verdicts_on([swap(FRONT, BACK)(with_lenses_swapped(f), p) for f, p in drive])[-1]
    assert set(swapped.left_out) == {FRONT, BACK}
    frozen = verdicts_on([(with_pose(f, lambda _: np.eye(4)), p) for f, p in drive])[-1]
    assert "stands still" in frozen.faults[0]
    for words, change in (SPOILERS | {"muddy": muddy}).items():
        spoil = on_camera(FRONT, change)
        assert words in verdicts_on([spoil(*step) for step in drive])[-1].left_out[FRONT]


@given(
    size=st.tuples(st.integers(1, 300), st.integers(1, 200)),
    focal=st.floats(0.2, 4),
    degrees=st.tuples(st.floats(-90, 90), st.floats(-90, 90), st.floats(-180, 180)),
    model=st.sampled_from(["plumb_bob", "equidistant"]),
    grain=st.sampled_from([1, 3, 40]),
)
def test_any_lens_mounted_any_way_gets_a_verdict(drive, size, focal, degrees, model, grain):
    focal_px, rng = focal * size[0], np.random.default_rng(0)
    lens = Intrinsics(*size, focal_px, focal_px, size[0] / 2, size[1] / 2, model, (0, 0, 0, 0))
    steps = []
    for frame, _ in drive[:3]:
        image = replace(miscalibrated(frame, FRONT, degrees).images[0], intrinsics=lens)
        rgb = cv2.resize(rng.integers(256, size=(grain, grain, 3), dtype=np.uint8), size)
        steps.append((replace(frame, images=(image,)), {FRONT: rgb}))
    last = verdicts_on(steps)[-1]
    assert set(last.left_out) <= {FRONT} and not last.correction.describe()


def encoded(frame, pictures):
    images = (replace(i, picture=Picture.from_rgb(pictures[i.name])) for i in frame.images)
    return replace(frame, images=tuple(images))


def test_perception_withholds_a_blind_camera_and_gives_nothing_when_all_are(drive, tiny_checkpoint):
    perception = Perception(checkpoint=tiny_checkpoint, device="cpu", precision="fp32")
    frame, pictures = drive[0]
    result = perception.step(encoded(frame, pictures | {FRONT: plain(pictures[FRONT], 5)}))
    assert status_of(result) & DEGRADED and FRONT not in result.cameras
    assert "covered" in result.left_out[FRONT]

    perception.reset()
    with pytest.raises(InputError, match=r"only 0 cameras are usable \(CAM_FRONT: it is covered"):
        perception.step(encoded(frame, {name: plain(rgb, 5) for name, rgb in pictures.items()}))

    perception.reset()
    *_, result = (perception.step(with_pose(f, lambda _: np.eye(4))) for f, _ in drive[:4])
    assert status_of(result) == UNRELIABLE


def test_the_monitor_needs_no_torch():
    code = "import sys, sparse4d_ros.perception.health.monitor; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
