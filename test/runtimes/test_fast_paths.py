import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from needs import needs_cuda
from parity.case import assert_parity, run_parity_case, share_within

from sparse4d_ros.checkpoints.loading import load_network
from sparse4d_ros.network import aggregation
from sparse4d_ros.network.anchors import NO_MOTION
from sparse4d_ros.network.backbones import ConvUnit
from sparse4d_ros.network.layers import AnchorEmbedding
from sparse4d_ros.network.spec import DecoderSpec
from sparse4d_ros.runtimes.cpu import numba_sampling, onednn
from sparse4d_ros.runtimes.cpu.tuning import OneImageAtATime
from sparse4d_ros.runtimes.cpu.winograd import WinogradUnit
from sparse4d_ros.runtimes.cuda import graphs as cuda
from sparse4d_ros.runtimes.eager import variant_step
from sparse4d_ros.runtimes.folding import FoldedUnit
from sparse4d_ros.runtimes.step import Step
from sparse4d_ros.runtimes.torch_runtime import TorchRuntime
from sparse4d_ros.simulation.scenes import generate_scene
from sparse4d_ros.training.cpu_sampling import sample_on_cpu
from sparse4d_ros.training.sampling import sample_seen
from sparse4d_ros.views.inputs import ViewMaker


def test_the_tuned_cpu_path_gives_the_authors_boxes_and_ids(seeded_checkpoint):
    network = load_network(None, seeded_checkpoint)
    assert_parity(TorchRuntime(network, torch.device("cpu"), "fp32").step)


@needs_cuda
def test_the_cuda_graph_gives_the_authors_boxes_and_ids(seeded_checkpoint):
    network = load_network(None, seeded_checkpoint)
    assert_parity(TorchRuntime(network, torch.device("cuda"), "fp32").step)


@torch.inference_mode()
def test_half_precision_as_cuda_uses_it_stays_close_to_float32(tiny_checkpoint, monkeypatch):
    """On the CPU, which has neither cuDNN nor compiled Triton."""
    monkeypatch.setattr(cuda, "CudnnUnit", FoldedUnit)
    monkeypatch.setattr(cuda, "has_triton", lambda: False)
    exact, plain, tuned = (load_network(None, tiny_checkpoint) for _ in range(3))
    cuda.tune_for_cuda(tuned, torch.float16)
    [labelled] = generate_scene(0, keyframes=[0])
    inputs = ViewMaker(exact.spec.input, torch.device("cpu")).of(labelled.frame)
    arguments, found = (*inputs, *NO_MOTION, torch.tensor(0)), []
    for step in (Step(exact), variant_step(plain, torch.float16), Step(tuned)):
        _, _, *memory = step(*arguments)
        found.append(step(*arguments, *memory)[0][0, :, :3])
    for centers in found[1:]:
        assert 0 < torch.cdist(found[0].double(), centers.double()).amin(1).median() < 0.01


@needs_cuda
@pytest.mark.parametrize("triton", [True, False])
def test_half_precision_stays_close_and_repeats_exactly(seeded_checkpoint, monkeypatch, triton):
    monkeypatch.setattr(cuda, "has_triton", lambda: triton)
    step = TorchRuntime(load_network(None, seeded_checkpoint), torch.device("cuda"), "fp16").step
    first, second = ([ours for ours, *_ in run_parity_case(step)] for _ in range(2))
    np.testing.assert_array_equal(first, second)
    ours, theirs, *_ = next(run_parity_case(step))
    assert share_within(ours[:, :3], theirs[:, :3], 0.02) >= 0.97


def sampling_case(dtype, device="cpu"):
    """Odd sizes, with points inside, outside and behind three cameras, and one that is NaN."""
    torch.manual_seed(0)
    levels = [torch.randn(3, 36, 16 >> i, 24 >> i).to(device, dtype) for i in range(2)]
    projections = torch.tensor([[[40.0, 0, 48, 0], [0, 40, 32, 0], [0, 0, 1, 0]]]).repeat(
        1, 3, 1, 1
    )
    projections[..., 3] = torch.randn(3, 3) * torch.tensor([40, 40, 1])
    points = 3 * torch.randn(1, 9, 13, 3) + torch.tensor([0, 0, 3])
    points[0, 0, 0] = torch.nan
    tensors = (
        projections,
        torch.ones(1, 3),
        points,
        torch.rand(1, 9, 2, 13, 3),
        torch.rand(1, 3, 2, 13, 3),
    )
    projections, working, *rest = (tensor.to(device) for tensor in tensors)
    return aggregation.Cameras(levels, projections, working, (96, 64)), *rest


def assert_samples_as_the_plain_path(sampler, dtype, device="cpu"):
    case = sampling_case(dtype, device)
    expected = aggregation.sample(*case)
    assert expected.abs().mean() > 0.1
    torch.testing.assert_close(sampler(*case), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_numba_sampler_equals_the_plain_one(dtype):
    assert_samples_as_the_plain_path(numba_sampling.sample, dtype)


@pytest.mark.parametrize("training_sampler", [sample_seen, sample_on_cpu])
def test_the_training_samplers_have_the_plain_ones_values_and_gradients(training_sampler):
    cameras, *rest = sampling_case(torch.float32)
    cameras = cameras._replace(projections=cameras.projections.repeat(2, 1, 1, 1))
    pairs = (torch.cat([one, one.flip(1)]) for one in (*rest, *cameras.levels))
    leaves = [pair.nan_to_num().requires_grad_() for pair in pairs]
    results = []
    for sampler in (training_sampler, aggregation.sample):
        total = sampler(cameras._replace(levels=leaves[3:]), *leaves[:3])
        results.append((total, *torch.autograd.grad(total.square().sum(), leaves)))
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)


@torch.no_grad()
def check_triton_kernels(device):
    from sparse4d_ros.runtimes.cuda import triton_kernels

    assert_samples_as_the_plain_path(triton_kernels.sample, torch.float16, device)
    embedding = AnchorEmbedding(DecoderSpec(width=96, position_scale_m=15)).to(device)
    for parameter in embedding.parameters():
        parameter += 0.1 * torch.randn_like(parameter)
    anchors = 5 * torch.randn(1, 21, 11, device=device)
    fused = triton_kernels.FusedEmbedding(embedding)(anchors)
    torch.testing.assert_close(fused.float(), embedding(anchors), atol=0.02, rtol=0)


def test_the_triton_kernels_equal_the_plain_path():
    pytest.importorskip("triton")
    if torch.cuda.is_available():
        check_triton_kernels("cuda")
    else:  # Triton chooses its interpreter when it is first imported
        environment = os.environ | {
            "TRITON_INTERPRET": "1",
            "PYTHONPATH": os.pathsep.join(sys.path),
        }
        subprocess.run([sys.executable, __file__], env=environment, check=True)


if __name__ == "__main__":
    check_triton_kernels("cpu")


@torch.inference_mode()
@pytest.mark.skipif(not onednn.is_available(), reason="needs oneDNN")
@pytest.mark.parametrize(("relu", "with_shortcut"), [(True, False), (True, True), (False, False)])
def test_winograd_gives_the_plain_convolution_at_any_size(relu, with_shortcut):
    torch.manual_seed(0)
    unit = ConvUnit(128, 136, 3, relu=relu).eval()
    fast = WinogradUnit(unit)
    for size in ((1, 1), (7, 10), (45, 90)):
        x, shortcut = torch.randn(2, 128, *size), torch.randn(2, 136, *size)
        arguments = (x, shortcut) if with_shortcut else (x,)
        torch.testing.assert_close(fast(*arguments), unit(*arguments), atol=1e-4, rtol=0)


@torch.inference_mode()
def test_blank_views_are_encoded_once():
    convolution, calls = torch.nn.Conv2d(3, 4, 1), []
    encoder = OneImageAtATime(lambda image: calls.append(1) or [convolution(image)])
    images = torch.rand(6, 3, 4, 4) * torch.tensor([0, 1, 0, 0, 0, 0]).view(-1, 1, 1, 1)
    for _ in range(2):
        torch.testing.assert_close(encoder(images)[0], convolution(images))
    assert len(calls) == 3
