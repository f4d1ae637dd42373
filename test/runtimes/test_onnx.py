import numpy as np
import onnx
import onnxruntime
import torch
from parity.case import assert_parity

from sparse4d_ros.cli.export import export
from sparse4d_ros.runtimes.onnx.export import INPUTS

onnxruntime.disable_telemetry_events()


def test_onnx_runtime_passes_the_five_frame_parity_case(seeded_checkpoint, tmp_path):
    path = tmp_path / "sparse4d.onnx"
    export(path, checkpoint=seeded_checkpoint)
    model = onnx.load(path)
    assert [opset.domain for opset in model.opset_import] == [""]
    assert list(tmp_path.iterdir()) == [path]

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    blank = [np.zeros(port.shape, np.float32) for port in session.get_inputs()[-4:]]
    blank[-1] = blank[-1].astype(np.int64)

    def step(*tensors):
        arrays = [tensor.numpy() for tensor in tensors]
        has_memory = len(arrays) == len(INPUTS) - 1
        arrays = [np.array(has_memory), *arrays, *([] if has_memory else blank)]
        return map(torch.from_numpy, session.run(None, dict(zip(INPUTS, arrays, strict=True))))

    assert_parity(step)
