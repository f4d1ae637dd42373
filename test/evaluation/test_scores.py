import json
from dataclasses import replace

import numpy as np
import pytest
from made_up_boxes import CLASSES, box, detections_of, frame_at
from noisy_detector import NoisyDetector, true_frames

from sparse4d_ros.evaluation.dataroot import add_frame
from sparse4d_ros.evaluation.scorer import Scorer
from sparse4d_ros.geometry.annotations import Annotations
from sparse4d_ros.geometry.results import Detections
from sparse4d_ros.recordings.nuscenes.categories import DETECTION_CLASSES
from sparse4d_ros.recordings.nuscenes.dataroot import Dataroot
from sparse4d_ros.recordings.nuscenes.result_files import (
    detection_records,
    result_file,
    tracking_records,
)

SHARED_FIELDS = ("centers", "sizes", "rotations", "velocities", "labels", "ids", "classes")


def as_detections(truth):
    sure = np.ones(len(truth))
    fields = {name: getattr(truth, name) for name in SHARED_FIELDS}
    return Detections(**fields, scores=sure, probabilities=sure, heading_confidences=sure)


def as_truth(boxes):
    fields = {name: getattr(boxes, name) for name in SHARED_FIELDS}
    return Annotations(**fields, visible=np.ones(len(boxes), bool))


def scorer_of(truths, results, scored=lambda index: True, range_m=np.inf, classes=CLASSES):
    """At 10 Hz, from lists of `box` rows."""
    scorer = Scorer(classes, range_m)
    for index, (truth, found) in enumerate(zip(truths, results, strict=True)):
        frame = frame_at(index / 10)
        truth, found = (replace(detections_of(b, frame), classes=classes) for b in (truth, found))
        scorer.add(frame, found, found, as_truth(truth) if scored(index) else None)
    return scorer


def test_the_ground_truth_scores_ap_1_in_every_class(nuscenes):
    dataroot, scorer = Dataroot(nuscenes / "minival-tables"), Scorer(DETECTION_CLASSES)
    for scene in dataroot.scene_names():
        for frame, truth in true_frames(dataroot, scene):
            found = as_detections(truth[truth.visible])
            add_frame(scorer, dataroot, frame, found, found)
    classes = scorer.detection_scores()["classes"]
    present = ["bicycle", "bus", "car", "motorcycle", "pedestrian", "traffic_cone", "truck"]
    assert {name: round(one["AP"], 9) for name, one in classes.items()} == dict.fromkeys(present, 1)
    tracking = scorer.tracking_scores("tracks")
    assert (tracking["AMOTA"], tracking["IDS"], tracking["jitter"]) == (1, 0, 0)


@pytest.mark.filterwarnings("ignore")
def test_scores_are_those_the_devkit_gives_our_result_files(nuscenes, tmp_path):
    pytest.importorskip("nuscenes")
    from nuscenes import NuScenes
    from nuscenes.eval.common.config import config_factory
    from nuscenes.eval.detection.evaluate import DetectionEval
    from nuscenes.eval.tracking.evaluate import TrackingEval

    root = nuscenes / "minival-tables"
    dataroot, scorer = Dataroot(root), Scorer(DETECTION_CLASSES)
    detect = NoisyDetector(id_breaks_per_s=0.03)
    with (
        result_file(tmp_path / "d.json", "detection") as boxes,
        result_file(tmp_path / "t.json", "tracking") as tracks,
    ):
        for scene in dataroot.scene_names():
            for frame, truth in true_frames(dataroot, scene):
                found = detect(frame, truth)
                found = replace(found, scores=found.scores.round(6))
                add_frame(scorer, dataroot, frame, found, found)
                boxes.add(frame, detection_records(found, frame))
                tracks.add(frame, tracking_records(found, frame))

    devkit = NuScenes("v1.0-mini", str(root), verbose=False)
    config, out = config_factory("detection_cvpr_2019"), str(tmp_path)
    theirs, _ = DetectionEval(devkit, config, f"{out}/d.json", "mini_val", out, False).evaluate()
    ours = scorer.detection_scores()
    config.class_names = list(ours["classes"])
    for name, figures in ours["classes"].items():
        assert figures["AP"] == pytest.approx(theirs.mean_dist_aps[name], abs=1e-6)
    errors = [ours[key] for key in ("mATE", "mASE", "mAOE", "mAVE", "mAAE")]
    assert errors == pytest.approx(list(theirs.tp_errors.values()), abs=1e-5)

    config = config_factory("tracking_nips_2019")
    config.class_names = ["bicycle", "truck"]  # the devkit takes a minute over all of them
    theirs, _ = TrackingEval(
        config, f"{out}/t.json", "mini_val", out, "v1.0-mini", str(root), verbose=False
    ).evaluate()
    ours, keys = scorer.tracking_scores("tracks")["classes"], ("AMOTA", "AMOTP", "IDS")
    for name in config.class_names:
        expected = {key: theirs.label_metrics[key.lower()][name] for key in keys}
        assert {key: ours[name][key] for key in keys} == pytest.approx(expected, abs=1e-5)


def test_a_change_of_id_counts_once():
    truths = [[box(1, 10, 0)]] * 10
    scores = scorer_of(truths, [[box(5, 10, 0)]] * 5 + [[box(6, 10, 0)]] * 5).scores()
    assert (scores["IDS"], scores["mAP"]) == (1, pytest.approx(1))
    assert scores["tracking"]["network"]["all_switches"] == 1


@pytest.mark.parametrize("every", [1, 5])
def test_jitter_is_the_change_in_error_between_frames_scored_or_not(every):
    truths = [[box(1, 10 + index, 0, vx=10)] for index in range(11)]
    results = [[box(1, 10.5 + index, 0.1 * (-1) ** index, vx=10)] for index in range(11)]
    scorer = scorer_of(truths, results, scored=lambda index: index % every == 0)
    scores = scorer.tracking_scores("tracks")
    assert scores["jitter"] == pytest.approx(0.2)
    assert scores["position_error"] == pytest.approx(np.hypot(0.5, 0.1))


def test_boxes_beyond_the_models_range_or_their_classs_do_not_count():
    truth = [box(1, 10, 0), box(2, 20, 0), box(3, 45, 0), box(4, 32, 0, name="traffic_cone")]
    scores = scorer_of([truth], [[box(1, 10, 0), box(9, 0, 44)]], range_m=40).scores()
    assert scores["ranges_m"] == {"car": 40, "truck": 40, "pedestrian": 40, "traffic_cone": 30}
    assert {name: one["boxes"] for name, one in scores["classes"].items()} == {"car": 2}
    bands = {band: round(one["mAP"], 9) for band, one in scores["bands"].items()}
    assert bands == {"0-15 m": 1, "15-30 m": 0}


def test_a_box_counts_in_the_band_of_its_true_size_and_velocity_has_an_rmse():
    frame, scorer = frame_at(0), Scorer(CLASSES)
    truth = detections_of([box(1, 10, 0), box(2, 20, 0), box(3, 30, 0)], frame)
    found = detections_of([box(1, 10, 0, vx=1), box(2, 20, 0, vy=7)], frame)
    truth.sizes[:, 0], found.sizes[:, 0] = (5.9, 4, 2.5), (6.1, 4)
    scorer.add(frame, found, found, as_truth(truth))
    scores = scorer.scores()
    sizes = {band: round(one["mAP"], 9) for band, one in scores["sizes"].items()}
    assert sizes == {"1.25-3 m": 0, "3-6 m": 1}
    tracks = scores["tracking"]["tracks"]
    assert (tracks["velocity_error"], tracks["velocity_rmse"]) == pytest.approx((4, 5))


def test_classes_that_nuscenes_lacks_are_scored_and_tracked():
    frames = [[box(1, 10, 0)]] * 3
    scores = scorer_of(frames, frames, classes=("forklift", *CLASSES[1:])).scores()
    assert (scores["classes"]["forklift"]["AP"], scores["AMOTA"]) == pytest.approx((1, 1))


def test_a_model_that_finds_nothing_scores_zero():
    scores = scorer_of([[box(1, 10, 0)]] * 3, [[]] * 3).scores()
    assert (scores["mAP"], scores["NDS"], scores["AMOTA"], scores["IDS"]) == (0, 0, 0, 0)


def test_eval_prints_tables_and_writes_json(nuscenes, tiny_checkpoint, tmp_path):
    from typer.testing import CliRunner

    from sparse4d_ros.cli.main import app

    path = tmp_path / "scores.json"
    arguments = [nuscenes / "boston", "--checkpoint", tiny_checkpoint, "--smooth", "--json", path]
    result = CliRunner().invoke(app, ["eval", *map(str, arguments)], catch_exceptions=False)
    scores = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert f"mAP {scores['mAP']:.3f}, NDS {scores['NDS']:.3f}" in " ".join(result.stdout.split())
    assert (scores["frames"], scores["AMOTA"], scores["IDS"]) == (2, 0, 0)
    assert {"car", "pedestrian"} <= set(scores["classes"])
