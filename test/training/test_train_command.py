import csv
import socket
import subprocess
import sys

import pytest
import torch
from parity.weights import save_random

from sparse4d_ros import Perception
from sparse4d_ros.checkpoints.loading import load_network
from sparse4d_ros.cli.train import train
from sparse4d_ros.errors import InputError
from sparse4d_ros.training import trainer


@pytest.fixture
def settings(small_model, tmp_path):
    """The authors' recipe, with its augmentation and dropout, for a few short clips."""
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text("schedule: {steps: 6, batch: 2, clip_frames: 2, muon_rate: 1e-3}")
    return {
        "simulated": True,
        "model": str(small_model),
        "recipe": recipe,
        "workers": 0,
        "device": "cpu",
    }


def totals(output):
    with output.with_suffix(".losses.csv").open() as file:
        return [float(row["total"]) for row in csv.DictReader(file)]


@pytest.mark.usefixtures("quick_anchors")
def test_a_run_that_was_killed_resumes_to_the_same_weights(settings, tmp_path, monkeypatch):
    whole, resumed = tmp_path / "whole.safetensors", tmp_path / "resumed.safetensors"
    train(whole, **settings)
    learn_from, steps = trainer.Trainer.learn_from, []

    def die_in_the_fourth_step(self, batch):
        steps.append(self.step)
        if len(steps) == 4:
            raise KeyboardInterrupt
        return learn_from(self, batch)

    monkeypatch.setattr(trainer, "SAVE_EVERY_S", 0)
    monkeypatch.setattr(trainer.Trainer, "learn_from", die_in_the_fourth_step)
    with pytest.raises(KeyboardInterrupt):
        train(resumed, **settings)
    assert not resumed.exists()
    with pytest.raises(InputError, match="another model, recipe or data"):
        train(resumed, **settings, batch=1)
    train(resumed, **settings)

    assert steps == [0, 1, 2, 3, 2, 3, 4, 5]
    assert totals(resumed) == pytest.approx(totals(whole), rel=1e-4)
    weights = (load_network(None, path).state_dict() for path in (whole, resumed))
    torch.testing.assert_close(*weights, atol=1e-4, rtol=0)
    assert not resumed.with_suffix(".resume").exists()
    with pytest.raises(InputError, match="already exists"):
        train(whole, **settings)


@pytest.mark.parametrize("step", [4, 6])  # before a save, and before the end
def test_a_step_that_spoils_the_weights_leaves_the_last_good_resume_file(
    settings, tmp_path, monkeypatch, step
):
    output, learn_from = tmp_path / "a.safetensors", trainer.Trainer.learn_from

    def diverge(self, batch):
        losses = learn_from(self, batch)
        if self.step == step and self.optimizers[1].param_groups[0]["peak_lr"] > 2e-4:
            self.network.decoder.anchors.data[0] = torch.nan
        return losses

    monkeypatch.setattr(trainer, "SAVE_EVERY_S", 0)
    monkeypatch.setattr(trainer.Trainer, "learn_from", diverge)
    monkeypatch.setattr(trainer, "write_curves", lambda *_: None)
    settings |= {
        "batch": 1,
        "checkpoint": save_random(settings["model"], tmp_path / "b.safetensors"),
    }
    with pytest.raises(InputError, match=f"not finite at step {step}: lower the learning rate"):
        train(output, **settings)
    assert torch.load(output.with_suffix(".resume"))["step"] == step - 2
    settings["recipe"].write_text(settings["recipe"].read_text().replace("1e-3", "1e-4"))
    train(output, **settings)
    assert load_network(None, output).decoder.anchors.isfinite().all()


@pytest.mark.parametrize("suffix", [".safetensors", ".resume", ".losses.csv", ".losses.png"])
def test_no_file_of_the_users_is_replaced(settings, tmp_path, suffix):
    (tmp_path / f"a{suffix}").write_text("mine")
    with pytest.raises(InputError, match=f"a{suffix} already exists"):
        train(tmp_path / "a.safetensors", **settings)
    assert [path.read_text() for path in tmp_path.glob("a.*")] == ["mine"]


def test_two_processes_share_a_batch(settings, tmp_path):
    alone, shared = tmp_path / "alone.safetensors", tmp_path / "shared.safetensors"
    train(alone, **settings)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = (
        f"torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    command = [
        sys.executable,
        "-m",
        *torchrun.split(),
        "-m",
        "sparse4d_ros",
        "train",
        "--simulated",
    ]
    command += ["--device", "cpu", "--model", settings["model"], "--recipe", settings["recipe"]]
    subprocess.run([*command, "-o", shared], check=True, timeout=300)

    # The same clips, but dropout and batch norm see other halves of them.
    assert totals(shared) == pytest.approx(totals(alone), rel=0.15)
    assert Perception(checkpoint=shared, device="cpu").spec.name == "small"


def test_fine_tuning_to_other_classes_keeps_what_is_shared(tiny_checkpoint, nuscenes, tmp_path):
    output = tmp_path / "tuned.safetensors"
    train(
        output,
        nuscenes / "boston",
        checkpoint=tiny_checkpoint,
        classes="pedestrian, wheelchair, car",
        steps=1,
        batch=1,
        workers=0,
        split="all",
        device="cpu",
    )
    before, after = (load_network(None, path) for path in (tiny_checkpoint, output))
    assert after.spec.classes == ("pedestrian", "wheelchair", "car")
    old, new = (network.decoder.layers[-1].classifier[-1] for network in (before, after))
    torch.testing.assert_close(new.weight[[0, 2]], old.weight[[4, 0]], atol=2e-3, rtol=0)
    assert new.bias[1].item() == pytest.approx(-4.6, abs=0.01)


def test_the_full_model_learns_on_a_real_frame_with_lidar(seeded_checkpoint, nuscenes, tmp_path):
    output, recipe = tmp_path / "tuned.safetensors", tmp_path / "recipe.yaml"
    recipe.write_text(
        "augmentation: {zoom: [1, 1], flip: false, roll_deg: 0, yaw_deg: 0}\n"
        "schedule: {steps: 3, batch: 1, learning_rate: 1e-4}"
    )
    train(output, nuscenes / "singapore", checkpoint=seeded_checkpoint, recipe=recipe, workers=0)

    first, _, last = totals(output)
    assert last < 0.95 * first
    spec = load_network(None, output).spec
    assert spec.decoder.exchange_sin_cos
    assert "non-commercial" in spec.terms
