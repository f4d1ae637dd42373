"""What users may change about tracking. The defaults suit the released Sparse4D v3."""

from dataclasses import dataclass, field, fields
from typing import Any

from sparse4d_ros.errors import InputError


def _setting(default: float, low: float, high: float, description: str) -> Any:
    return field(default=default, metadata={"description": description, "limits": (low, high)})


@dataclass(frozen=True)
class TrackSettings:
    birth_probability: float = _setting(
        0.2, 0.01, 1.0, "The class probability that starts a track. 75% of it keeps one alive."
    )
    birth_probability_by_class: dict[str, float] = field(
        default_factory=dict, metadata={"description": "Birth probabilities for single classes."}
    )
    confirm_s: float = _setting(
        0.15, 0.0, 10.0, "A track is confirmed once seen for this much longer than missed."
    )
    coast_s: float = _setting(1.05, 0.0, 10.0, "How long an unseen track is still published.")
    cooldown_s: float = _setting(
        6.0, 0.0, 30.0, "How long after it was last seen an object can get its ID back."
    )
    position_error_m: float = _setting(
        0.55, 0.01, 10.0, "The model's mean position error: mATE in `sparse4d eval`."
    )
    velocity_error_m_s: float = _setting(
        0.22, 0.01, 10.0, "The model's mean velocity error: mAVE in `sparse4d eval`."
    )

    def __post_init__(self) -> None:
        limits = {one.name: one.metadata.get("limits") for one in fields(self)}
        checks: list[Any] = [
            (name, getattr(self, name), span) for name, span in limits.items() if span
        ]
        checks += [
            (f"the birth probability of {name}", value, limits["birth_probability"])
            for name, value in self.birth_probability_by_class.items()
        ]
        for name, value, (low, high) in checks:
            if not low <= value <= high:
                raise InputError(f"{name} must be {low} to {high}, not {value}")
        if self.coast_s > self.cooldown_s:
            raise InputError(f"coast_s must not exceed cooldown_s, which is {self.cooldown_s}")
