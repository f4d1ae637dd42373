"""Labels from hindsight, the score that needs none, and the command."""

import json

import numpy as np
import pytest
from other_rigs import ring
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

from sparse4d_ros import Perception
from sparse4d_ros.adaptation import rounds
from sparse4d_ros.adaptation.agreement import agreement
from sparse4d_ros.adaptation.labelling import TRACKING, model_labels
from sparse4d_ros.checkpoints.loading import load_network
from sparse4d_ros.cli.main import app
from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import make_pose, yaw_rotations
from sparse4d_ros.geometry.results import Detections, Result
from sparse4d_ros.recordings.nuscenes.dataroot import Dataroot
from sparse4d_ros.recordings.nuscenes.writer import write_dataroot
from sparse4d_ros.simulation.scenes import generate_scene
from sparse4d_ros.tracking.manager import TrackManager

PARKED = np.array([25.0, 6.0, 0.8])


def drive_past(probability):
    """A network that sees one parked car in the right direction, but a twelfth too far away."""
    tracker = TrackManager(("car",), TRACKING)
    for index in range(14):
        pose = make_pose((3.0 * index, 0, 0), Rotation.identity())
        frame = Frame(index * 500_000_000, (), pose, np.eye(4))
        center, sure = (PARKED - pose[:3, 3]) * (13 / 12, 13 / 12, 1), np.array([probability])
        size, zero = np.array([[4.5, 1.8, 1.6]]), np.zeros(1, int)
        box = center[None], size, yaw_rotations([0.0]), np.zeros((1, 3)), zero, zero, ("car",)
        found = tracker.update(Detections(*box, sure, sure, sure), frame)
        yield Result(frame, *found, (), {}, None, not index, {})


def test_a_parked_car_is_labelled_where_its_bearings_cross():
    labelled = model_labels(list(drive_past(0.8)))
    places = [one.annotations.transformed(one.frame.fixed_from_base).centers for one in labelled]
    assert np.shape(places) == (14, 1, 3)
    assert np.abs(np.array(places) - PARKED).max() < 0.15  # the boxes are up to 2.1 m off


def test_what_the_network_was_never_sure_of_gets_no_label():
    assert [len(one.annotations) for one in model_labels(list(drive_past(0.4)))] == [0] * 14


def scene(index, height_m):
    rig = ring(4, Intrinsics(640, 360, 260, 260, 320, 180), height_m)
    return [one.frame for one in generate_scene(8, index, keyframes=range(6), rig=rig)]


@pytest.fixture(scope="module")
def low_scenes():
    return [scene(index, 0.8) for index in range(2)]


def test_agreement_is_higher_on_a_rig_that_the_weights_know(low_scenes):
    perception = Perception("demo")
    assert agreement(perception, [scene(1, 1.5)]) > 1.5 * agreement(perception, low_scenes[1:]) > 0


def test_the_command_resumes_and_hands_back_the_best_weights(low_scenes, tmp_path, monkeypatch):
    with write_dataroot(tmp_path / "drive") as writer:
        for index, frames in enumerate(low_scenes):
            writer.add_scene(f"scene-{index}", frames)
    out, scores = tmp_path / "out", iter([2.0, KeyboardInterrupt, 1.0])

    def judged(*_):
        if (score := next(scores)) is KeyboardInterrupt:
            raise score
        return score

    def adapt(minutes="0"):
        options = "--model", "demo", "--minutes", minutes, "--out", str(out)
        return CliRunner().invoke(app, ["adapt", str(tmp_path / "drive"), *options])

    monkeypatch.setattr(rounds, "agreement", judged)
    for name in ("ROUNDS", "BATCH", "CLIP_FRAMES"):
        monkeypatch.setattr(rounds, name, 1)
    assert adapt().exit_code == 130 and not (out / "model.yaml").exists()
    trained_ns = (out / "round-1" / "weights.safetensors").stat().st_mtime_ns
    assert "with other settings" in str(adapt("1").exception)
    assert adapt().exit_code == 0
    assert (out / "round-1" / "weights.safetensors").stat().st_mtime_ns == trained_ns
    assert json.loads((out / "adapt.json").read_text())["scores"] == [2.0, 1.0]

    given, kept, worse = (
        load_network(*files).state_dict()["decoder.anchors"]
        for files in (
            ("demo", None),
            (out / "model.yaml", None),
            (None, out / "round-1" / "weights.safetensors"),
        )
    )
    assert kept.equal(given) and not worse.equal(given)
    labels = Dataroot(out / "round-1" / "labels")
    [name] = labels.scene_names(None, None)  # the other is held out
    assert len(labels.annotations(labels.sample_tokens(name)[3])) > 5
