"""Which stamps belong to the stream: one camera's jump is its own fault, all cameras' is a seek."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from sparse4d_ros.sensors.grouping import Shot
from sparse4d_ros.sensors.messages import NS_PER_S

T = TypeVar("T")

SAME_CLOCK_NS = 2 * NS_PER_S
SHORTEST_JUMP_NS = NS_PER_S // 4
ECHO_S = 0.2  # a stamp repeated this soon is one message delivered twice
PATIENCE_S = 0.5
MAX_STRAYS = 12  # held per camera, in case the others follow


@dataclass(frozen=True)
class Jump(Generic[T]):
    shots: list[Shot[T]]
    went_back: bool


class Timeline(Generic[T]):
    def __init__(self, cameras: Iterable[str]) -> None:
        self.newest_ns: int | None = None
        self.gap_ns: int | None = None  # between frames, once known
        self._recent: dict[str, deque[Shot[None]]] = {name: deque(maxlen=2) for name in cameras}
        self._strays: dict[str, deque[Shot[T]]] = {
            name: deque(maxlen=MAX_STRAYS) for name in self._recent
        }
        self._accepted_s = -math.inf

    @property
    def has_strays(self) -> bool:
        return any(self._strays.values())

    def accept(self, shot: Shot[T]) -> bool:
        """Whether the shot carries on from those before. If not, it is held as a stray."""
        recent = self._recent[shot.camera]
        repeats = bool(recent) and recent[-1].stamp_ns == shot.stamp_ns
        if repeats and shot.arrival_s - recent[-1].arrival_s < ECHO_S:
            return False
        if repeats or not self._follows(shot):
            self._strays[shot.camera].append(shot)
            return False
        self._strays[shot.camera].clear()
        self._record(shot)
        return True

    def offset_s(self, camera: str) -> float | None:
        """How far from the others' the camera's last stamp was, if it strayed."""
        strays = self._strays[camera]
        if not strays or self.newest_ns is None:
            return None
        return (strays[-1].stamp_ns - self.newest_ns) / NS_PER_S

    def jump(self, now_s: float, pose_ns: int | None) -> Jump[T] | None:
        """Move to the strays' time if that is where the stream now is, and release them."""
        times = [strays[-1].stamp_ns for strays in self._strays.values() if strays]
        parties = sorted((self._strays_near(time) for time in times), key=_cameras, reverse=True)
        shots = next((party for party in parties if self._wins(party, now_s, pose_ns)), None)
        if shots is None:
            return None
        went_back = self.newest_ns is not None and shots[0].stamp_ns <= self.newest_ns
        self.newest_ns = None
        for shot in shots:
            self._strays[shot.camera].clear()
        for recent in self._recent.values():
            recent.clear()
        for shot in shots:
            self._record(shot)
        return Jump(shots, went_back)

    def _follows(self, shot: Shot[T]) -> bool:
        if self.newest_ns is None:
            return False
        ahead_ns = max(SHORTEST_JUMP_NS, 2.5 * self.gap_ns) if self.gap_ns else SAME_CLOCK_NS
        recent = self._recent[shot.camera]
        # Only the stamp before last is a bound, since the last may itself have been too high.
        is_new = not recent or shot.stamp_ns > recent[0].stamp_ns
        return is_new and -SAME_CLOCK_NS <= shot.stamp_ns - self.newest_ns <= ahead_ns

    def _record(self, shot: Shot[T]) -> None:
        self._recent[shot.camera].append(Shot(shot.camera, shot.stamp_ns, shot.arrival_s, None))
        self.newest_ns = max(self.newest_ns or shot.stamp_ns, shot.stamp_ns)
        self._accepted_s = max(self._accepted_s, shot.arrival_s)

    def _strays_near(self, time_ns: int) -> list[Shot[T]]:
        shots = (shot for strays in self._strays.values() for shot in strays)
        near = [shot for shot in shots if _agree(shot.stamp_ns, time_ns)]
        return sorted(near, key=lambda shot: shot.stamp_ns)

    def _wins(self, party: list[Shot[T]], now_s: float, pose_ns: int | None) -> bool:
        """The ego pose's clock decides. Where it cannot, most cameras do, or the last ones left."""
        theirs, ours = _agree(party[-1].stamp_ns, pose_ns), _agree(self.newest_ns, pose_ns)
        if theirs and not ours:
            return True
        if self.newest_ns is None:
            waited = now_s - min(shot.arrival_s for shot in party) >= PATIENCE_S
            return waited or (pose_ns is None and 2 * _cameras(party) > len(self._recent))
        voters = {
            n for n, s in self._recent.items() if s and _agree(s[-1].stamp_ns, self.newest_ns)
        }
        votes = [shot for shot in party if shot.camera in voters]
        if len(votes) > 1 and 2 * _cameras(votes) > len(voters) and (theirs or not ours):
            return True
        since = [shot for shot in party if shot.arrival_s > self._accepted_s]
        patience_s = max(PATIENCE_S, 3 * (self.gap_ns or 0) / NS_PER_S)
        return len(since) > 2 * _cameras(since) and now_s - self._accepted_s >= patience_s


def _cameras(shots: list[Shot[T]]) -> int:
    return len({shot.camera for shot in shots})


def _agree(one_ns: int | None, other_ns: int | None) -> bool:
    return one_ns is not None and other_ns is not None and abs(one_ns - other_ns) <= SAME_CLOCK_NS
