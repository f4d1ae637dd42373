"""The CUDA path: fused convolutions, Triton kernels, and each step replayed as one graph."""

import logging
import shutil
from collections.abc import Callable, Sequence
from importlib.util import find_spec

import torch
from torch import Tensor

from sparse4d_ros.network.backbones import ConvUnit
from sparse4d_ros.network.layers import Attention
from sparse4d_ros.network.model import Sparse4D
from sparse4d_ros.runtimes.folding import FoldedAttention, FoldedUnit, replace_parts

log = logging.getLogger(__name__)


class CudnnUnit(FoldedUnit):
    def convolve(self, x: Tensor, shortcut: Tensor | None) -> Tensor:
        rest = self.bias, self.stride, self.padding, [1, 1], 1
        if not self.relu:
            return super().convolve(x, shortcut)
        if shortcut is None:
            return torch.cudnn_convolution_relu(x, self.weight, *rest)
        return torch.cudnn_convolution_add_relu(x, self.weight, shortcut, 1.0, *rest)


def tune_for_cuda(network: Sparse4D, dtype: torch.dtype) -> None:
    replace_parts(network.encoder, ConvUnit, lambda unit: CudnnUnit(unit, dtype))
    decoder = network.decoder
    replace_parts(decoder, Attention, FoldedAttention)
    if dtype == torch.float16:
        # Features go to half precision. Whatever holds or reads metres or pixels does not.
        geometry = ("anchors", "embedding", "camera_embedding", "scale")
        for name, parameter in decoder.named_parameters():
            if not any(part in geometry for part in name.split(".")):
                parameter.data = parameter.data.half()
    if not has_triton():
        log.warning("Triton or its C compiler is missing: the slower plain kernels are used")
        return
    from sparse4d_ros.runtimes.cuda.triton_kernels import FusedEmbedding, sample

    decoder.sampler = sample
    if dtype == torch.float16 and network.spec.decoder.width // 2 <= FusedEmbedding.WIDEST:
        decoder.embedding = FusedEmbedding(decoder.embedding)  # type: ignore[assignment]


def has_triton() -> bool:
    return bool(find_spec("triton") and (shutil.which("gcc") or shutil.which("clang")))


class Replayed:
    """A function of tensors, captured as a CUDA graph once for each set of shapes."""

    def __init__(self, function: Callable[..., Sequence[Tensor]], device: torch.device) -> None:
        self._function = function
        self._device = device
        self._pool = torch.cuda.graph_pool_handle()
        self._graphs: dict[object, tuple[torch.cuda.CUDAGraph, list[Tensor], Sequence[Tensor]]] = {}

    def __call__(self, *arguments: Tensor) -> tuple[Tensor, ...]:
        shapes = tuple((argument.shape, argument.dtype) for argument in arguments)
        with torch.cuda.device(self._device):
            if shapes not in self._graphs:
                inputs = [argument.to(self._device, copy=True) for argument in arguments]
                self._graphs[shapes] = self._capture(inputs)
            graph, inputs, outputs = self._graphs[shapes]
            for fixed, argument in zip(inputs, arguments, strict=True):
                fixed.copy_(argument, non_blocking=True)
            graph.replay()
            return tuple(output.clone() for output in outputs)

    def _capture(
        self, inputs: list[Tensor]
    ) -> tuple[torch.cuda.CUDAGraph, list[Tensor], Sequence[Tensor]]:
        graph = torch.cuda.CUDAGraph()
        # TF32 would make float32 convolutions no more exact than half-precision ones.
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            self._function(*inputs)  # compiles the kernels, which a capture must not do
            with torch.cuda.graph(graph, self._pool, capture_error_mode="thread_local"):
                outputs = self._function(*inputs)
        return graph, inputs, outputs
