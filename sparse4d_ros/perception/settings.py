"""All that users may choose about perception: in Python, on the command line and on the node."""

from dataclasses import dataclass, field, fields
from pathlib import Path

from sparse4d_ros.fields import check_limits, setting
from sparse4d_ros.runtimes import RUNTIMES
from sparse4d_ros.tracking.settings import TrackSettings


@dataclass(frozen=True)
class PerceptionSettings:
    """A file may be given as a Path, and None stands for the default."""

    model: str = setting(
        "", "A model's name or file. Empty: the checkpoint's own, else sparse4dv3_r50."
    )
    checkpoint: str = setting("", "Weights. Empty: the model's released ones, downloaded once.")
    device: str = setting("auto", "auto, cpu, cuda or cuda:N.")
    precision: str = setting("auto", "auto, fp32, bf16, fp16 or int8.")
    score_threshold: float = setting(0.1, "The lowest score of a detection.", (0, 1), live=True)
    tracking: TrackSettings = field(default_factory=TrackSettings)
    instances: int = setting(0, "Fewer instances, for speed. 0: the model's own.", (0, 10_000))
    layers: int = setting(0, "Fewer decoder layers, for speed. 0: the model's own.", (0, 100))
    runtime: str = setting("auto", f"What runs the network: auto, {', '.join(RUNTIMES)}.")
    min_cameras: int = setting(1, "With fewer working cameras, there is no result.", (1, 16))

    def __post_init__(self) -> None:
        for item in fields(self):
            value = getattr(self, item.name)
            if value is None:
                object.__setattr__(self, item.name, getattr(PerceptionSettings(), item.name))
            elif isinstance(value, Path):
                object.__setattr__(self, item.name, str(value))
        check_limits(self)
