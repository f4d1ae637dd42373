"""How closely and how steadily tracks follow their objects, which AMOTA hardly notices."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from sparse4d_ros.evaluation.samples import MATCH_M, Sample, distances_in_class


def steadiness_scores(samples: Sequence[Sample], output: str) -> dict[str, float]:
    """Means over all matched boxes. Jitter is the change in position error from frame to frame."""
    pairs = [_matched(sample.truth, sample.outputs[output]) for sample in samples]
    truth, found = (np.concatenate(side) for side in zip(*pairs, strict=True))
    columns = {"position_error": "translation", "velocity_error": "velocity", "jitter": "step"}
    scores = {}
    for score, column in columns.items():
        errors = np.linalg.norm((found[column] - truth[column])[:, :2], axis=1)
        known = errors[np.isfinite(errors)]
        scores[score] = float(known.mean()) if len(known) else np.nan
        if column == "velocity":
            scores["velocity_rmse"] = float(np.sqrt(np.mean(known**2))) if len(known) else np.nan
    return scores


def _matched(truth: np.ndarray, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distances = distances_in_class(truth, found)
    rows, columns = linear_sum_assignment(np.minimum(distances, MATCH_M))
    close = distances[rows, columns] < MATCH_M
    return truth[rows[close]], found[columns[close]]
