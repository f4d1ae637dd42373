from dataclasses import replace

import numpy as np
import pytest
import torch
from end_to_end import assert_matches_authors
from needs import needs_cuda
from scipy.spatial.transform import Rotation

from sparse4d_ros import Perception
from sparse4d_ros.checkpoints.model_files import load_spec
from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.frames import Picture
from sparse4d_ros.geometry.poses import make_pose
from sparse4d_ros.geometry.results import TrackState
from sparse4d_ros.network.encoder import RGB_MEAN, RGB_STD
from sparse4d_ros.recordings.nuscenes.dataroot import Dataroot
from sparse4d_ros.runtimes.cpu import onednn
from sparse4d_ros.simulation.scenes import generate_scene
from sparse4d_ros.tracking.settings import TrackSettings
from sparse4d_ros.views.inputs import ViewMaker


@pytest.fixture(scope="module")
def frames():
    return [item.frame for item in generate_scene(5, keyframes=range(3))]


@pytest.fixture
def perception(tiny_checkpoint):
    return Perception(checkpoint=tiny_checkpoint, device="cpu", precision="fp32", score_threshold=0)


def moved(frame, new_from_old=None, seconds=0.0):
    pose, shift_ns = np.eye(4) if new_from_old is None else new_from_old, round(seconds * 1e9)

    def move(item):
        return replace(
            item, stamp_ns=item.stamp_ns + shift_ns, fixed_from_base=pose @ item.fixed_from_base
        )

    return replace(move(frame), images=tuple(map(move, frame.images)))


def assert_same_boxes(first, second, atol=1e-4):
    np.testing.assert_allclose(first.detections.scores, second.detections.scores, atol=atol)
    np.testing.assert_allclose(
        *(np.sort(r.detections.centers, 0) for r in (first, second)), atol=atol
    )


def test_real_frames_give_the_authors_inputs(nuscenes):
    expected = np.load(nuscenes / "boston.inputs.npz")
    order = ["FRONT", "FRONT_RIGHT", "FRONT_LEFT", "BACK", "BACK_LEFT", "BACK_RIGHT"]
    maker = ViewMaker(load_spec("sparse4dv3_r50").input, torch.device("cpu"))
    for index, frame in enumerate(Dataroot(nuscenes / "boston").frames("scene-0103")):
        slots = [[image.name for image in frame.images].index(f"CAM_{name}") for name in order]
        images, projections, _ = (tensor[0, slots].numpy() for tensor in maker.of(frame))
        np.testing.assert_allclose(projections, expected["projections"][index][:, :3], atol=2e-3)
        theirs = expected["images"][index].transpose(0, 2, 3, 1) * RGB_STD + RGB_MEAN
        assert np.abs(images[:, ::8, ::8] - theirs).max() < 2.5


@needs_cuda
def test_the_default_gpu_path_gives_the_authors_boxes(seeded_checkpoint, nuscenes):
    perception = Perception(checkpoint=seeded_checkpoint, device="cuda", score_threshold=0)
    found = [
        perception.step(frame).detections.transformed(frame.map_from_base)
        for frame in Dataroot(nuscenes / "boston").frames("scene-0103")
    ]
    assert_matches_authors(nuscenes, [(boxes.centers, boxes.scores) for boxes in found])


def test_the_memory_persists_and_changes_the_next_frame(perception, frames):
    first, second = (perception.step(frame) for frame in frames[:2])
    perception.reset()
    fresh = perception.step(frames[1])
    assert (first.warming_up, second.warming_up, fresh.warming_up) == (True, False, True)
    assert len(np.intersect1d(first.detections.ids, second.detections.ids)) > 10
    assert np.abs(second.detections.scores - fresh.detections.scores).max() > 1e-3


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda frame: moved(frame, seconds=15), "no frame came for 15.5 s"),
        (lambda frame: moved(frame, seconds=-10), "time went back by 9.50 s"),
        (lambda frame: replace(frame, sequence="lap 2"), "a new sequence"),
        (lambda frame: moved(frame, make_pose((0, 80, 0), Rotation.identity())), "pose jumped"),
    ],
)
def test_after_a_break_the_output_is_a_fresh_start_with_new_ids(perception, frames, change, reason):
    fresh = perception.step(frames[1])
    perception.reset()
    before = perception.step(frames[0])
    after = perception.step(change(frames[1]))
    assert after.warming_up and reason in after.restart
    assert_same_boxes(after, fresh)
    assert not set(after.detections.ids) & {*before.detections.ids, *fresh.detections.ids}


def test_utm_coordinates_and_camera_order_change_nothing(perception, frames):
    utm = make_pose((690_000, 5_330_000, 500), Rotation.from_euler("z", 2))
    *_, plain = (perception.step(frame) for frame in frames)
    *_, far = (perception.step(moved(replace(f, images=f.images[::-1]), utm)) for f in frames)
    assert_same_boxes(plain, far, atol=1e-3)


def test_a_corrupt_image_counts_as_a_missing_camera(perception, frames):
    front, *others = frames[1].images
    broken = replace(front, picture=Picture(front.picture.data[:5000], "compressed"))
    results = []
    for change in (
        {"images": (broken, *others)},
        {"images": tuple(others), "missing": (front.name,)},
    ):
        perception.step(frames[0])
        results.append(perception.step(replace(frames[1], **change)))
    assert_same_boxes(*results, atol=1e-3)
    assert results[0].cameras == tuple(image.name for image in others)
    assert "damaged" in results[0].left_out[front.name]

    perception = Perception(replace(perception.settings, min_cameras=6))
    with pytest.raises(InputError, match=f"only 5 cameras are usable .{front.name}"):
        perception.step(replace(frames[2], images=(broken, *others)))


def test_a_pose_that_is_not_finite_gives_no_result_and_clears_the_memory(perception, frames):
    perception.step(frames[0])
    with pytest.raises(InputError, match="a pose is not finite"):
        perception.step(moved(frames[1], np.full((4, 4), np.nan)))
    assert perception.step(frames[2]).restart == "a pose is not finite"


def test_fewer_instances_and_layers(tiny_checkpoint, frames):
    small = Perception(checkpoint=tiny_checkpoint, score_threshold=0, instances=30, layers=2)
    assert [len(small.step(frame).detections) for frame in frames] == [30] * 3
    with pytest.raises(InputError, match="runs with 10 to"):
        Perception(checkpoint=tiny_checkpoint, layers=7)


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"device": "cuda:99"}, "'cuda:99' is not available"),
        ({"device": "cude"}, "did you mean 'cuda'"),
        ({"precision": "bfloat16"}, "did you mean 'bf16'"),
        ({"device": "cpu", "precision": "int8"}, "int8 needs"),
    ],
)
def test_settings_that_cannot_work_are_named(tiny_checkpoint, settings, complaint):
    with pytest.raises(InputError, match=complaint):
        Perception(checkpoint=tiny_checkpoint, **settings)


def test_bf16_is_refused_on_a_processor_that_cannot_run_it(tiny_checkpoint, monkeypatch):
    monkeypatch.setattr("sparse4d_ros.runtimes.cpu.onednn.refuses_bfloat16", lambda: True)
    with pytest.raises(InputError, match="no instructions for precision bf16: use fp32 or int8"):
        Perception(checkpoint=tiny_checkpoint, device="cpu", precision="bf16")


def test_the_three_stages_may_run_ahead_of_each_other(perception, frames):
    in_turn = [perception.step(frame) for frame in frames]
    perception.reset(restart_ids=True)
    prepared = [perception.prepare(frame) for frame in frames]
    detected = [perception.detect(one) for one in prepared]
    for expected, one in zip(in_turn, detected, strict=True):
        result = perception.track(one)
        np.testing.assert_array_equal(result.detections.centers, expected.detections.centers)
        np.testing.assert_array_equal(result.detections.ids, expected.detections.ids)


def test_a_reset_leaves_no_trace_of_earlier_frames(perception, frames):
    front, *others = frames[0].images
    without_front = replace(frames[0], images=tuple(others), missing=(front.name,))
    fresh = perception.step(without_front).detections
    perception.step(frames[1])
    perception.reset()
    np.testing.assert_array_equal(perception.step(without_front).detections.centers, fresh.centers)


def test_a_torch_without_its_private_operators_gives_the_same_boxes(
    perception, frames, monkeypatch
):
    expected = perception.step(frames[0])
    monkeypatch.setattr(onednn, "_ops", object())
    monkeypatch.setattr(onednn, "is_available", onednn.is_available.__wrapped__)
    assert not onednn.is_available()
    assert_same_boxes(Perception(perception.settings).step(frames[0]), expected, atol=1e-3)
    with pytest.raises(InputError, match="with oneDNN in torch"):
        Perception(replace(perception.settings, precision="int8"))


@pytest.mark.parametrize("gap_s", [2.5, 5.0])
def test_a_slow_computer_loses_the_networks_memory_but_not_the_tracks(gap_s):
    scene = generate_scene(5, keyframes=[round(2 * gap_s * n) for n in range(2)])
    perception = Perception("demo", device="cpu", precision="fp32")
    first, second = (perception.step(item.frame) for item in scene)
    assert (second.warming_up, second.restart) == (True, None)
    confirmed = second.tracks[second.tracks.states == TrackState.CONFIRMED]
    assert len(confirmed) >= 3 and set(confirmed.ids) <= set(first.tracks.ids)


def test_covariances_follow_the_model_file_unless_the_settings_say_otherwise(frames):
    own, told = (
        Perception("demo", device="cpu", precision="fp32", tracking=settings).step(frames[0])
        for settings in (TrackSettings(), TrackSettings(position_error_m=0.6))
    )
    for kind in ("detections", "tracks"):
        small, large = (getattr(r, kind).position_covariances[0, :2, :2] for r in (own, told))
        assert large == pytest.approx((0.6 / 0.4) ** 2 * small, rel=0.01, abs=1e-4)
