"""One frame as a pure function of tensors: what a CUDA graph captures and ONNX exports."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from sparse4d_ros.geometry.poses import yaw_rotations
from sparse4d_ros.geometry.results import Detections
from sparse4d_ros.network.aggregation import Cameras, Neighbour
from sparse4d_ros.network.anchors import COS, LOG_SIZE, POSITION, SIN, VELOCITY, EgoMotion
from sparse4d_ros.network.memory import Memory, pick
from sparse4d_ros.network.model import Sparse4D
from sparse4d_ros.network.v2 import best_pairs


class Step(nn.Module):
    def __init__(self, network: Sparse4D) -> None:
        super().__init__()
        self.network = network

    def forward(
        self, images: Tensor, projections: Tensor, working: Tensor, *rest: Tensor
    ) -> tuple[Tensor, ...]:
        return self.decode(self.network.encode(images, projections, working), *rest)

    def decode(
        self,
        cameras: Cameras,
        current_from_previous: Tensor,
        gap_s: Tensor,
        first_id: Tensor,
        *memory: Tensor,
        neighbours: Sequence[Neighbour] = (),
    ) -> tuple[Tensor, ...]:
        """Returns boxes (B, outputs, 15), their IDs, and the parts of the next Memory.

        A box is an anchor, then score, class probability, heading confidence and class index.
        """
        predictions, ids, kept = self.network.decode(
            cameras,
            Memory(*memory) if memory else None,
            EgoMotion(current_from_previous, gap_s),
            first_id,
            neighbours=neighbours,
        )
        _, anchors, logits, quality = predictions[-1]
        spec = self.network.spec.decoder
        if spec.version < 3:
            anchors, logits, quality, ids = best_pairs(anchors, logits, quality, ids, spec.outputs)
        probabilities, labels = logits.sigmoid().max(-1)
        centerness, yawness = quality.sigmoid().unbind(-1)
        columns = [probabilities * centerness, probabilities, yawness, labels.float()]
        boxes = torch.cat([anchors, torch.stack(columns, dim=-1)], dim=-1)
        best = probabilities.topk(spec.outputs).indices
        return pick(boxes, best), pick(ids, best), *kept


def to_detections(boxes: Tensor, ids: Tensor, classes: tuple[str, ...]) -> Detections:
    """Step's boxes for one frame, best score first, still in the model frame."""
    rows = boxes[0].cpu().numpy().astype(np.float64)
    order = np.argsort(-rows[:, -4], kind="stable")
    rows = rows[order]
    scores, probabilities, heading_confidences, labels = rows[:, -4:].T
    return Detections(
        centers=rows[:, POSITION],
        sizes=np.exp(rows[:, LOG_SIZE]),
        rotations=yaw_rotations(np.arctan2(rows[:, SIN], rows[:, COS])),
        velocities=rows[:, VELOCITY] * (1, 1, 0),  # the released weights never learned vz
        labels=labels.astype(np.int64),
        ids=ids[0].cpu().numpy()[order],
        classes=classes,
        scores=scores,
        probabilities=probabilities,
        heading_confidences=heading_confidences,
    )
