"""The exported graph on ONNX Runtime, with the best execution provider that is installed."""

import hashlib
import logging
import os
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sparse4d_ros.errors import InputError, missing_extra
from sparse4d_ros.files import cache_folder
from sparse4d_ros.network.model import Sparse4D
from sparse4d_ros.runtimes.onnx.export import (
    INPUTS,
    OUTPUTS,
    blank_memory,
    check_exportable,
    export_onnx,
)
from sparse4d_ros.runtimes.protocol import StepInputs, StepOutputs
from sparse4d_ros.views.inputs import Views

log = logging.getLogger(__name__)


class OnnxRuntime:
    """The graph is exported when a number of views is first met, and is then kept in the cache."""

    precision = "fp32"

    def __init__(self, network: Sparse4D, device: torch.device) -> None:
        self._network, self._device = network, device
        self.folder = cache_folder() / "onnx" / _fingerprint(network)
        self._blank_memory = blank_memory(network.spec.decoder)
        self._sessions: dict[int, Any] = {}

    def run(self, inputs: StepInputs) -> StepOutputs:
        """Inputs and outputs are bound to torch's tensors, so the memory stays on the device."""
        count = inputs.views.images.shape[1]
        if count not in self._sessions:
            self._sessions[count] = self._open(count)
        session, has_memory = self._sessions[count], torch.tensor(bool(inputs.memory))
        images, *rest = inputs._replace(memory=inputs.memory or self._blank_memory).tensors
        given = [one.to(self._device).contiguous() for one in (has_memory, images.float(), *rest)]
        rows = 1, self._network.spec.decoder.outputs
        like = torch.empty(*rows, 15), torch.empty(rows, dtype=torch.int64), *self._blank_memory
        results = [torch.empty_like(one, device=self._device) for one in like]

        binding = session.io_binding()
        for name, tensor in zip(INPUTS, given, strict=True):
            binding.bind_input(name, *_location(tensor))
        for name, tensor in zip(OUTPUTS, results, strict=True):
            binding.bind_output(name, *_location(tensor))
        if self._device.type == "cuda":
            torch.cuda.synchronize(self._device)  # ONNX Runtime has a stream of its own
        session.run_with_iobinding(binding)
        return StepOutputs.of(*results)

    def _open(self, count: int) -> Any:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it is read at import
        import onnxruntime

        graph = self.folder / f"{count}-views.onnx"
        if not graph.exists():
            log.info("Exporting the model to %s, once", graph)
            export_onnx(self._network, count, graph)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        installed = onnxruntime.get_available_providers()
        wanted = [one for one in _providers(self._device, self.folder) if one[0] in installed]
        session = wanted and onnxruntime.InferenceSession(graph, options, providers=wanted)
        # Where a provider fails to load, ONNX Runtime goes on without it.
        if not session or session.get_providers()[0] not in dict(wanted):
            raise InputError(
                f"ONNX Runtime cannot use device {self._device}: install onnxruntime-gpu, "
                "or choose device cpu"
            )
        log.info("ONNX Runtime uses its %s", session.get_providers()[0])
        return session


def build(
    network: Sparse4D, device: torch.device, precision: str, samples: Iterable[Views]
) -> OnnxRuntime:
    if not find_spec("onnxruntime") or not find_spec("onnxscript"):
        raise missing_extra("runtime onnx needs ONNX Runtime", "onnx")
    if precision not in ("auto", OnnxRuntime.precision):
        raise InputError(f"runtime onnx runs in fp32, not {precision}: use precision auto")
    check_exportable(network.spec)
    return OnnxRuntime(network, device)


def _providers(device: torch.device, cache: Path) -> list[tuple[str, dict[str, Any]]]:
    """The best first."""
    if device.type == "cpu":
        openvino = {"device_type": "CPU", "precision": "FP32", "cache_dir": str(cache)}
        return [("OpenVINOExecutionProvider", openvino), ("CPUExecutionProvider", {})]
    card = {"device_id": device.index}
    engines = {"trt_engine_cache_enable": True, "trt_engine_cache_path": str(cache)}
    return [("TensorrtExecutionProvider", card | engines), ("CUDAExecutionProvider", card)]


def _location(tensor: Tensor) -> tuple[str, int, type, tuple[int, ...], int]:
    kind = np.dtype(str(tensor.dtype).removeprefix("torch.")).type
    return tensor.device.type, tensor.device.index or 0, kind, (*tensor.shape,), tensor.data_ptr()


def _fingerprint(network: Sparse4D) -> str:
    """Of all that decides the graph: the model, its weights, and the code that is traced."""
    digest, package = hashlib.sha256(repr(network.spec).encode()), Path(__file__).parents[2]
    for source in sorted([*package.glob("network/*.py"), *package.glob("runtimes/**/*.py")]):
        digest.update(source.read_bytes())
    for tensor in network.state_dict().values():
        digest.update(tensor.numpy().tobytes())
    return digest.hexdigest()[:16]
