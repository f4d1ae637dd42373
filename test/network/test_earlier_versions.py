import json
from dataclasses import asdict, replace

import numpy as np
import pytest
import torch
from parity import earlier
from parity.case import counterparts, inputs, recorded, share_within

from sparse4d_ros.checkpoints import authors
from sparse4d_ros.checkpoints.loading import load_network
from sparse4d_ros.checkpoints.model_files import load_spec
from sparse4d_ros.network.backbones import DeformableUnit
from sparse4d_ros.runtimes.protocol import StepOutputs
from sparse4d_ros.runtimes.torch_runtime import TorchRuntime


@pytest.mark.parametrize("model", ["sparse4dv1_r101", "sparse4dv2_r50"])
@torch.no_grad()
def test_a_released_layout_matches_the_authors_over_five_frames(model, tmp_path):
    torch.save({"state_dict": earlier.released_tensors(model)}, tmp_path / "released.pth")
    spec, halved = load_spec(model), tmp_path / "halved.yaml"
    size = replace(spec.input, height=256 // earlier.SHRINK, width=704 // earlier.SHRINK)
    halved.write_text(json.dumps(asdict(replace(spec, input=size))))
    network, case = load_network(halved, tmp_path / "released.pth"), recorded(model)
    engine, last = TorchRuntime(network, torch.device("cpu"), "fp32"), []
    network.decoder.register_forward_hook(lambda _, __, layers: last.append(layers[-1]))
    order, memory = [4, 2, 0, 5, 1, 3], []  # v1's weights belong to cameras, whatever their order
    for frame, (_, projections, working, motion) in enumerate(inputs(recorded())):
        images = torch.tensor(earlier.images(frame, model)[None], dtype=torch.float32)
        projections[:, :, :2] /= earlier.SHRINK
        views = images[:, order], projections[:, order], working
        boxes, ids, *memory = engine.step(*views, *motion, torch.tensor(900 * frame), *memory)

        rows = counterparts(last[-1].anchors[0].numpy(), case["anchors"][frame])
        for name in ("anchors", "logits"):
            ours = getattr(last[-1], name)[0, rows].numpy()
            assert share_within(ours, case[name][frame]) >= 0.995
        found = StepOutputs.of(boxes, ids).detections(network.spec.classes)
        columns = [found.centers, found.sizes, found.yaws, found.velocities[:, :2]]
        ours = np.column_stack([*columns, found.scores, found.labels])
        theirs = np.column_stack(
            [case["boxes"][frame, :, :9], case["scores"][frame], case["labels"][frame]]
        )
        assert share_within(ours[counterparts(ours, theirs)], theirs, 2e-3) >= 0.99
        assert len(set(found.ids)) == 300


def test_v1_as_first_released_has_the_same_tensors_under_older_names():
    older = {"head.anchor": torch.zeros(1), "head.instance_feature.weight": torch.zeros(1)}
    renamed = authors.rename(older, load_spec("sparse4dv1_r101"))
    assert list(renamed) == ["decoder.anchors", "decoder.features"]


@torch.no_grad()
def test_deformable_convolution_equals_torchvisions_where_taps_leave_the_image():
    ops = pytest.importorskip("torchvision.ops")
    torch.manual_seed(0)
    unit, x = DeformableUnit(8).eval(), torch.randn(2, 8, 5, 7)
    unit.offsets.conv.weight *= 8
    offsets, masks = unit.offsets(x).split(18, dim=1)
    weight = unit.mix.conv.weight.view(8, 3, 3, 8).permute(0, 3, 1, 2)
    theirs = ops.deform_conv2d(x, offsets, weight, padding=1, mask=masks.sigmoid())
    assert offsets.abs().max() > 7
    torch.testing.assert_close(unit(x), unit.mix.norm(theirs).relu())
