"""One frame as a pure function of tensors: what a CUDA graph captures and ONNX exports."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from sparse4d_ros.network.aggregation import Cameras, Neighbour
from sparse4d_ros.network.anchors import EgoMotion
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
