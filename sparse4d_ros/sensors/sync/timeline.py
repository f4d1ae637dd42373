"""Tells a camera with a wrong clock from a recording that loops or seeks.

Both show as an image whose stamp is far from those before it. Such a *stray* is held back. If the
ego pose or most cameras follow it, time has really jumped, and the strays are released. If not,
only that camera is wrong: its strays are never used, and the other cameras carry on.
"""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from sparse4d_ros.messages.reading import NS_PER_S
from sparse4d_ros.sensors.sync.grouping import Exposure

T = TypeVar("T")

SAME_CLOCK_NS = 2 * NS_PER_S
SHORTEST_JUMP_NS = NS_PER_S // 4
ECHO_S = 0.2  # a stamp repeated this soon is one message delivered twice
PATIENCE_S = 0.5
MAX_STRAYS = 12  # held per camera, in case the others follow


@dataclass(frozen=True)
class Jump(Generic[T]):
    exposures: list[Exposure[T]]
    went_back: bool


class Timeline(Generic[T]):
    def __init__(self, cameras: Iterable[str]) -> None:
        self.newest_ns: int | None = None
        self.gap_ns: int | None = None  # between frames, once known
        self._recent: dict[str, deque[Exposure[None]]] = {name: deque(maxlen=2) for name in cameras}
        self._strays: dict[str, deque[Exposure[T]]] = {
            name: deque(maxlen=MAX_STRAYS) for name in self._recent
        }
        self._accepted_s = -math.inf

    @property
    def has_strays(self) -> bool:
        return any(self._strays.values())

    def accept(self, exposure: Exposure[T]) -> bool:
        """Whether the exposure carries on from those before. If not, it is held as a stray."""
        recent = self._recent[exposure.camera]
        repeats = bool(recent) and recent[-1].stamp_ns == exposure.stamp_ns
        if repeats and exposure.arrival_s - recent[-1].arrival_s < ECHO_S:
            return False
        if repeats or not self._follows(exposure):
            self._strays[exposure.camera].append(exposure)
            return False
        self._strays[exposure.camera].clear()
        self._record(exposure)
        return True

    def offset_s(self, camera: str) -> float | None:
        """How far from the others' the camera's last stamp was, if it strayed."""
        strays = self._strays[camera]
        if not strays or self.newest_ns is None:
            return None
        return (strays[-1].stamp_ns - self.newest_ns) / NS_PER_S

    def jump(self, now_s: float, pose_ns: int | None) -> Jump[T] | None:
        """If time has jumped to where some strays are, move there and release them."""
        times = [strays[-1].stamp_ns for strays in self._strays.values() if strays]
        parties = sorted((self._strays_near(time) for time in times), key=_cameras, reverse=True)
        exposures = next((party for party in parties if self._wins(party, now_s, pose_ns)), None)
        if exposures is None:
            return None
        went_back = self.newest_ns is not None and exposures[0].stamp_ns <= self.newest_ns
        self.newest_ns = None
        for exposure in exposures:
            self._strays[exposure.camera].clear()
        for recent in self._recent.values():
            recent.clear()
        for exposure in exposures:
            self._record(exposure)
        return Jump(exposures, went_back)

    def _follows(self, exposure: Exposure[T]) -> bool:
        if self.newest_ns is None:
            return False
        ahead_ns = max(SHORTEST_JUMP_NS, 2.5 * self.gap_ns) if self.gap_ns else SAME_CLOCK_NS
        recent = self._recent[exposure.camera]
        # Only the stamp before last is a bound, since the last may itself have been too high.
        is_new = not recent or exposure.stamp_ns > recent[0].stamp_ns
        return is_new and -SAME_CLOCK_NS <= exposure.stamp_ns - self.newest_ns <= ahead_ns

    def _record(self, exposure: Exposure[T]) -> None:
        self._recent[exposure.camera].append(
            Exposure(exposure.camera, exposure.stamp_ns, exposure.arrival_s, None)
        )
        self.newest_ns = max(self.newest_ns or exposure.stamp_ns, exposure.stamp_ns)
        self._accepted_s = max(self._accepted_s, exposure.arrival_s)

    def _strays_near(self, time_ns: int) -> list[Exposure[T]]:
        exposures = (exposure for strays in self._strays.values() for exposure in strays)
        near = [exposure for exposure in exposures if _agree(exposure.stamp_ns, time_ns)]
        return sorted(near, key=lambda exposure: exposure.stamp_ns)

    def _wins(self, party: list[Exposure[T]], now_s: float, pose_ns: int | None) -> bool:
        """Whether time has jumped to this party of strays, whose stamps agree.

        It has if the ego pose went there too, or most cameras did, or nothing else still comes.
        """
        theirs, ours = _agree(party[-1].stamp_ns, pose_ns), _agree(self.newest_ns, pose_ns)
        if theirs and not ours:
            return True
        if self.newest_ns is None:
            waited = now_s - min(exposure.arrival_s for exposure in party) >= PATIENCE_S
            return waited or (pose_ns is None and 2 * _cameras(party) > len(self._recent))
        voters = {
            n for n, s in self._recent.items() if s and _agree(s[-1].stamp_ns, self.newest_ns)
        }
        votes = [exposure for exposure in party if exposure.camera in voters]
        if len(votes) > 1 and 2 * _cameras(votes) > len(voters) and (theirs or not ours):
            return True
        since = [exposure for exposure in party if exposure.arrival_s > self._accepted_s]
        patience_s = max(PATIENCE_S, 3 * (self.gap_ns or 0) / NS_PER_S)
        return len(since) > 2 * _cameras(since) and now_s - self._accepted_s >= patience_s


def _cameras(exposures: list[Exposure[T]]) -> int:
    return len({exposure.camera for exposure in exposures})


def _agree(one_ns: int | None, other_ns: int | None) -> bool:
    return one_ns is not None and other_ns is not None and abs(one_ns - other_ns) <= SAME_CLOCK_NS
