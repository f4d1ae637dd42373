from itertools import permutations

import numpy as np
import pytest
from made_up_boxes import box, detections_of, frame_at

from sparse4d_ros.tracking import table
from sparse4d_ros.tracking.association import duplicates
from sparse4d_ros.tracking.looks import Look
from sparse4d_ros.tracking.network_source import network_observation
from sparse4d_ros.tracking.settings import TrackSettings


@pytest.mark.parametrize("order", list(permutations(range(3))), ids=str)
def test_a_neighbour_does_not_shield_a_duplicate(order):
    """In a row: a pedestrian, its duplicate, and a faint pedestrian whom that overlaps as well."""
    probabilities = 0.8, 0.3, 0.35
    rows = [box(n, 20, 0.3 * n, name="pedestrian", probability=probabilities[n]) for n in order]
    boxes = detections_of(rows, frame_at(0))
    look = Look(**vars(network_observation(boxes, frame_at(0), TrackSettings())))
    tracks = table.started(boxes, look)
    tracks["established"], tracks["class_votes"] = 1, boxes.probabilities[:, None]
    tracks["score"] = boxes.scores
    found = [duplicates(tracks, np.arange(3), 1 / 12, look) for _ in range(2)]
    assert [tracks["id"][pairs].tolist() for pairs in found] == [[], [[0, 1]]]
