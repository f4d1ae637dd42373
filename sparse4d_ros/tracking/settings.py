"""What users may change about tracking."""

from dataclasses import dataclass

from sparse4d_ros.errors import InputError
from sparse4d_ros.fields import check_limits, setting


@dataclass(frozen=True)
class TrackSettings:
    birth_probability: float = setting(
        0.2, "The class probability that starts a track. 75% of it keeps one alive.", (0.01, 1.0)
    )
    birth_probability_by_class: dict[str, float] = setting(
        {}, "Birth probabilities for single classes.", (0.01, 1.0)
    )
    confirm_s: float = setting(
        0.15, "A track is confirmed once seen for this much longer than missed.", (0.0, 10.0)
    )
    coast_s: float = setting(
        1.05, "How long an unseen track is still published; a faint one, half as long.", (0.0, 10.0)
    )
    cooldown_s: float = setting(
        6.0, "How long after it was last seen an object can get its ID back.", (0.0, 30.0)
    )
    position_error_m: float = setting(
        0.0, "The model's mean position error, mATE. 0: the model file's.", (0.0, 10.0)
    )
    velocity_error_m_s: float = setting(
        0.0, "The model's mean velocity error, mAVE. 0: the model file's.", (0.0, 10.0)
    )

    def __post_init__(self) -> None:
        check_limits(self)
        if self.coast_s > self.cooldown_s:
            raise InputError(f"coast_s must not exceed cooldown_s, which is {self.cooldown_s}")
