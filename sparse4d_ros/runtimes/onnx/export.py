"""One ONNX graph of standard operators, with the memory as inputs and outputs."""

import logging
import warnings
from pathlib import Path

import torch
from torch import Tensor

from sparse4d_ros.errors import InputError
from sparse4d_ros.files import written_whole
from sparse4d_ros.network.anchors import ANCHOR_SIZE, NO_MOTION
from sparse4d_ros.network.layers import Attention
from sparse4d_ros.network.memory import Memory
from sparse4d_ros.network.model import Sparse4D
from sparse4d_ros.network.spec import DecoderSpec, ModelSpec
from sparse4d_ros.runtimes.folding import FoldedAttention, replace_parts
from sparse4d_ros.runtimes.step import Step

OPSET = 18
INPUTS = [
    "has_memory",
    "images",
    "projections",
    "working",
    "current_from_previous",
    "gap_s",
    "first_id",
]
INPUTS += [f"memory_{part}" for part in Memory._fields]
OUTPUTS = ["boxes", "ids", *(f"next_{part}" for part in Memory._fields)]


class AnyFrame(Step):
    """A Step for first and later frames alike: an If chooses between their two decoders."""

    def forward(  # type: ignore[override]
        self,
        has_memory: Tensor,
        images: Tensor,
        projections: Tensor,
        working: Tensor,
        *rest: Tensor,
    ) -> tuple[Tensor, ...]:
        cameras = self.network.encode(images, projections, working)
        return torch.cond(
            has_memory,
            lambda: self.decode(cameras, *rest),
            lambda: self.decode(cameras, *rest[: -len(Memory._fields)]),
        )


def is_exported_model(path: Path) -> bool:
    data = path.read_bytes()
    return b"pytorch" in data[:16] and b"has_memory" in data and b"memory_anchors" in data


def check_exportable(spec: ModelSpec) -> None:
    if spec.decoder.past_frames or spec.decoder.future_frames:
        raise InputError(f"model {spec.name} samples other frames, and cannot be exported")


def blank_memory(spec: DecoderSpec) -> Memory:
    """What the graph is given, and ignores, on a first frame."""
    rows = 1, spec.remembered
    features, anchors = torch.zeros(*rows, spec.width), torch.zeros(*rows, ANCHOR_SIZE)
    return Memory(features, anchors, torch.zeros(rows), torch.zeros(rows, dtype=torch.int64))


def export_onnx(network: Sparse4D, cameras: int, path: Path) -> None:
    """Afterward, `network` is good for nothing but another export."""
    check_exportable(network.spec)
    size = network.spec.input
    replace_parts(network.decoder, Attention, FoldedAttention)
    example = (
        torch.tensor(True),
        torch.zeros(1, cameras, size.height, size.width, 3),
        torch.zeros(1, cameras, 3, 4),
        torch.ones(1, cameras),
        *NO_MOTION,
        torch.tensor(0),
        *blank_memory(network.spec.decoder),
    )
    for chatty in ("torch.onnx", "onnxscript"):  # about operators unused and constants unfolded
        logging.getLogger(chatty).setLevel(logging.ERROR)
    with warnings.catch_warnings(), written_whole(path, is_exported_model) as partial:
        warnings.simplefilter("ignore", FutureWarning)
        torch.onnx.export(
            AnyFrame(network.requires_grad_(False)).eval(),
            example,
            partial,
            dynamo=True,
            input_names=INPUTS,
            output_names=OUTPUTS,
            opset_version=OPSET,
            external_data=False,
            verbose=False,
        )
