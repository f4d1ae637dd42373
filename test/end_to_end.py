"""The end-to-end check: our boxes on two real frames against those of the authors' code."""

import json

import numpy as np
from scipy.spatial.distance import cdist


def read_boxes(path):
    """Per frame of a detection result file: centres in the map frame, and scores."""
    return [
        (
            np.array([box["translation"] for box in boxes]),
            np.array([box["detection_score"] for box in boxes]),
        )
        for boxes in json.loads(path.read_text())["results"].values()
    ]


def assert_matches_authors(nuscenes, frames):
    """`frames` holds (centres in the map frame, scores) for each frame of `boston`."""
    expected = read_boxes(nuscenes / "boston.detections.json")
    assert len(frames) == len(expected)
    for (centers, scores), (their_centers, their_scores) in zip(frames, expected, strict=True):
        distances = cdist(their_centers[:100], centers)
        alike = (distances < 0.05) & (np.abs(their_scores[:100, None] - scores) < 0.01)
        matched, median_m = alike.any(axis=1).sum(), np.median(distances.min(axis=1))
        assert matched >= 97, f"only {matched} of the first 100 boxes have a counterpart"
        assert median_m < 0.006, f"the median distance is {1000 * median_m:.1f} mm"
