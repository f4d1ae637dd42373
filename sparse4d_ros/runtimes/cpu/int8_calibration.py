"""Calibrating int8 on the user's own frames, and saying how well it then agrees with float32."""

import logging
from collections.abc import Iterable
from copy import deepcopy
from itertools import islice

import numpy as np
import torch

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.frames import Frame, spaced
from sparse4d_ros.geometry.results import Detections
from sparse4d_ros.network.anchors import NO_MOTION, SHORTEST_GAP_S
from sparse4d_ros.network.model import Sparse4D
from sparse4d_ros.runtimes.choice import Engine, build_engine
from sparse4d_ros.runtimes.step import to_detections
from sparse4d_ros.views.inputs import InputMaker

FRAMES = 4
BEST_BOXES = 20
NEAR_M = 0.5

log = logging.getLogger(__name__)


@torch.inference_mode()
def calibrated_engine(network: Sparse4D, maker: InputMaker, frames: Iterable[Frame]) -> Engine:
    frames = spaced(frames, SHORTEST_GAP_S)  # these show more than neighbours would
    samples = [maker.make(frame)[0] for frame in islice(frames, FRAMES)]
    samples = [sample for sample in samples if sample.working.any()]
    if not samples:
        raise InputError("precision int8 needs a recording from these cameras to calibrate on")
    # The last frame is held out to judge by, unless it is the only one.
    images = torch.cat([sample.images[sample.working > 0] for sample in samples[:-1] or samples])
    cpu = torch.device("cpu")
    engines = (
        build_engine(deepcopy(network), cpu, "fp32"),
        build_engine(network, cpu, "int8", images),
    )
    steps = (engine.step(*samples[-1], *NO_MOTION, torch.tensor(0)) for engine in engines)
    exact, rough = (to_detections(boxes, ids, network.spec.classes) for boxes, ids, *_ in steps)
    log.info("int8 was calibrated on %d images. %s", len(images), _agreement(exact, rough))
    return engines[1]


def _agreement(exact: Detections, rough: Detections) -> str:
    exact = exact[:BEST_BOXES]
    distances = np.linalg.norm(exact.centers[:, None] - rough.centers, axis=-1)
    nearest, score_changes = distances.min(1), exact.scores - rough.scores[distances.argmin(1)]
    return (
        f"Of float32's {len(exact)} best boxes, it finds {(nearest < NEAR_M).sum()} within "
        f"{NEAR_M} m; the median box moves by {100 * np.median(nearest):.1f} cm and its score "
        f"by {np.median(np.abs(score_changes)):.3f}."
    )
