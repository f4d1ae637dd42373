from dataclasses import replace

import numpy as np
import pytest
from needs import needs_bfloat16
from small_models import save_spec, save_untrained, small_spec

from sparse4d_ros import Perception
from sparse4d_ros.cli.train import train
from sparse4d_ros.errors import InputError
from sparse4d_ros.inference.future import look_ahead
from sparse4d_ros.simulation.scenes import generate_scene

SPECS = {
    "v1": small_spec("sparse4dv1_r101", blocks=(1, 1, 1, 1)),
    "v2": small_spec("sparse4dv2_r50", blocks=(1, 1, 1, 1)),
    "timm": small_spec("sparse4dv3_eva02", name="test_vit", pretrained=None),
    "future": small_spec("demo", future_frames=2),
}


@pytest.fixture(scope="module")
def frames():
    return [labelled.frame for labelled in generate_scene(0, keyframes=range(5))]


def load(kind, folder, **settings):
    checkpoint = folder / f"{kind}.safetensors"
    if not checkpoint.exists():
        save_untrained(SPECS[kind], checkpoint)
    return Perception(
        checkpoint=checkpoint, device="cpu", score_threshold=0, future=None, **settings
    )


def centres(perception, frames):
    pairs = look_ahead(frames, perception.future)
    return np.array([perception.step(*pair).detections.centers for pair in pairs])


def distances(found, wanted):
    return np.linalg.norm(found[:, :, None] - wanted[:, None], axis=-1).min(-1)


@pytest.mark.parametrize("kind", SPECS)
def test_the_tuned_path_agrees_with_the_plain_operations_that_cuda_runs(kind, frames, tmp_path):
    if kind == "v1":  # its untrained scores tie, so let every instance out, not just the best
        decoder = replace(SPECS[kind].decoder, outputs=SPECS[kind].decoder.instances)
        spec = replace(SPECS[kind], classes=("car",), decoder=decoder)
        save_untrained(spec, tmp_path / "v1.safetensors")
    wanted = centres(load(kind, tmp_path, precision="fp32"), frames)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sparse4d_ros.runtimes.cpu.tuning.tune_for_cpu", lambda *_: None)
        plain = load(kind, tmp_path, precision="fp32")
    assert distances(centres(plain, frames), wanted).max() < 1e-3


@pytest.mark.parametrize(
    ("kind", "precision"),
    [
        *(pytest.param(kind, "bf16", marks=needs_bfloat16) for kind in SPECS),
        ("v2", "int8"),
        ("future", "int8"),
    ],
)
def test_lower_precisions_stay_close_to_float32(kind, precision, frames, tmp_path):
    wanted = centres(load(kind, tmp_path, precision="fp32"), frames)
    rough = load(kind, tmp_path, precision=precision, calibration=frames)
    assert 0 < np.median(distances(centres(rough, frames), wanted)) < 0.05


@pytest.mark.parametrize("kind", ["v1", "timm"])
def test_int8_is_refused_for_a_backbone_without_it(kind, tmp_path):
    with pytest.raises(InputError, match="no int8 form: use precision auto"):
        load(kind, tmp_path, precision="int8")


def test_v1_looks_three_frames_back_and_no_further(frames, tmp_path):
    last = [centres(load("v1", tmp_path), frames[first:])[-1:] for first in range(3)]
    assert distances(last[0], last[1]).max() < 1e-4
    assert distances(last[0], last[2]).max() > 1e-2


def test_v1_runs_with_fewer_instances_and_cameras(frames, tmp_path):
    perception = load("v1", tmp_path, instances=12)
    perception.warm_up(6)
    perception.step(frames[0])
    result = perception.step(replace(frames[1], images=frames[1].images[:2]))
    assert (len(result.cameras), len(set(result.detections.ids))) == (2, 12)


@pytest.mark.parametrize("kind", ["v1", "v2"])
def test_training_says_that_it_is_for_v3(kind, tmp_path):
    model = save_spec(SPECS[kind], tmp_path / "model.yaml")
    with pytest.raises(InputError, match=f"only v3 can be trained, and .* is {kind}"):
        train(tmp_path / "new.safetensors", simulated=True, model=model)
