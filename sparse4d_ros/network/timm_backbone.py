"""Any of timm's image models as a backbone."""

import os
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sparse4d_ros.errors import InputError, missing_extra, unknown_name
from sparse4d_ros.network.spec import ModelSpec

STRIDES = (4, 8, 16, 32)


def import_timm(spec: ModelSpec) -> ModuleType:
    if not find_spec("timm"):
        raise missing_extra(f"model {spec.name} needs timm", "train")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # timm fetches weights from that hub
    return import_module("timm")


def create_features(spec: ModelSpec, pretrained: bool) -> Any:
    """timm's model, giving a list of feature maps."""
    timm = import_timm(spec)
    if spec.backbone.name not in timm.list_models():
        raise unknown_name("timm backbone", spec.backbone.name, timm.list_models())
    name = spec.backbone.pretrained or spec.backbone.name
    try:
        settings = timm.models.resolve_pretrained_cfg(name)
        size = spec.input.height, spec.input.width
        sizing = {"img_size": size} if settings.fixed_input_size else {}
        model = timm.create_model(name, pretrained, features_only=True, **sizing)
    except (RuntimeError, AssertionError, TypeError) as error:
        raise InputError(f"timm cannot make a backbone of {name}: {error}") from None
    model.normalisation = [[255 * x for x in rgb] for rgb in (settings.mean, settings.std)]
    return model


class TimmBackbone(nn.Module):
    """Its last four maps, brought to the usual strides. A plain transformer's all share one."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.model = create_features(spec, pretrained=False)
        info = self.model.feature_info
        channels, reductions = info.channels(), info.reduction()
        self.taken = [max(len(channels) - back, 0) for back in (4, 3, 2, 1)]
        self.channels = [channels[index] for index in self.taken]
        self.reductions = [reductions[index] for index in self.taken]
        self.strides = list(STRIDES)
        self.normalisation = self.model.normalisation
        self.channels_last = getattr(self.model, "output_fmt", None) == "NHWC"
        self.autocast_to: torch.dtype | None = None  # set by inference

    def forward(self, images: Tensor) -> list[Tensor]:
        if self.autocast_to is None:
            maps = self.model(images)
        else:
            with torch.autocast(images.device.type, self.autocast_to):
                maps = self.model(images)
        levels = []
        for index, reduction, stride in zip(self.taken, self.reductions, STRIDES, strict=True):
            level = maps[index].permute(0, 3, 1, 2) if self.channels_last else maps[index]
            if reduction != stride:
                level = F.interpolate(level, scale_factor=reduction / stride, mode="bilinear")
            # Patches that do not divide the image leave out its last rows and columns.
            rows, columns = (images.shape[axis] // stride - level.shape[axis] for axis in (2, 3))
            levels.append(F.pad(level, (0, columns, 0, rows)) if rows or columns else level)
        return levels
