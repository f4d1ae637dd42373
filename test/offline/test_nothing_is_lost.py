"""No command replaces a file that is not its own, and whatever stops one, what is whole stays."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import av
import bag_forms as forms
import numpy as np
import pytest
from commands import read_bag, sparse4d
from full_disk import files_limited_to

from sparse4d_ros import Perception, open_recording
from sparse4d_ros.errors import InputError
from sparse4d_ros.files import written_whole
from sparse4d_ros.recordings.bags.reader import BagRecording
from sparse4d_ros.simulation import dataroot as simulation

RELEASED = Path(__file__).parents[1] / "stored" / "outputs"
NAMES = {"detections": "d.json", "tracks": "t.json", "bag": "r.mcap", "video": "v.mp4"}


def all_outputs(folder):
    return [part for kind, name in NAMES.items() for part in (f"--{kind}", folder / name)]


def frame_counts(folder):
    count = {
        ".json": lambda path: len(json.loads(path.read_text())["results"]),
        ".mcap": lambda path: len(read_bag(path)["/sparse4d/tracks"]),
        ".mp4": lambda path: len(list(av.open(str(path)).decode())),
    }
    return {path.name: count[path.suffix](path) for path in folder.iterdir()}


def interrupted(frames):
    return {name.replace(".", ".interrupted."): frames for name in NAMES.values()}


def test_no_output_overwrites_an_input(bag, dataroot, tmp_path):
    (tmp_path / "link.mcap").symlink_to(bag)
    table, before = next(dataroot.glob("*/sample.json")), bag.read_bytes()
    for arguments in (
        ("run", bag, "--bag", bag),
        ("run", bag, "--bag", tmp_path / "link.mcap"),
        ("run", dataroot, "--detections", table),
        ("run", dataroot, "--detections", table.with_name("new.json")),
        ("run", bag, "--detections", tmp_path / "a.json", "--tracks", tmp_path / "a.json"),
        ("convert", bag, bag),
        ("convert", dataroot, bag),
        ("convert", bag, dataroot),
    ):
        with pytest.raises(InputError, match=r"part of the input|two outputs|already exists"):
            sparse4d(*arguments)
    assert bag.read_bytes() == before


def test_a_foreign_file_is_refused_before_the_model_is_loaded(bag, dataroot, frames, tmp_path):
    converted = shutil.copy(bag, tmp_path / "converted.mcap")
    recorded = forms.write_mcap(tmp_path / "recorded.mcap", forms.clean(frames[:1]))
    theirs, boxes, film = (tmp_path / name for name in ("theirs.json", "boxes.json", "film.mp4"))
    theirs.write_text(json.dumps(json.loads((RELEASED / "d.json").read_text())))
    boxes.write_text((RELEASED / "d.json").read_text().replace("[]", '[{"detection_name":"car"}]'))
    with av.open(str(film), "w") as container:
        stream = container.add_stream("libx264", rate=12, width=16, height=16)
        picture = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
        container.mux([*stream.encode(picture), *stream.encode()])
    for name in "other.onnx", "CAM_FRONT.png":
        (tmp_path / name).write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    os.mkfifo(pipe := tmp_path / "pipe")
    no_model = "--checkpoint", "gone.pth"
    for arguments in (
        ("run", bag, *no_model, "--bag", converted),
        ("run", bag, *no_model, "--bag", recorded),
        ("run", bag, *no_model, "--detections", theirs),
        ("run", bag, *no_model, "--tracks", boxes),
        ("run", bag, *no_model, "--tracks", pipe),
        ("run", bag, *no_model, "--tracks", tmp_path),
        ("run", bag, *no_model, "--video", film),
        ("eval", dataroot, *no_model, "--json", theirs),
        ("export", tmp_path / "other.onnx", *no_model),
        ("check", bag, "-o", tmp_path),
        ("simulate", tmp_path),
    ):
        with pytest.raises(InputError, match="already exists"):
            sparse4d(*arguments)
    with pytest.raises(InputError, match=f"{film} is not a folder"):
        sparse4d("eval", dataroot, *no_model, "--json", film / "scores.json")
    pipe.unlink()
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_run_replaces_its_own_outputs_and_those_of_release_0_3(bag, tiny_checkpoint, tmp_path):
    folder = shutil.copytree(RELEASED, tmp_path / "out")
    for end_s, frames in (0.25, 3), (0.2, 2):
        sparse4d("run", bag, "--checkpoint", tiny_checkpoint, "--end", end_s, *all_outputs(folder))
        assert frame_counts(folder) == dict.fromkeys(NAMES.values(), frames)


def test_a_file_that_appears_during_the_work_is_kept_and_so_is_the_output(tmp_path):
    with pytest.raises(InputError, match=r"a-2\.txt"), written_whole(tmp_path / "a.txt") as partial:
        partial.write_text("ours")
        (tmp_path / "a.txt").write_text("theirs")
    assert {f.name: f.read_text() for f in tmp_path.iterdir()} == {
        "a.txt": "theirs",
        "a-2.txt": "ours",
    }


@pytest.fixture
def unreadable_after_three_frames(monkeypatch):
    def frames(recording, read=BagRecording.__iter__):
        for _, frame in zip(range(3), read(recording), strict=False):
            yield frame
        raise OSError(5, "Input/output error")

    monkeypatch.setattr(BagRecording, "__iter__", frames)


@pytest.mark.usefixtures("unreadable_after_three_frames")
def test_a_reading_error_keeps_the_frames_so_far_and_an_earlier_result(
    bag, tiny_checkpoint, tmp_path, caplog
):
    shutil.copy(RELEASED / "d.json", tmp_path)
    with pytest.raises(OSError, match="Input/output"):
        sparse4d("run", bag, "--checkpoint", tiny_checkpoint, "--smooth", *all_outputs(tmp_path))
    assert frame_counts(tmp_path) == {"d.json": 1, **interrupted(3)}
    assert all(str(tmp_path / name) in caplog.text for name in interrupted(3))


@pytest.mark.usefixtures("unreadable_after_three_frames")
def test_a_fleet_keeps_the_frames_so_far_until_it_has_them_all(
    bag, tiny_checkpoint, tmp_path, monkeypatch
):
    command = "run", bag, "--checkpoint", tiny_checkpoint, "--out", tmp_path
    for _ in range(2):
        sparse4d(*command, status=1)
    [folder] = tmp_path.iterdir()
    assert folder.name == "world.interrupted"
    assert len(json.loads((folder / "tracks.json").read_text())["results"]) == 3
    monkeypatch.undo()
    sparse4d(*command)
    assert [folder.name for folder in tmp_path.iterdir()] == ["world"]


@pytest.mark.usefixtures("unreadable_after_three_frames")
@pytest.mark.parametrize(
    ("name", "kept"), [("a.mcap", "a.interrupted.mcap"), ("a", "a.interrupted")]
)
def test_convert_keeps_the_frames_so_far(bag, tmp_path, monkeypatch, name, kept):
    with pytest.raises(OSError, match="Input/output"):
        sparse4d("convert", bag, tmp_path / name)
    monkeypatch.undo()
    assert [path.name for path in tmp_path.iterdir()] == [kept]
    assert len(list(open_recording(tmp_path / kept, sweeps=True))) == 3


def test_simulate_keeps_the_frames_so_far(labelled, tmp_path, monkeypatch):
    def generate(*_, **__):
        yield from labelled[:2]
        raise KeyboardInterrupt

    monkeypatch.setattr(simulation, "generate_scene", generate)
    sparse4d("simulate", tmp_path / "a", status=130)
    assert len(list(open_recording(tmp_path / "a.interrupted", sweeps=True))) == 2


def test_a_full_disk_names_the_file_that_did_not_fit(bag, tiny_checkpoint, tmp_path):
    Perception(checkpoint=tiny_checkpoint).step(next(iter(open_recording(bag))))  # fills caches
    options = "--checkpoint", tiny_checkpoint, "--score-threshold", 0, *all_outputs(tmp_path)[:4]
    with pytest.raises(OSError, match=f"'{tmp_path / 'd.json'}'"), files_limited_to(60_000):
        sparse4d("run", bag, *options)
    assert frame_counts(tmp_path) == {"d.interrupted.json": 3, "t.interrupted.json": 3}
    with pytest.raises(OSError, match=f"'{tmp_path / 'a.mcap'}'"), files_limited_to(60_000):
        sparse4d("convert", bag, tmp_path / "a.mcap")


def signalled(number, module, method, call, *arguments):
    """Runs the real command, which gets the signal twice on entering a method's nth call."""
    code = f"""
import itertools, os, signal, {module} as module
from sparse4d_ros.cli.main import main
signal.signal({number}, signal.SIG_DFL)
def method(*arguments, real=module.{method}, calls=itertools.count(1)):
    for _ in range(2 * (next(calls) == {call})):
        os.kill(os.getpid(), {number})
    return real(*arguments)
module.{method} = method
main()"""
    command = [sys.executable, "-c", code, *arguments]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    return done.returncode


def test_sigterm_ends_a_run_after_the_frame_in_hand(bag, tiny_checkpoint, tmp_path):
    command = "run", bag, "--checkpoint", tiny_checkpoint, "--smooth", *all_outputs(tmp_path)
    module = "sparse4d_ros.perception.perception"
    assert signalled(signal.SIGTERM, module, "Perception.step", 3, *command) == 143
    assert frame_counts(tmp_path) == interrupted(3)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, -2), (signal.SIGHUP, 129)])
def test_a_signal_in_the_middle_of_a_frame_leaves_it_whole(dataroot, tmp_path, number, status):
    command = "convert", dataroot, tmp_path / "a.mcap"
    assert signalled(number, "mcap.writer", "Writer.add_message", 30, *command) == status
    [kept] = tmp_path.iterdir()
    assert kept.name == "a.interrupted.mcap"
    assert [len(frame.images) for frame in open_recording(kept)] == [6, 6]
