"""What a lidar, a radar or another detector adds to a frame."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from sparse4d_ros.geometry.poses import Pose

Kind: TypeAlias = Literal["lidar", "radar", "objects"]
Records: TypeAlias = np.ndarray  # structured, with at least x, y and z
Footprint: TypeAlias = tuple[float, float, float, float]  # least and most x, least and most y

EARLIEST_NS, LATEST_NS = -300_000_000, 60_000_000  # of a scan's stamp, from its frame's


class Twist(NamedTuple):
    """How the vehicle moves, in its own axes."""

    forward_m_s: float = 0.0
    left_m_s: float = 0.0
    yaw_rad_s: float = 0.0


@dataclass(frozen=True, eq=False)
class Scan:
    """One message of one sensor. Its bytes are read only if its frame reaches the model."""

    name: str
    kind: Kind
    stamp_ns: int
    records: Records  # a point or a box each, in the sensor's frame and under its driver's names
    base_from_sensor: Pose
    fixed_from_base: Pose  # at this scan's own stamp
    twist: Twist = field(default_factory=Twist)
    body: Footprint | None = None  # of the own vehicle in the base frame, if the rig gives it

    @property
    def fixed_from_sensor(self) -> Pose:
        return self.fixed_from_base @ self.base_from_sensor


class SensorReport(NamedTuple):
    weight: float  # 0 to 1
    share: float  # of the tracks' latest updates
    problem: str = ""  # why it is not used, if it is not
