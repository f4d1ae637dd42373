"""The names that tensors have in the authors' checkpoints and SparseDrive's, and ours for them."""

import re
from dataclasses import replace

import torch
from torch import Tensor

from sparse4d_ros.network.encoder import RGB_STD
from sparse4d_ros.network.spec import ModelSpec

_UNUSED = ("head.instance_bank.anchor_handler.", "head.map_head.", "head.motion_plan_head.")
_SPARSEDRIVE = "head.det_head."  # the same v3 head, beside one for maps and one for planning

# Applied in turn, to the start of a name or of one of its parts.
_RENAMES = [
    (r"img_backbone\.conv1", "encoder.backbone.stem.0.conv"),
    (r"img_backbone\.bn1", "encoder.backbone.stem.0.norm"),
    *((rf"img_backbone\.layer{i + 1}", f"encoder.backbone.stages.{i}") for i in range(4)),
    *(
        (f"{theirs}{number}", f"{unit}.{ours}")
        for number, unit in enumerate(("reduce", "spatial", "expand"), start=1)
        for theirs, ours in (("conv", "conv"), ("bn", "norm"))
    ),
    (r"downsample\.0", "shortcut.conv"),
    (r"downsample\.1", "shortcut.norm"),
    (r"img_neck\.lateral_convs", "encoder.laterals"),
    (r"img_neck\.fpn_convs", "encoder.outputs"),
    (r"depth_branch\.depth_layers", "depth.convs"),
    (r"head\.instance_bank\.anchor", "decoder.anchors"),
    (r"head\.instance_bank\.instance_feature", "decoder.features"),
    (r"head\.anchor_encoder", "decoder.embedding"),
    (r"head\.fc_before", "decoder.widen"),
    (r"head\.fc_after", "decoder.narrow"),
    ("pos_fc", "position"),
    ("size_fc", "size"),
    ("yaw_fc", "yaw"),
    ("vel_fc", "velocity"),
    (r"attn\.out_proj", "output"),
    (r"kps_generator\.fix_scale", "fixed_offsets"),
    (r"kps_generator\.learnable_fc", "learned_offsets"),
    ("camera_encoder", "camera_embedding"),
    ("weights_fc", "weights"),
    ("output_proj", "output"),
    ("pre_norm", "norm"),
    (r"feed_forward\.layers\.0\.0", "feed_forward.hidden"),
    (r"feed_forward\.layers\.1", "feed_forward.output"),
    ("identity_fc", "shortcut"),
    (r"refinement\.layers\.11\.scale", "refinement.scale"),
    (r"refinement\.layers", "refinement.mlp"),
    (r"refinement\.cls_layers", "classifier"),
    (r"refinement\.quality_layers", "quality"),
    # v1 and v2. v1's first release had no instance bank.
    ("output_fc", "output"),
    (r"temp_module\.fusion_layer", "fusion"),
    (r"head\.depth_module\.depth_fc", "decoder.depth_reweighting.mlp"),
    (r"(mlp\.\d)\.layers\.0\.0", r"\1.hidden"),
    (r"(mlp\.\d)\.layers\.1", r"\1.output"),
    (r"head\.anchor", "decoder.anchors"),
    (r"head\.instance_feature\.weight", "decoder.features"),
]
_DEFORMABLE_RENAMES = [
    (r"conv\.conv_offset", "offsets.conv"),
    (r"(stages\.[23]\.\d+\.spatial)\.(conv|norm)", r"\1.mix.\2"),
]


def as_trained(spec: ModelSpec, tensors: dict[str, Tensor]) -> ModelSpec:
    """SparseDrive's code does not exchange a remembered anchor's sine and cosine."""
    if any(name.startswith(_SPARSEDRIVE) for name in tensors):
        return replace(spec, decoder=replace(spec.decoder, exchange_sin_cos=False))
    return spec


def rename(tensors: dict[str, Tensor], spec: ModelSpec) -> dict[str, Tensor]:
    """The same tensors under our names. A name that is not known stays as it is."""
    # Their decoder is one flat list of steps.
    steps = [
        f"decoder.layers.{index}.{step}"
        for index in range(spec.decoder.layers)
        for step in _steps(index, spec.decoder.version)
    ]
    renames = [(rf"head\.layers\.{index}", step) for index, step in enumerate(steps)] + _RENAMES
    if spec.backbone.kind == "resnet_dcn":
        renames += _DEFORMABLE_RENAMES
    patterns = [(re.compile(rf"\b{theirs}\b"), ours) for theirs, ours in renames]

    renamed: dict[str, Tensor] = {}
    for name, tensor in tensors.items():
        name = name.replace(_SPARSEDRIVE, "head.")
        if name.startswith(_UNUSED):
            continue
        for pattern, ours in patterns:
            name = pattern.sub(ours, name)
        owner, packed, leaf = name.partition(".attn.in_proj_")
        if packed and tensor.dim():
            parts = zip(("query", "key", "value"), torch.tensor_split(tensor, 3), strict=True)
            renamed |= {f"{owner}.{role}.{leaf}": part for role, part in parts}
        else:
            renamed[name] = (
                _from_dcn(name, tensor) if spec.backbone.kind == "resnet_dcn" else tensor
            )
    return renamed


def _steps(layer: int, version: int) -> list[str]:
    attending = ["self_attention", "attention_norm"]
    digesting = ["feed_forward", "norm", "refinement"]
    if version == 1:
        return [*attending, "aggregation", "aggregation_norm", *digesting]
    return [*(["temporal_attention", *attending] if layer else []), "aggregation", *digesting]


def _from_dcn(name: str, tensor: Tensor) -> Tensor:
    if name.endswith("stem.0.conv.weight") and tensor.shape == (64, 3, 7, 7):
        # It read BGR that was centred but not scaled.
        return tensor.flip(1) * torch.tensor(RGB_STD).view(3, 1, 1)
    if name.endswith("mix.conv.weight") and tensor.dim() == 4:
        return tensor.permute(0, 2, 3, 1).flatten(1)[..., None, None]
    return tensor
