"""The 218 tracks of nuScenes' mini_val, detected with the released model's faults."""

import numpy as np
import pytest
from noisy_detector import NoisyDetector, true_frames
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.stats import chi2

from sparse4d_ros.evaluation.scorer import Scorer
from sparse4d_ros.recordings.categories import DETECTION_CLASSES
from sparse4d_ros.recordings.dataroot import Dataroot
from sparse4d_ros.tracking.manager import TrackManager


def inside_ellipses(tracks, truth):
    """For positions and for velocities, whether each error is inside the 95% ellipse."""
    distances = cdist(tracks.centers[:, :2], truth.centers[:, :2])
    distances[tracks.labels[:, None] != truth.labels] = 4
    rows, columns = linear_sum_assignment(np.minimum(distances, 4) ** 2)
    close = (distances[rows, columns] < 4) & np.isfinite(truth.velocities[columns, 0])
    tracks, truth = tracks[rows[close]], truth[columns[close]]
    errors = np.stack([tracks.centers - truth.centers, tracks.velocities - truth.velocities])
    covariances = np.stack([tracks.position_covariances, tracks.velocity_covariances])
    errors, inverses = errors[..., :2], np.linalg.inv(covariances[..., :2, :2])
    return np.einsum("kni,knij,knj->nk", errors, inverses, errors) < chi2.ppf(0.95, 2)


def track_real_objects(nuscenes, steps, has_ids=True):
    dataroot, detect = Dataroot(nuscenes / "minival-tables"), NoisyDetector(1, has_ids=has_ids)
    scorer, manager, inside = Scorer(DETECTION_CLASSES), TrackManager(DETECTION_CLASSES), []
    for scene in dataroot.scene_names():
        manager.reset()
        for frame, truth in true_frames(dataroot, scene, steps):
            found = detect(frame, truth)
            _, tracks = manager.update(found, frame)
            scorer.add(frame, found, tracks, truth if frame.token else None)
            if frame.token:
                inside.extend(inside_ellipses(tracks, truth[truth.visible]))
    return scorer, np.mean(inside, axis=0)


@pytest.mark.parametrize("steps", [1, 6], ids=["2 Hz", "12 Hz"])
def test_the_manager_halves_switches_and_jitter_and_knows_its_error(nuscenes, steps):
    scorer, inside = track_real_objects(nuscenes, steps)
    network, managed = scorer.tracking_scores("network"), scorer.tracking_scores("tracks")
    assert network["position_error"] == pytest.approx(0.55, abs=0.04)
    assert network["velocity_error"] == pytest.approx(0.22, abs=0.02)
    assert managed["IDS"] <= network["IDS"] / 2
    assert managed["jitter"] <= network["jitter"] / 2
    assert managed["AMOTA"] >= network["AMOTA"]
    assert inside == pytest.approx([0.94, 0.94], abs=0.04)


def test_boxes_without_ids_are_tracked_nearly_as_well(nuscenes):
    scores = track_real_objects(nuscenes, 1, has_ids=False)[0].tracking_scores("tracks")
    assert scores["AMOTA"] > 0.85
    assert scores["IDS"] < 50
