"""What a model file describes: sizes, classes, input, and where the weights are."""

import re
from dataclasses import dataclass
from typing import Literal

from sparse4d_ros.errors import InputError


@dataclass(frozen=True)
class TrainedCamera:
    translation: tuple[float, float, float]  # forward, left, up: from the road under the origin
    yaw_deg: float
    size: tuple[int, int]
    focal_px: float
    center_px: tuple[float, float]
    pitch_deg: float = 0.0

    def __post_init__(self) -> None:
        if min(*self.size, self.focal_px, self.translation[2]) <= 0:
            raise InputError("size, focal_px and the height above the road must be positive")


@dataclass(frozen=True)
class TrainedRig:
    """The cameras that the weights know. Those further off than the tolerances are resampled."""

    cameras: dict[str, TrainedCamera]
    tolerance_m: float = 0.1
    tolerance_deg: float = 1.0

    def __post_init__(self) -> None:
        if not 1 <= len(self.cameras) <= 16:
            raise InputError("a trained rig has 1 to 16 cameras")


@dataclass(frozen=True)
class InputSpec:
    height: int
    width: int
    focal_px: tuple[float, float]  # the span that training saw, in input pixels
    horizon_row: tuple[float, float]
    rig: TrainedRig | None = None  # without one, each camera gives one view of its own

    def __post_init__(self) -> None:
        if not all(0 < side <= 4096 and side % 32 == 0 for side in (self.height, self.width)):
            raise InputError("height and width must be multiples of 32, up to 4096")
        if (
            not 0 < self.focal_px[0] <= self.focal_px[1]
            or self.horizon_row[0] > self.horizon_row[1]
        ):
            raise InputError("focal_px and horizon_row are [low, high], and focal_px is positive")


@dataclass(frozen=True)
class BackboneSpec:
    kind: Literal["resnet", "resnet_dcn", "compact", "timm"]
    blocks: tuple[int, ...] = ()  # per stage
    channels: tuple[int, ...] = ()  # compact: the stem's, then each stage's
    pretrained: str | None = None  # the timm weights that training starts from
    name: str = ""  # timm: the architecture

    def __post_init__(self) -> None:
        if self.kind == "timm":
            if not self.name or self.blocks or self.channels:
                raise InputError("a timm backbone takes a name, and no blocks or channels")
            if self.pretrained and not re.fullmatch(
                rf"{re.escape(self.name)}\.\w+", self.pretrained
            ):
                raise InputError(
                    f"pretrained must name timm weights of {self.name}: {self.name}.TAG"
                )
            return
        if self.name:
            raise InputError("only a backbone of kind timm takes a name")
        if not 3 <= len(self.blocks) <= 4 or not all(0 < count <= 64 for count in self.blocks):
            raise InputError("blocks must list 3 or 4 stages, each of 1 to 64 blocks")
        wanted = len(self.blocks) + 1 if self.kind == "compact" else 0
        if len(self.channels) != wanted or not all(0 < count <= 4096 for count in self.channels):
            raise InputError(f"this backbone takes {wanted} channels, each between 1 and 4096")


@dataclass(frozen=True)
class DecoderSpec:
    width: int = 256
    layers: int = 6
    groups: int = 8  # attention heads, and channel groups in aggregation
    instances: int = 900
    remembered: int = 600
    outputs: int = 300
    learned_keypoints: int = 6
    position_scale_m: float = 1.0  # x and y are divided by this before they are embedded
    # The released v3 weights were trained with a remembered anchor's sin and cos exchanged.
    exchange_sin_cos: bool = False
    version: Literal[1, 2, 3] = 3
    past_frames: int = 0  # version 1 samples these, in place of remembering instances
    future_frames: int = 0  # version 3 may sample these too, and then runs only on recordings

    def __post_init__(self) -> None:
        if not (0 <= self.past_frames <= 16 and 0 <= self.future_frames <= 16):
            raise InputError("past_frames and future_frames must lie between 0 and 16")
        if bool(self.past_frames) != (self.version == 1):
            raise InputError("version 1 needs past_frames, and the other versions take none")
        if self.future_frames and self.version != 3:
            raise InputError("future_frames are for version 3")
        if not (0 < self.learned_keypoints <= 64 and self.position_scale_m > 0):
            raise InputError("learned_keypoints must be 1 to 64, and position_scale_m positive")
        if self.groups < 1 or self.width < 8 or self.width % 8 or self.width % self.groups:
            raise InputError("width must be a multiple of 8 and of groups")
        if not 0 < self.remembered < self.instances or not 0 < self.outputs <= self.instances:
            raise InputError("remembered and outputs must lie between 1 and instances")
        if not (2 <= self.layers <= 32 and self.width <= 2048 and self.instances <= 10_000):
            raise InputError("the limits are 2 to 32 layers, a width of 2048 and 10000 instances")


@dataclass(frozen=True)
class ModelSpec:
    name: str
    classes: tuple[str, ...]
    range_m: float  # how far from the vehicle it is scored; training reaches 5 m further
    input: InputSpec
    backbone: BackboneSpec
    decoder: DecoderSpec
    weights: str | None = None  # a URL, or a file beside the model file
    terms: str = ""  # shown whenever these weights are fetched or loaded by default
    # mATE and mAVE from `sparse4d eval`, for the covariances. By default, about the released v3's.
    position_error_m: float = 0.55
    velocity_error_m_s: float = 0.22

    def __post_init__(self) -> None:
        if not self.classes or len(set(self.classes)) < len(self.classes):
            raise InputError("classes must name each class once")
        if self.range_m <= 0:
            raise InputError("range_m must be positive")
        if not (0 < self.position_error_m <= 10 and 0 < self.velocity_error_m_s <= 10):
            raise InputError("position_error_m and velocity_error_m_s must be over 0, up to 10")
