"""The shipped weights on scenes that they never saw. Any change to the pipeline shows here."""

import pytest
from needs import needs_bfloat16

from sparse4d_ros import Perception
from sparse4d_ros.evaluation.scorer import Scorer
from sparse4d_ros.simulation.scenes import generate_scene


@pytest.fixture(scope="module")
def scenes():
    """Nothing was trained or tuned on this seed. Keep it so."""
    return [list(generate_scene(2718, index, keyframes=range(20))) for index in range(3)]


def score(scenes, precision):
    calibration = [labelled.frame for labelled in scenes[0]]
    perception = Perception("demo", device="cpu", precision=precision, calibration=calibration)
    scorer = Scorer(perception.spec.classes, perception.spec.range_m)
    for scene in scenes:
        for labelled in scene:
            tracks = perception.step(labelled.frame).tracks
            scorer.add(labelled.frame, perception.network_detections, tracks, labelled.annotations)
    return scorer


def test_the_demo_model_keeps_its_score(scenes):
    scorer = score(scenes, "fp32")
    found = scorer.detection_scores() | scorer.tracking_scores("tracks")
    pinned = {"mAP": 0.932, "mAVE": 0.146, "mAOE": 0.019, "AMOTA": 0.959}
    assert {name: found[name] for name in pinned} == pytest.approx(pinned, abs=0.02)


@pytest.mark.parametrize("precision", [pytest.param("bf16", marks=needs_bfloat16), "int8"])
def test_lower_precision_costs_little(scenes, precision):
    assert score(scenes, precision).detection_scores()["mAP"] > 0.922
