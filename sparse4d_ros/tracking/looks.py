"""What the tracker remembers of each source, and an observation as it stands to the tracks."""

from dataclasses import dataclass, field, replace

import numpy as np

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.geometry.results import Detections
from sparse4d_ros.tracking.sources import Observation, Trust

MAX_SOURCES = 12
FIRST_PERIOD_S = 0.5  # until a source has shown its rate
SILENT_PERIODS = 2.5  # after these, a source no longer speaks for or against a track
RANKED_SCORES = 3000
RANK_POWER = 2.0


@dataclass(frozen=True, eq=False)
class Look(Observation):
    slot: int = 0  # the source's, in the columns that have one for each
    period_s: float = 0.0  # since its look before
    lag_s: float = 0.0  # how much older than the tracks' state


@dataclass
class _Channel:
    slot: int
    stamp_ns: int
    period_s: float = FIRST_PERIOD_S
    scores: Floats = field(default_factory=lambda: np.empty(0))  # the latest, if they are ranked


class Channels:
    """The sources that have been heard from."""

    def __init__(self) -> None:
        self._channels: dict[str, _Channel] = {}

    @property
    def names(self) -> tuple[str, ...]:
        """By slot."""
        return tuple(self._channels)

    def look(self, seen: Observation, now_ns: int) -> Look:
        name = seen.source.name
        if channel := self._channels.get(name):
            channel.period_s = abs(seen.stamp_ns - channel.stamp_ns) / 1e9
            channel.stamp_ns = max(seen.stamp_ns, channel.stamp_ns)
        elif len(self._channels) < MAX_SOURCES:
            channel = self._channels[name] = _Channel(len(self._channels), seen.stamp_ns)
        else:
            raise InputError(f"the tracker takes {MAX_SOURCES} sources, and {name} is one more")
        boxes = seen.boxes if Trust.SCORE in seen.source.trust else _ranked(seen.boxes, channel)
        timing = channel.slot, channel.period_s, (now_ns - seen.stamp_ns) / 1e9
        return Look(seen.source, seen.stamp_ns, boxes, seen.fixed_from_sensor, *timing)

    def silent_slots(self, now_ns: int) -> list[int]:
        return [
            channel.slot
            for channel in self._channels.values()
            if (now_ns - channel.stamp_ns) / 1e9 > SILENT_PERIODS * max(channel.period_s, 0.1)
        ]


def _ranked(boxes: Detections, channel: _Channel) -> Detections:
    """Probabilities from the scores' ranks among the source's latest. Most boxes are false."""
    channel.scores = np.concatenate([channel.scores[-RANKED_SCORES:], boxes.scores])
    below = np.searchsorted(np.sort(channel.scores), boxes.scores, side="right")
    probabilities = (below / max(len(channel.scores), 1)) ** RANK_POWER
    return replace(boxes, scores=probabilities, probabilities=probabilities)
