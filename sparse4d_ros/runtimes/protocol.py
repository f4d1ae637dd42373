"""What every runtime takes and gives, and how one is chosen."""

from collections.abc import Iterable
from importlib import import_module
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from sparse4d_ros.errors import unknown_name
from sparse4d_ros.geometry.poses import yaw_rotations
from sparse4d_ros.geometry.results import Detections
from sparse4d_ros.network.anchors import (
    COS,
    LOG_SIZE,
    NO_MOTION,
    POSITION,
    SIN,
    VELOCITY,
    EgoMotion,
)
from sparse4d_ros.network.model import Sparse4D
from sparse4d_ros.runtimes import RUNTIMES
from sparse4d_ros.views.inputs import Views


class StepInputs(NamedTuple):
    views: Views
    motion: EgoMotion = NO_MOTION  # since the frame that left the memory
    memory: tuple[Tensor, ...] = ()  # an earlier frame's, as that frame's StepOutputs held it
    first_id: int = 0  # for instances that are not remembered

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        """In the order of `Step`, as graphs want them."""
        return *self.views, *self.motion, torch.tensor(self.first_id), *self.memory


class StepOutputs(NamedTuple):
    boxes: Tensor  # (1, outputs, 15): an anchor, score, probability, heading confidence, class
    ids: Tensor  # (1, outputs)
    memory: tuple[Tensor, ...]

    @staticmethod
    def of(boxes: Tensor, ids: Tensor, *memory: Tensor) -> "StepOutputs":
        return StepOutputs(boxes, ids, memory)

    def detections(self, classes: tuple[str, ...]) -> Detections:
        """Best score first, and still in the model frame."""
        rows = self.boxes[0].cpu().numpy().astype(np.float64)
        order = np.argsort(-rows[:, -4], kind="stable")
        rows = rows[order]
        scores, probabilities, heading_confidences, labels = rows[:, -4:].T
        return Detections(
            centers=rows[:, POSITION],
            sizes=np.exp(rows[:, LOG_SIZE]),
            rotations=yaw_rotations(np.arctan2(rows[:, SIN], rows[:, COS])),
            velocities=rows[:, VELOCITY] * (1, 1, 0),  # the released weights never learned vz
            labels=labels.astype(np.int64),
            ids=self.ids[0].cpu().numpy()[order],
            classes=classes,
            scores=scores,
            probabilities=probabilities,
            heading_confidences=heading_confidences,
        )


class Runtime(Protocol):
    """Runs the network on one frame. It keeps nothing from one frame to the next."""

    precision: str  # the one in use, never "auto"

    def run(self, inputs: StepInputs) -> StepOutputs: ...


def build_runtime(
    name: str, network: Sparse4D, device: torch.device, precision: str, samples: Iterable[Views]
) -> Runtime:
    """This uses up `network`. The `samples` are typical inputs, which int8 is calibrated on."""
    name = next(iter(RUNTIMES)) if name == "auto" else name
    if name not in RUNTIMES:
        raise unknown_name("runtime", name, ["auto", *RUNTIMES])
    runtime: Runtime = import_module(RUNTIMES[name]).build(network, device, precision, samples)
    return runtime
