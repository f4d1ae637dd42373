"""The 218 tracks of nuScenes' mini_val, detected with the released model's faults."""

import pytest
from noisy_detector import track_real_objects


@pytest.mark.parametrize("steps", [1, 6], ids=["2 Hz", "12 Hz"])
def test_the_manager_halves_switches_and_jitter_and_knows_its_error(nuscenes, steps):
    scorer, inside = track_real_objects(nuscenes, steps)
    network, managed = scorer.tracking_scores("network"), scorer.tracking_scores("tracks")
    assert network["position_error"] == pytest.approx(0.55, abs=0.04)
    assert network["velocity_error"] == pytest.approx(0.22, abs=0.02)
    assert managed["IDS"] <= network["IDS"] / 2
    assert managed["all_switches"] <= network["all_switches"] / 2
    assert managed["jitter"] <= network["jitter"] / 2
    assert managed["AMOTA"] >= network["AMOTA"]
    assert inside == pytest.approx([0.94, 0.94], abs=0.04)


def test_boxes_without_ids_are_tracked_nearly_as_well(nuscenes):
    scores = track_real_objects(nuscenes, 1, has_ids=False)[0].tracking_scores("tracks")
    assert scores["AMOTA"] > 0.85
    assert scores["IDS"] < 50
