from dataclasses import replace

import numpy as np
import pytest
import torch
from made_up_boxes import frame_at
from small_models import save_untrained, small_spec

from sparse4d_ros import Perception
from sparse4d_ros.checkpoints.loading import load_network
from sparse4d_ros.checkpoints.tensor_files import read_tensors, write_tensors
from sparse4d_ros.cli.train import train
from sparse4d_ros.errors import InputError
from sparse4d_ros.inference.future import look_ahead
from sparse4d_ros.network.anchors import chain, reverse
from sparse4d_ros.perception.bank import motion_between
from sparse4d_ros.simulation.scenes import generate_scene
from sparse4d_ros.training.starting import fine_tuned_network


@pytest.fixture(scope="module")
def frames():
    return [labelled.frame for labelled in generate_scene(0, keyframes=range(4))]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return save_untrained(small_spec("demo"), tmp_path_factory.mktemp("m") / "plain.safetensors")


@pytest.fixture(scope="module")
def ahead(plain):
    return save_untrained(small_spec("demo", future_frames=2), plain.with_stem("ahead"))


def load(checkpoint, future=None):
    return Perception(checkpoint=checkpoint, precision="fp32", score_threshold=0, future=future)


def velocities(perception, pairs):
    return np.array([perception.step(*pair).detections.velocities for pair in pairs])


def seconds(pairs):
    return [[one.stamp_ns / 1e9 for one in (frame, *later)] for frame, later in pairs]


def test_frames_wait_for_their_future_and_are_flushed_where_a_scene_ends():
    first = [frame_at(time_s, sequence="a") for time_s in (0, 0.5, 1, 1.5)]
    second = [frame_at(time_s, sequence="b") for time_s in (2, 2.5)]
    wanted = [[0, 0.5, 1], [0.5, 1, 1.5], [1, 1.5], [1.5], [2, 2.5], [2.5]]
    assert seconds(look_ahead(first + second, 2)) == wanted


@pytest.mark.parametrize("count", [0, 1, 2])
def test_results_are_delayed_by_no_more_than_the_future_frames(count):
    stream = iter([frame_at(index / 2) for index in range(5)])
    next(look_ahead(stream, count))
    assert len(list(stream)) == 4 - count


def test_at_camera_rate_later_frames_lie_as_far_apart_as_in_training():
    pairs = seconds(look_ahead([frame_at(index / 10) for index in range(20)], 2))
    assert (len(pairs), pairs[0], pairs[1]) == (20, [0, 0.4, 0.8], [0.1, 0.5, 0.9])


def test_motions_chain_and_reverse():
    a, b, c = frame_at(0, 1, 2, 0.3), frame_at(0.5, 4, 3, 0.6), frame_at(1.5, 9, 8, 1.1)
    there = chain(motion_between(a, b), motion_between(b, c))
    torch.testing.assert_close(there, motion_between(a, c))
    torch.testing.assert_close(reverse(there), motion_between(c, a))


def test_fine_tuning_starts_from_the_same_output(plain, frames, tmp_path):
    network = fine_tuned_network(
        small_spec("demo", future_frames=2), load_network(None, plain), dropout=0
    )
    write_tensors(started := tmp_path / "started.safetensors", network.state_dict(), network.spec)
    np.testing.assert_array_equal(
        velocities(load(started), look_ahead(frames, 2)),
        velocities(load(plain), look_ahead(frames, 0)),
    )


def test_training_teaches_the_fusion_also_when_a_clip_ends(plain, tmp_path):
    recipe, output = tmp_path / "recipe.yaml", tmp_path / "tuned.safetensors"
    recipe.write_text("schedule: {steps: 3, batch: 1, clip_frames: 3, muon_rate: 1e-3}")
    train(output, simulated=True, future=2, checkpoint=plain, recipe=recipe, workers=0)
    tensors, spec = read_tensors(output)
    assert spec.decoder.future_frames == 2
    assert 1e-5 < tensors["decoder.future.0.trust.weight"].abs().mean() < 1e-3


def test_a_later_frame_changes_the_present_unless_it_is_blind_or_lost(ahead, frames):
    now, later = frames[:2]
    blind = replace(later, images=(), missing=tuple(image.name for image in later.images))
    lost = replace(later, fixed_from_base=np.full((4, 4), np.nan))
    alone, *others = (velocities(load(ahead), [(now, x)]) for x in ([], [later], [blind], [lost]))
    assert [np.array_equal(alone, other) for other in others] == [False, True, True]


def test_each_frame_is_encoded_once_and_gives_what_encoding_it_anew_would(ahead, frames):
    perception, calls = load(ahead), []
    perception.runtime.encoder.register_forward_hook(lambda *_: calls.append(1))
    kept = velocities(perception, look_ahead(frames, 2))
    copies = [(replace(now), [*map(replace, later)]) for now, later in look_ahead(frames, 2)]
    assert len(calls) == len(frames)
    np.testing.assert_array_equal(kept, velocities(load(ahead), copies))


def test_a_model_without_future_frames_refuses_them(plain):
    with pytest.raises(InputError, match="demo was not trained with future frames"):
        load(plain, future=2)


def test_a_model_with_future_frames_refuses_to_run_live_or_to_look_further(ahead):
    with pytest.raises(InputError, match=r"cannot run live: use `sparse4d run --future 2`"):
        Perception(checkpoint=ahead)
    with pytest.raises(InputError, match="takes 1 to 2 future frames, not 3"):
        load(ahead, future=3)
