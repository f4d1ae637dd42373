"""Groups the cameras' images into frames, by their stamps.

One camera, the slowest, is the *pace* camera: each of its images starts a group, and every other
camera adds its image that is nearest in time.

Some rigs fire their cameras one after another. One round of all cameras is a *turn*, and a
camera's delay after the start of the turn is its *phase*. There, nearest is not good enough: a
nuScenes turn lasts 43 ms, and the next can begin 7 ms later. So stamps are compared with each
camera's phase subtracted, which gives all images of a turn the same time.

A group is handed out once no camera can still send a nearer image, or its wait is over.
"""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice, product
from statistics import median_high, median_low
from typing import Generic, TypeVar

from sparse4d_ros.messages.reading import NS_PER_S
from sparse4d_ros.sensors.sync.firing_order import (
    LONGEST_TURN_NS,
    WINDOW,
    Cadence,
    closest_turns_ns,
    opening_phases,
    ring_phases,
    turn_phases,
)

T = TypeVar("T")

MAX_QUEUED = 128  # images per camera
PLACED_WITHIN = 6  # images that a new camera may take to show its phase
MAX_LAG_NS = NS_PER_S  # how far the others may get ahead of a camera that is waited for
SILENT_AFTER = 3  # groups missed in a row
FIRST_IMAGE_WAIT_S = 0.5
WATCH_NS = 800_000_000  # the longest that the first group waits for the cameras' order to show
ONE_TRIGGER_NS = 3_000_000
SHORTEST_WAIT_S = 0.08
REJOIN_WAIT_S = 0.02
SAME_TURN = 0.7  # of the shortest gap between turns


@dataclass(frozen=True, eq=False)
class Exposure(Generic[T]):
    camera: str
    stamp_ns: int
    arrival_s: float
    content: T


class _Lane(Generic[T]):
    """One camera: its images that wait for a group, and what is known of its timing."""

    def __init__(self) -> None:
        self.queue: deque[Exposure[T]] = deque(maxlen=MAX_QUEUED)
        self.used: Exposure[T] | None = None  # in the last group
        self.cadence = Cadence()
        self.phase_ns: int | None = None
        self.arrival_s = -math.inf
        self.missed = 0

    @property
    def is_live(self) -> bool:
        return self.missed < SILENT_AFTER

    @property
    def is_new(self) -> bool:
        return self.phase_ns is None and 0 < len(self.cadence.stamps) <= PLACED_WITHIN

    def fires_with(self, pace: "_Lane[T]", within_ns: float) -> bool:
        """Whether it keeps its phase to the pace camera, as cameras on one trigger do."""
        shift_ns = (pace.phase_ns or 0) - (self.phase_ns or 0)
        pairs = product(islice(reversed(self.cadence.stamps), 3), reversed(pace.cadence.stamps))
        return self.is_new or any(
            abs(ours + shift_ns - theirs) < within_ns for ours, theirs in pairs
        )

    def time_of(self, exposure: Exposure[T]) -> int:
        """When the image's turn began."""
        return exposure.stamp_ns - (self.phase_ns or 0)


class Grouper(Generic[T]):
    """`add` each image as it arrives, and `take` the finished groups.

    `settle_s` is how long to study the timing before the first group, and to wait for each late
    image. With 0, both are as short as the cameras' timing allows.
    """

    def __init__(self, cameras: Iterable[str], settle_s: float = 0.0) -> None:
        self._lanes = {name: _Lane[T]() for name in cameras}
        self._settle_s = settle_s
        self._start_s = math.inf
        self._pace = next(iter(self._lanes.values()))
        self._gap_ns = self._turn_ns = 0  # the usual time between turns, and the shortest
        self._last_ns = -math.inf  # the last group's time
        self._learned = self._knows_order = self._is_ring = False

    @property
    def gap_ns(self) -> int | None:
        """The usual time between groups, once it is known."""
        return self._gap_ns if len(self._pace.cadence.stamps) > 1 else None

    def add(self, exposure: Exposure[T]) -> None:
        lane = self._lanes[exposure.camera]
        while lane.queue and lane.queue[-1].stamp_ns >= exposure.stamp_ns:
            lane.queue.pop()  # its stamp was too far ahead
        while lane.cadence.stamps and lane.cadence.stamps[-1] >= exposure.stamp_ns:
            lane.cadence.stamps.pop()
        lane.queue.append(exposure)
        lane.cadence.add(exposure.stamp_ns)
        lane.arrival_s, lane.missed = exposure.arrival_s, 0
        self._start_s = min(self._start_s, exposure.arrival_s)
        self._learned = False

    def take(self, now_s: float) -> list[dict[str, Exposure[T]]]:
        """The groups that nothing more is expected for. Infinity takes all that is left."""
        groups = []
        while any(lane.queue for lane in self._lanes.values()):
            if not self._learned:
                self._learn()
            time_ns = None if self._is_watching(now_s) else self._next_time()
            if time_ns is None:
                break
            group = self._nearest(time_ns)
            latest_s = max(exposure.arrival_s for exposure in group.values())
            if any(now_s < self._due_s(lane, time_ns, latest_s) for lane in self._lanes.values()):
                break
            self._consume(group, time_ns)
            groups.append(group)
        return groups

    @property
    def _has_begun(self) -> bool:
        return self._last_ns > -math.inf

    def _is_watching(self, now_s: float) -> bool:
        """Whether the first group must still wait for the firing order to show.

        A stream can be joined in mid-turn, and its first images do not tell where turns begin.
        """
        if self._has_begun:
            return False
        if now_s < self._start_s + self._settle_s:
            return True
        lanes = [lane for lane in self._lanes.values() if lane.queue]
        firsts = [lane.queue[0].stamp_ns for lane in lanes]
        fire_at_once = len(lanes) == len(self._lanes) and max(firsts) - min(firsts) < ONE_TRIGGER_NS
        if fire_at_once or self._knows_order:
            return False
        watched_ns = max(lane.queue[-1].stamp_ns for lane in lanes) - min(firsts)
        lull_s = now_s - max(lane.arrival_s for lane in lanes)
        return watched_ns < WATCH_NS and lull_s * NS_PER_S < LONGEST_TURN_NS

    def _learn(self) -> None:
        """Choose the pace camera, and update the time between turns and the phases."""
        heard = {n: lane for n, lane in self._lanes.items() if lane.is_live and lane.cadence.stamps}
        if not heard:
            return
        candidates = [lane for lane in heard.values() if not self._is_unplaced(lane)]
        slowest = max(candidates or heard.values(), key=lambda lane: lane.cadence.gap_ns)
        clearly_slower = not slowest.cadence.keeps_pace_with(self._pace.cadence, 0.05)
        if clearly_slower or self._pace not in heard.values():
            self._pace = slowest
        pace, cadences = self._pace.cadence, {name: lane.cadence for name, lane in heard.items()}
        similar = [cadence for cadence in cadences.values() if cadence.keeps_pace_with(pace, 0.2)]
        self._gap_ns = median_low(cadence.gap_ns for cadence in similar)
        same = {n: cadence for n, cadence in cadences.items() if cadence.keeps_pace_with(pace, 0.1)}
        self._learn_phases(same)
        is_steady = all(lane.fires_with(self._pace, self._gap_ns / 8) for lane in heard.values())
        self._turn_ns = closest_turns_ns(similar, self._gap_ns, is_steady and same == cadences)
        for name in heard.keys() - same.keys():
            heard[name].phase_ns = self._pace.phase_ns  # so its image nearest in time is taken
        self._learned = True

    def _learn_phases(self, cameras: dict[str, Cadence]) -> None:
        if len(cameras) == len(self._lanes):
            ring = ring_phases(cameras, self._gap_ns)
            self._is_ring = bool(ring)
            for name, phase_ns in ring.items() if not self._has_begun else ():
                self._lanes[name].phase_ns = phase_ns
        if self._is_ring:  # its order stays, as a lost image or a dead camera looks like a pause
            self._knows_order = False
            return
        phases = turn_phases(cameras, self._gap_ns)
        unheard = any(not lane.cadence.stamps for lane in self._lanes.values())
        self._knows_order = phases.keys() == cameras.keys() and not unheard
        is_opening = not self._has_begun and all(len(c.stamps) < WINDOW for c in cameras.values())
        guesses = opening_phases(cameras) if is_opening and not phases else {}
        for name in cameras:
            if name in phases:  # a turn that lost its first image makes the others seem early
                self._lanes[name].phase_ns = median_high(phases[name])
            elif is_opening:
                self._lanes[name].phase_ns = guesses.get(name)

    def _is_unplaced(self, lane: _Lane[T]) -> bool:
        """Whether its phase is still unknown, so that its image might be of either of two turns."""
        return lane.is_new and self._turn_ns < LONGEST_TURN_NS

    def _placed_lanes(self) -> dict[str, _Lane[T]]:
        """The first group waits for an unplaced camera, and later ones go without it."""
        lanes = self._lanes.items()
        placed = {name: lane for name, lane in lanes if not self._is_unplaced(lane)}
        has_live = any(lane.is_live for lane in placed.values())
        return placed if self._has_begun and has_live else self._lanes

    def _next_time(self) -> int | None:
        """The next group's time: the pace camera's, or another's if it lost an image."""
        pace, room_ns = self._pace, SAME_TURN * self._turn_ns
        if pace.used is None:
            while pace.queue and pace.time_of(pace.queue[0]) < self._last_ns + room_ns / 2:
                pace.queue.popleft()  # its group has left without it
        lanes = self._placed_lanes().values()
        times = (lane.time_of(exposure) for lane in lanes for exposure in lane.queue)
        first_ns = min((time for time in times if time >= self._last_ns + room_ns), default=None)
        if not pace.queue or pace not in lanes:
            return first_ns
        pace_ns = pace.time_of(pace.queue[0])
        return pace_ns if first_ns is None or pace_ns < first_ns + room_ns else first_ns

    def _nearest(self, time_ns: int) -> dict[str, Exposure[T]]:
        group = {}
        for name, lane in self._placed_lanes().items():
            distances = {exposure: abs(lane.time_of(exposure) - time_ns) for exposure in lane.queue}
            near = [
                exposure
                for exposure in lane.queue
                if distances[exposure] <= SAME_TURN * self._turn_ns
            ]
            if near:
                group[name] = min(near, key=distances.__getitem__)
            elif lane.used and abs(lane.time_of(lane.used) - time_ns) < self._turn_ns / 2:
                group[name] = lane.used  # a free-running camera is drifting past the pace camera
        return group

    def _due_s(self, lane: _Lane[T], time_ns: int, latest_s: float) -> float:
        """Until when the group waits for this camera to send a nearer image."""
        if self._is_unplaced(lane):
            return -math.inf if self._has_begun else latest_s + FIRST_IMAGE_WAIT_S
        cadence = lane.cadence
        reach_ns = min(cadence.short_gap_ns, self._turn_ns) / 2
        if lane.queue and lane.time_of(lane.queue[-1]) >= time_ns - reach_ns:
            return -math.inf
        queues = (other.queue for other in self._lanes.values())
        ahead_ns = max(queue[-1].stamp_ns for queue in queues if queue) - time_ns
        if ahead_ns > max(MAX_LAG_NS, 2 * cadence.gap_ns):
            return -math.inf
        if self._settle_s:
            return latest_s + self._settle_s
        if not lane.is_live:
            return latest_s + REJOIN_WAIT_S
        if not (self._has_begun and cadence.stamps):
            return latest_s + (REJOIN_WAIT_S if self._has_begun else FIRST_IMAGE_WAIT_S)
        # A camera whose images always take longer to arrive is allowed that long again.
        gap_ns = cadence.gap_ns if len(cadence.stamps) > 1 else self._gap_ns
        since_ns = min(time_ns + (lane.phase_ns or 0) - cadence.stamps[-1], 3 * gap_ns)
        expected_s = max(latest_s, lane.arrival_s + since_ns / NS_PER_S)
        return expected_s + max(0.8 * gap_ns / NS_PER_S, SHORTEST_WAIT_S)

    def _consume(self, group: dict[str, Exposure[T]], time_ns: int) -> None:
        """Take the group's images, and all older ones, out of the queues."""
        self._last_ns, self._learned = time_ns, False
        for name, lane in self._lanes.items():
            lane.used = group.get(name)
            if lane.used and lane.phase_ns is None:
                lane.phase_ns = lane.used.stamp_ns - time_ns
            done_ns = lane.time_of(lane.used) if lane.used else time_ns
            while lane.queue and lane.time_of(lane.queue[0]) <= done_ns:
                lane.queue.popleft()
            lane.missed = 0 if lane.used or lane.queue else lane.missed + 1


def group_exposures(stamps: dict[str, list[int]]) -> list[dict[str, int]]:
    """Groups a whole scene at once. Takes each camera's stamps, and gives each frame's."""
    grouper = Grouper[None](stamps, settle_s=1.5)
    groups = []
    events = {(stamp, name) for name in stamps for stamp in stamps[name]}
    for stamp, name in sorted(events):
        grouper.add(Exposure(name, stamp, stamp / NS_PER_S, None))
        groups += grouper.take(stamp / NS_PER_S)
    groups += grouper.take(math.inf)
    return [{name: exposure.stamp_ns for name, exposure in group.items()} for group in groups]
