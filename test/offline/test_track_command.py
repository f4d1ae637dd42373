"""`sparse4d track`, on two real detectors' boxes for scene-0916 of nuScenes."""

import gzip
import json

import pytest
from typer.testing import CliRunner

from sparse4d_ros.cli.main import app
from sparse4d_ros.errors import InputError
from sparse4d_ros.evaluation.dataroot import add_frame
from sparse4d_ros.evaluation.scorer import Scorer
from sparse4d_ros.offline.other_detectors import open_detector, track_scenes
from sparse4d_ros.recordings.nuscenes.categories import DETECTION_CLASSES
from sparse4d_ros.recordings.nuscenes.dataroot import Dataroot
from sparse4d_ros.recordings.nuscenes.detection_files import read_detections
from sparse4d_ros.tracking.settings import TrackSettings
from sparse4d_ros.tracking.sources import Trust

CAR = {
    "translation": [1, 2, 3],
    "size": [2, 4, 1.5],
    "rotation": [0, 0, 0, 1],
    "detection_name": "car",
    "detection_score": 0.9,
}


def file_of(nuscenes, kind):
    return nuscenes / "detections" / f"{kind}-scene-0916.json.gz"


@pytest.mark.parametrize(
    ("kinds", "least"), [(["lidar"], 0.8), (["camera"], 0.58), (["lidar", "camera"], 0.82)]
)
def test_real_detections_keep_their_score(nuscenes, kinds, least):
    dataroot, settings = Dataroot(nuscenes / "minival-tables"), TrackSettings()
    detectors = [open_detector(kind, file_of(nuscenes, kind), settings) for kind in kinds]
    scorer = Scorer(DETECTION_CLASSES)
    for frame, tracks in track_scenes(dataroot, ["scene-0916"], detectors, settings):
        add_frame(scorer, dataroot, frame, detectors[0].boxes[frame.token][:0], tracks)
    assert scorer.tracking_scores("tracks")["AMOTA"] >= least


def test_the_command_writes_the_scenes_that_have_boxes(nuscenes, tmp_path):
    root, out = nuscenes / "minival-tables", tmp_path / "tracks.json"
    command = ["track", str(root), "--lidar", str(file_of(nuscenes, "lidar")), "--tracks", str(out)]
    assert (
        CliRunner().invoke(app, [*command, "--tracking-birth-probability", "0.88"]).exit_code == 0
    )
    written = json.loads(out.read_text())
    assert (written["meta"]["use_lidar"], written["meta"]["use_camera"]) == (True, False)
    assert list(written["results"]) == Dataroot(root).sample_tokens("scene-0916")
    bus = next(iter(written["results"].values()))[0]
    assert (bus["tracking_id"], bus["tracking_name"]) == ("0", "bus")
    assert bus["translation"] == pytest.approx([702.766, 1825.597, 1.536], abs=0.001)
    assert bus["size"] == pytest.approx([2.92, 11.66, 3.2])
    refused = CliRunner().invoke(app, [*command, "--scene", "scene-0103"])
    assert "names no sample of these scenes" in str(refused.exception)


@pytest.mark.parametrize(
    ("other", "trust"),
    [
        ({"detection_score": 0.3}, Trust.SCORE),
        ({"detection_score": 0.3, "velocity": [float("nan")] * 2}, Trust.SCORE),
        ({"detection_score": 0.85, "velocity": [3, 0]}, Trust.VELOCITY),
        ({"detection_score": -2.5}, Trust(0)),
    ],
)
def test_a_file_shows_whether_it_has_velocities_and_probabilities(tmp_path, other, trust):
    path = tmp_path / "boxes.json"
    path.write_text(json.dumps({"results": {"a": [CAR, CAR | other], "b": []}}), "utf-8-sig")
    detector = open_detector("camera", path, TrackSettings())
    assert detector.source.trust & (Trust.SCORE | Trust.VELOCITY) == trust
    assert detector.boxes["a"].sizes[0].tolist() == [4, 2, 1.5]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"[1]", "not a nuScenes detection file"),
        (gzip.compress(b'{"results": {}}')[:-9], "cut short"),
        ([{"tracking_name": "car"}], "lacks 'detection_name'"),
        ([CAR | {"size": [1, 2]}], "not a nuScenes detection file"),
        ([CAR | {"translation": [1, None, 2]}], "sample a has a translation that is not finite"),
        ([CAR] * 2001, "has 2001 boxes"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_used_is_named(tmp_path, content, complaint):
    path, is_raw = tmp_path / "boxes.json", isinstance(content, bytes)
    path.write_bytes(content if is_raw else json.dumps({"results": {"a": content}}).encode())
    with pytest.raises(InputError, match=complaint):
        read_detections(path)
