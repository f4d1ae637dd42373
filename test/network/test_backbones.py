import numpy as np
import pytest
import torch
from small_models import save_spec, small_spec

from sparse4d_ros import Perception
from sparse4d_ros.checkpoints.tensor_files import read_tensors
from sparse4d_ros.cli.train import train
from sparse4d_ros.errors import InputError
from sparse4d_ros.network.model import Sparse4D
from sparse4d_ros.network.spec import BackboneSpec
from sparse4d_ros.network.timm_backbone import TimmBackbone, import_timm
from sparse4d_ros.simulation.scenes import generate_scene
from sparse4d_ros.training.starting import load_imagenet_backbone


def timm_spec(name):
    return small_spec("sparse4dv3_eva02", name=name, pretrained=None)


@pytest.mark.parametrize(
    "spec",
    [
        small_spec("sparse4dv3_r101"),
        small_spec("sparse4dv3_vovnet"),
        timm_spec("eva02_tiny_patch14_224"),
    ],
    ids=lambda spec: spec.name,
)
@pytest.mark.usefixtures("quick_anchors")
def test_a_backbone_takes_a_training_step_and_an_inference_step(spec, tmp_path):
    output, model = tmp_path / "trained.safetensors", save_spec(spec, tmp_path / "model.yaml")
    settings = {"simulated": True, "from_scratch": True, "workers": 0, "device": "cpu"}
    (recipe := tmp_path / "recipe.yaml").write_text(
        "schedule: {steps: 1, batch: 1, clip_frames: 1}"
    )
    train(output, model=model, recipe=recipe, **settings)

    torch.manual_seed(0)
    started = Sparse4D(spec).encoder.backbone.named_parameters()
    name, first = next((name, weight) for name, weight in started if weight.dim() == 4)
    moved = (read_tensors(output)[0][f"encoder.backbone.{name}"] - first).abs().mean()
    assert moved.item() == pytest.approx(1e-4, rel=0.2)  # Adam's first step, at the starting rate

    [labelled] = generate_scene(0, keyframes=[0])
    found = Perception(checkpoint=output, score_threshold=0).step(labelled.frame).detections
    assert len(found) == 16
    assert np.isfinite(found.corners).all()


@pytest.mark.parametrize("name", ["test_vit", "test_convnext", "swin_tiny_patch4_window7_224"])
@torch.no_grad()
def test_any_kind_of_timm_model_gives_four_maps_at_the_usual_strides(name):
    backbone = TimmBackbone(timm_spec(name)).eval()
    shapes = [level.shape for level in backbone(torch.zeros(1, 3, 64, 128))]
    sizes = [(16, 32), (8, 16), (4, 8), (2, 4)]
    assert shapes == [(1, n, *size) for n, size in zip(backbone.channels, sizes, strict=True)]


@torch.no_grad()
def test_from_imagenet_weights_our_resnet_gives_timms_features():
    spec = small_spec("sparse4dv3_r50")
    try:
        theirs = import_timm(spec).create_model(spec.backbone.pretrained, True, features_only=True)
    except (OSError, RuntimeError) as error:
        pytest.skip(f"the model hub is out of reach: {error}")
    network, images = Sparse4D(spec).eval(), torch.randn(1, 3, 64, 128)
    load_imagenet_backbone(network)
    expected = theirs.eval()(images)[1:]
    torch.testing.assert_close(network.encoder.backbone(images), expected, atol=1e-4, rtol=1e-4)


def test_a_misspelt_timm_name_gets_the_nearest_one():
    with pytest.raises(InputError, match="did you mean 'ese_vovnet39b'"):
        Sparse4D(timm_spec("ese_vovnet39"))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"kind": "timm"}, "takes a name"),
        ({"kind": "timm", "name": "resnet18", "pretrained": "hf-hub:a/b"}, "resnet18.TAG"),
        ({"kind": "resnet"}, "3 or 4 stages"),
        ({"kind": "resnet", "blocks": (1, 1, 1), "name": "resnet18"}, "only a backbone of kind"),
        ({"kind": "compact", "blocks": (1, 1, 1), "channels": (8, 8)}, "takes 4 channels"),
    ],
)
def test_keys_that_do_not_suit_the_kind_of_backbone_are_named(keys, message):
    with pytest.raises(InputError, match=message):
        BackboneSpec(**keys)
