"""Unsure of a distance, a camera detector puts a second, weaker box on the same viewing ray."""

import numpy as np

from sparse4d_ros.geometry.results import Detections
from sparse4d_ros.tracking.box_errors import SURE
from sparse4d_ros.tracking.neighbours import close_pairs
from sparse4d_ros.tracking.sources import Mask, Observation

REACH_M = 3.0
SIGMAS = 3.0  # of the stronger box's position error
WEAKER = 0.8  # a neighbour's box is about as probable


def find_echoes(boxes: Detections, seen: Observation) -> Mask:
    places, probabilities = boxes.centers[:, :2], boxes.probabilities
    pairs = close_pairs(places, REACH_M)
    strong, weak = np.concatenate([pairs, pairs[:, ::-1]]).T
    suspect = probabilities[weak] < np.minimum(WEAKER * probabilities[strong], SURE)
    suspect &= boxes.labels[weak] == boxes.labels[strong]
    strong, weak = strong[suspect], weak[suspect]
    axes = seen.error_axes(places[strong], boxes.velocities[strong], probabilities[strong])
    axes = axes[:, :2, :2]
    sigmas = ((places[weak] - places[strong])[:, None] @ axes)[:, 0] / (axes**2).sum(axis=1)
    echoes = np.zeros(len(boxes), bool)
    echoes[weak[np.hypot(*sigmas.T) < SIGMAS]] = True
    return echoes
