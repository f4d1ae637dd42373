import re

import cv2
import pytest
from typer.testing import CliRunner

from sparse4d_ros import Perception, open_recording
from sparse4d_ros.cli.main import app
from sparse4d_ros.drawing.track_story import CROP_PX, TRACK_COLOUR
from sparse4d_ros.recordings.nuscenes.writer import write_dataroot
from sparse4d_ros.simulation.scenes import generate_scene


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explain") / "world"
    with write_dataroot(folder) as writer:
        writer.add_scene("one", generate_scene(5, keyframes=range(3)))
    return folder


def explain(world, *more):
    options = ["--model", "demo", "--device", "cpu", "--precision", "fp32"]
    return CliRunner().invoke(app, ["explain", str(world), *options, *map(str, more)])


def test_a_track_of_a_run_is_told_and_drawn(world, tmp_path):
    perception = Perception("demo", device="cpu", precision="fp32")
    found = [perception.step(frame).detections for frame in open_recording(world)]
    boxes = [one[one.ids == 0] for one in found]
    told = explain(world, "--track", 0, "--picture", tmp_path / "0.png").stdout
    assert re.findall(r"([\d.]+) s  cameras: (\w+) ([\d.]+)", told) == [
        (f"{n / 2:.2f}", box.names[0], f"{box.probabilities[0]:.2f}") for n, box in enumerate(boxes)
    ]
    assert f"0.50 s  published as a confirmed {boxes[0].names[0]}, in the view of CAM_" in told
    picture = cv2.imread(str(tmp_path / "0.png"))[..., ::-1]
    filled = picture[:CROP_PX].reshape(CROP_PX, -1, CROP_PX, 3).std(axis=(0, 2)).max(axis=1) > 5
    assert filled.tolist() == [True] * 3 + [False] * 5
    assert (picture[CROP_PX:] == TRACK_COLOUR).all(axis=2).any()
    again = explain(world, "--track", 0, "--picture", tmp_path / "0.png")
    assert "already exists" in str(again.exception)


def test_a_track_that_never_was_is_named(world):
    assert "there is no track 999" in str(explain(world, "--track", 999).exception)
