"""Training settings. The defaults are the authors' recipe for Sparse4D v3."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from sparse4d_ros.errors import InputError
from sparse4d_ros.files import CONFIG
from sparse4d_ros.settings import build, read_yaml


@dataclass(frozen=True)
class Schedule:
    steps: int = 58_600  # 100 passes over nuScenes at the batch below
    batch: int = 48  # over all processes
    clip_frames: int = 20  # how long the memory runs before it starts afresh
    skip_share: float = 0.1  # how often a keyframe is left out, for a gap of 1 s
    learning_rate: float = 6e-4
    backbone_rate_factor: float = 0.5
    muon_rate: float | None = None  # if set, matrices are trained by Muon at this rate
    weight_decay: float = 0.001
    warm_up_steps: int = 500
    decay: Literal["cosine", "linear"] = "cosine"  # linear: over the last 80% of the steps
    max_gradient_norm: float = 25.0

    def __post_init__(self) -> None:
        if min(self.steps, self.batch, self.clip_frames) < 1 or not 0 <= self.skip_share < 1:
            raise InputError("steps, batch and clip_frames must be positive, skip_share under 1")


@dataclass(frozen=True)
class Augmentation:
    zoom: tuple[float, float] = (0.91, 1.07)  # on nuScenes, a scale of 0.40 to 0.47
    flip: bool = True
    roll_deg: float = 5.4
    yaw_deg: float = 22.5  # of the model frame
    colour_jitter: bool = True
    grid_mask_share: float = 0.7


@dataclass(frozen=True)
class Losses:
    yaw_weight: float = 1.0
    velocity_weight: float = 1.0
    climb_weight: float = 0.0  # of vz, which moves remembered boxes even when it is not learned
    moving_factor: float = 1.0  # on the velocity loss of moving objects
    min_probability: float = 0.05  # a match below it has no box loss yet
    depth_weight: float = 0.2
    # Off the matching cost where a remembered instance meets its previous object. It teaches
    # tracking in a short run, but doubles false boxes unless the last steps go without it.
    loyalty: float = 0.0
    loyalty_until: float = 0.9  # as a share of the steps


@dataclass(frozen=True)
class Noise:
    groups: int = 5
    carried_groups: int = 3
    boxes: int = 32
    position_m: tuple[float, float, float] = (2.0, 2.0, 2.0)
    rest: float = 0.5
    blank_share: float = 0.0  # of copies that start from the default size, yaw and velocity

    def __post_init__(self) -> None:
        if not 0 <= self.carried_groups <= self.groups or min(self.groups, self.boxes) < 1:
            raise InputError("groups and boxes must be positive, carried_groups at most groups")


@dataclass(frozen=True)
class Recipe:
    schedule: Schedule = Schedule()
    augmentation: Augmentation = Augmentation()
    losses: Losses = Losses()
    denoising: Noise = Noise()
    dropout: float = 0.1
    keypoint_dropout: float = 0.15
    half_weights: bool = False  # store matrices as float16, for half the file size
    seed: int = 0


def load_recipe(file: Path | None, model_name: str) -> Recipe:
    """The given file, else the recipe shipped for this model, else the authors'."""
    shipped = {path.stem: path for path in (CONFIG / "recipes").glob("*.yaml")}
    path = file.expanduser() if file else shipped.get(model_name)
    return build(Recipe, read_yaml(path), str(path)) if path else Recipe()
