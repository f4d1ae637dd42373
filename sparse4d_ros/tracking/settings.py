"""What users may change about tracking. The defaults suit the released Sparse4D v3."""

from dataclasses import dataclass, field

from sparse4d_ros.errors import InputError


@dataclass(frozen=True)
class TrackSettings:
    birth_probability: float = 0.2  # a box of this class probability starts a track
    birth_probability_by_class: dict[str, float] = field(default_factory=dict)
    confirm_s: float = 0.15  # a track seen again this long after its birth is confirmed
    coast_s: float = 1.2  # an unseen track is published for this long
    cooldown_s: float = 3.0  # and can get its ID back for this long after it was last seen
    position_error_m: float = 0.55  # the model's mean errors: mATE and mAVE of `sparse4d eval`
    velocity_error_m_s: float = 0.22

    def __post_init__(self) -> None:
        births = [self.birth_probability, *self.birth_probability_by_class.values()]
        if not all(0 < probability <= 1 for probability in births):
            raise InputError("a birth probability must be above 0 and at most 1")
        if not (0 <= self.confirm_s <= 60 and 0 <= self.coast_s <= self.cooldown_s <= 60):
            raise InputError("confirm_s and cooldown_s must be 0 to 60, coast_s 0 to cooldown_s")
        if not (0.01 <= self.position_error_m <= 10 and 0.01 <= self.velocity_error_m_s <= 10):
            raise InputError("position_error_m and velocity_error_m_s must be 0.01 to 10")
