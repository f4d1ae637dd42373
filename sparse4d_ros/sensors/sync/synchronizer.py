"""From single images to a queue of groups, one for each frame, also when a bag loops or seeks."""

import math
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass
from typing import Generic, TypeVar

from sparse4d_ros.sensors.sync.grouping import Exposure, Grouper
from sparse4d_ros.sensors.sync.timeline import Timeline

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Group(Generic[T]):
    exposures: dict[str, Exposure[T]]
    since_s: float  # when it was complete
    lap: int  # how often time had gone back before it

    @property
    def stamp_ns(self) -> int:
        return max(exposure.stamp_ns for exposure in self.exposures.values())


class Synchronizer(Generic[T]):
    """`pose_ns` is the newest ego pose's stamp, which tells a seek from a camera's wrong clock."""

    def __init__(self, cameras: Collection[str], settle_s: float) -> None:
        self.waiting: deque[Group[T]] = deque()
        self.timeline = Timeline[T](cameras)
        self._cameras, self._settle_s = cameras, settle_s
        self._grouper = Grouper[T](cameras, settle_s)
        self._lap, self._now_s = 0, -math.inf

    def add(self, exposure: Exposure[T], pose_ns: int | None) -> None:
        if self.timeline.accept(exposure):
            self._grouper.add(exposure)
        else:
            self._follow_jump(exposure.arrival_s, pose_ns)

    def update(self, now_s: float, pose_ns: int | None) -> None:
        self._now_s = now_s
        self._follow_jump(now_s, pose_ns)
        self.collect(now_s)

    def collect(self, until_s: float = math.inf) -> None:
        """Queue the groups that will have stopped waiting for images by then."""
        for exposures in self._grouper.take(until_s):
            self.waiting.append(Group(exposures, self._now_s, self._lap))
        self.timeline.gap_ns = self._grouper.gap_ns

    def _follow_jump(self, now_s: float, pose_ns: int | None) -> None:
        jump = self.timeline.has_strays and self.timeline.jump(now_s, pose_ns)
        if not jump:
            return
        if jump.went_back:
            self.collect()
            self._grouper = Grouper(self._cameras, self._settle_s)
            self._lap += 1
        for exposure in jump.exposures:
            self._grouper.add(exposure)
