import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import bag_forms as forms
import pytest
import torch
from commands import sparse4d
from small_models import save_spec

from sparse4d_ros.checkpoints.tensor_files import read_tensors, write_tensors
from sparse4d_ros.errors import InputError
from sparse4d_ros.offline import fleet_worker
from sparse4d_ros.recordings.nuscenes.writer import write_dataroot

FILES = ("detections.json", "tracks.json")


def contents(folder):
    return {name: (folder / name).read_bytes() for name in FILES}


@pytest.fixture(scope="module")
def drives(frames, tmp_path_factory):
    """Two dataroots, a bag, and a file that only has a bag's name."""
    folder = tmp_path_factory.mktemp("drives")
    keyframes = [replace(frame, token="keyframe") for frame in frames]
    for name, scene in ("monday", keyframes[:4]), ("tuesday", keyframes[3:]):
        with write_dataroot(folder / name) as writer:
            writer.add_scene(name, scene)
    sparse4d("convert", folder / "monday", folder / "a bag.mcap")
    (folder / "bad.mcap").write_text("not a bag")
    return [folder / name for name in ("monday", "bad.mcap", "tuesday", "a bag.mcap")]


@pytest.fixture(scope="module")
def options(tiny_checkpoint):
    return ["--checkpoint", str(tiny_checkpoint), "--score-threshold", "0.01", "--smooth"]


@pytest.fixture(scope="module")
def alone(drives, options, tmp_path_factory):
    results = {}
    for drive in drives[:1] + drives[2:]:
        folder = tmp_path_factory.mktemp("alone")
        outputs = ["--detections", folder / FILES[0], "--tracks", folder / FILES[1]]
        sparse4d("run", drive, *options, *outputs)
        results[drive.stem] = contents(folder)
        assert all(json.loads(results[drive.stem]["tracks.json"])["results"].values())
    return results


def test_a_fleet_gives_each_recordings_own_files_and_resumes(drives, options, alone, tmp_path):
    first = sparse4d("run", *drives, *options, "--out", tmp_path, status=1)
    assert "3 done, 0 done before, 1 failed" in first
    assert f"failed: {drives[1]}: " in first
    assert {folder.name: contents(folder) for folder in tmp_path.iterdir()} == alone

    shutil.rmtree(tmp_path / "tuesday")
    second = sparse4d("run", drives[0], *drives[2:], drives[0], *options, "--out", tmp_path)
    assert "1 done, 2 done before, 0 failed" in second
    assert contents(tmp_path / "tuesday") == alone["tuesday"]

    with pytest.raises(InputError, match=r"other settings \(smooth\)"):
        sparse4d("run", *drives, *options[:-1], "--out", tmp_path)


def test_recordings_of_one_name_and_other_folders_are_kept_apart(drives, options, alone, tmp_path):
    copies = [shutil.copytree(drives[n], tmp_path / f"car {n}" / "drive") for n in (0, 2)]
    out = copies[0].parent  # holds a folder named "drive" already
    for recordings in (copies[:1], copies):
        sparse4d("run", *recordings, *options, "--out", out)
    made = {
        json.loads(record.read_text())["recording"]["path"]: contents(record.parent)
        for record in out.glob("*/run.json")
    }
    assert made == {str(copies[0]): alone["monday"], str(copies[1]): alone["tuesday"]}
    assert len(list(out.iterdir())) == 3


def test_results_do_not_depend_on_the_recording_before(frames, options, tmp_path):
    """The second starts without a camera that the first had."""
    rows = forms.clean(frames[:3])
    first = forms.write_mcap(tmp_path / "first.mcap", rows)
    late = [row for row in rows if "CAM_FRONT/" not in row[1] or row[0] > frames[0].stamp_ns]
    second = forms.write_mcap(tmp_path / "second.mcap", late)
    report = sparse4d("run", first, second, *options, "--out", tmp_path / "both")
    assert f"warning: {second}: 1 frames went without CAM_FRONT" in report
    sparse4d("run", second, *options, "--out", tmp_path / "one")
    assert contents(tmp_path / "both/second") == contents(tmp_path / "one/second")


def test_resuming_refuses_whatever_else_would_change_the_results(
    drives, frames, tiny_checkpoint, tmp_path, monkeypatch
):
    tensors, spec = read_tensors(tiny_checkpoint)
    weights, urdf = shutil.copy(tiny_checkpoint, tmp_path / "w.safetensors"), tmp_path / "car.urdf"
    model = save_spec(replace(spec, weights="w.safetensors"), tmp_path / "model.yaml")
    urdf.write_text("<robot/>")
    (tmp_path / "rig.yaml").write_text("urdf: car.urdf")
    options = "--model", model, "--rig", tmp_path / "rig.yaml", "--end", 0.01
    command = "run", drives[0], *options, "--out", tmp_path / "out"
    sparse4d(*command)
    [record] = tmp_path.glob("out/*/run.json")
    precision = json.loads(record.read_text())["settings"]["precision"]
    assert precision != "auto"
    assert "1 done before" in sparse4d(*command, "--precision", precision)

    weights.unlink()
    write_tensors(weights, {name: 2 * tensor for name, tensor in tensors.items()}, spec)
    urdf.write_text("<robot name='other'/>")
    monkeypatch.setattr(fleet_worker, "choose_device", lambda _: torch.device("meta"))
    with pytest.raises(InputError, match=r"other settings \(checkpoint, device, rig\)"):
        sparse4d(*command)


def test_faults_of_the_command_stop_it_at_once(drives, options, tmp_path):
    with pytest.raises(InputError, match="need --out"):
        sparse4d("run", *drives, *options)
    with pytest.raises(InputError, match="bare name"):
        sparse4d("run", *drives, *options, "--out", tmp_path, "--tracks", "../tracks.json")
    with pytest.raises(InputError, match=r"gone\.pth"):
        sparse4d("run", *drives, "--checkpoint", "gone.pth", "--out", tmp_path)


def kill_a_worker_midway(fleet, out):
    """A folder in the making has its worker's process ID in its name."""
    while fleet.poll() is None:
        for partial in out.glob(".partial-*"):
            worker = int(partial.name.split("-")[1])
            os.kill(worker, signal.SIGSTOP)
            if partial.exists():
                os.kill(worker, signal.SIGKILL)
                return True
            os.kill(worker, signal.SIGCONT)
        time.sleep(0.005)
    return False


def test_two_ray_workers_finish_the_fleet_though_one_is_killed(drives, options, alone, tmp_path):
    out, log = tmp_path / "out", tmp_path / "log"
    arguments = ["run", *drives, *options, "--out", out, "--workers", "2"]
    with log.open("w") as stderr:
        fleet = subprocess.Popen(
            [sys.executable, "-m", "sparse4d_ros", *arguments],
            cwd=Path(__file__).parents[2],
            stderr=stderr,
        )
    try:
        assert kill_a_worker_midway(fleet, out), log.read_text()
        assert fleet.wait(timeout=600) == 1
    finally:
        fleet.kill()
    assert "3 done, 0 done before, 1 failed" in log.read_text()
    assert {folder.name: contents(folder) for folder in out.iterdir()} == alone
