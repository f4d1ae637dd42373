"""Learns from recent stamps how fast each camera runs, and in which order the cameras fire.

A *turn* is one round in which every camera fires once. A camera's *phase* is how long after the
start of a turn it fires. A *gap* lies between two images of one camera, and a *silence* between
two images of any cameras.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from itertools import islice, pairwise
from statistics import median_high, median_low

WINDOW = 25  # stamps kept per camera
USUAL_GAP_NS = 100_000_000  # assumed until a camera has sent two images
LONGEST_TURN_NS = 150_000_000
SHORTEST_SILENCE_NS = 30_000_000  # between turns
FEW_STAMPS = 4


class Cadence:
    """One camera's recent stamps, with its usual gap and its usual short one."""

    def __init__(self) -> None:
        self.stamps: deque[int] = deque(maxlen=WINDOW)
        self.gap_ns = self.short_gap_ns = USUAL_GAP_NS

    def add(self, stamp_ns: int) -> None:
        self.stamps.append(stamp_ns)
        if gaps := sorted(later - earlier for earlier, later in pairwise(self.stamps)):
            self.gap_ns = median_high(gaps)
            self.short_gap_ns = gaps[len(gaps) // 8]  # nuScenes' gaps are 100, 100 and 50 ms

    def keeps_pace_with(self, other: "Cadence", within: float) -> bool:
        """Whether their rates differ by at most the share `within`.

        With too few stamps to tell a slower camera from a lost image, they count as equal.
        """
        faster, slower = sorted((self, other), key=lambda cadence: cadence.gap_ns)
        # Lost images lengthen the usual gap, but hardly the short one.
        ratio = slower.short_gap_ns / faster.gap_ns
        is_evident = len(slower.stamps) > (2 if ratio > 2.6 else FEW_STAMPS)
        return not (is_evident and len(faster.stamps) > FEW_STAMPS) or ratio <= 1 + within


def closest_turns_ns(cameras: list[Cadence], gap_ns: int, is_triggered: bool) -> int:
    """The least time from the start of one turn to the start of the next."""
    short_ns = median_low(cadence.short_gap_ns for cadence in cameras)
    if is_triggered and gap_ns > 2 * SHORTEST_SILENCE_NS:  # allow for a short gap not seen yet
        return min(short_ns, max(gap_ns // 2, gap_ns - LONGEST_TURN_NS))
    return short_ns if short_ns < 0.7 * gap_ns else gap_ns  # a little shorter is only jitter


def turn_phases(cameras: dict[str, Cadence], gap_ns: int) -> dict[str, list[int]]:
    """Each camera's phase in each recent turn, for cameras of one rate.

    Turns are found by the long silences between them. nuScenes has one of 57 ms after two turns
    in three. The third is only 7 ms long, so those two turns show as one burst of images.
    """
    since_ns = max(cadence.stamps[-1] for cadence in cameras.values()) - WINDOW * gap_ns * 2 // 3
    events = [event for event in _merged(cameras) if event[0] > since_ns]
    silences = [later - earlier for (earlier, _), (later, _) in pairwise(events)]
    turns = (events[-1][0] - events[0][0]) // gap_ns
    if not turns:
        return {}
    threshold_ns = max(_unusual(silences, turns), min(SHORTEST_SILENCE_NS, gap_ns / 2))
    starts = [index for index, silence in enumerate(silences, start=1) if silence > threshold_ns]
    phases = defaultdict(list)
    for first, end in pairwise(starts):
        burst, start_ns = events[first:end], events[first][0]
        counts = Counter(name for _, name in burst)
        # In a burst of two close turns, a camera that shows only once could belong to either.
        enough = min(max(counts.values()), 2)
        for name, stamp in {name: stamp for stamp, name in reversed(burst)}.items():
            if counts[name] >= enough and stamp - start_ns < 0.9 * gap_ns:
                phases[name].append(stamp - start_ns)
    return phases


def ring_phases(cameras: dict[str, Cadence], gap_ns: int) -> dict[str, int]:
    """The phases of cameras that fire at even intervals, with no pause to mark a turn's start.

    For other cameras, nothing. A turn starts after the longest silence, if one stands out. If not,
    it starts with the rig's first camera, provided that the rig lists them in firing order, and
    else with the first image that came.
    """
    first = min(cameras.values(), key=lambda cadence: cadence.stamps[0])
    gaps_ns = [cadence.short_gap_ns for cadence in cameras.values() if len(cadence.stamps) > 1]
    if min(gaps_ns, default=0) < 0.7 * gap_ns:
        return {}
    offsets = {}
    for name, cadence in cameras.items():
        pairs = islice(zip(reversed(cadence.stamps), reversed(first.stamps), strict=False), 5)
        offsets[name] = median_low((ours - theirs) % gap_ns for ours, theirs in pairs)
    order = sorted(cameras, key=offsets.__getitem__)
    times = [offsets[order[-1]] - gap_ns, *map(offsets.__getitem__, order)]
    before = dict(zip(order, (later - earlier for earlier, later in pairwise(times)), strict=True))
    silences = sorted(before.values())
    pause_ns = max(1.5 * silences[len(order) // 3], min(SHORTEST_SILENCE_NS, gap_ns / 2))
    if len(order) < 2 or silences[-1] > pause_ns:
        return {}
    listed = order.index(next(iter(cameras)))
    if silences[-1] > 1.35 * silences[-2]:
        start = max(before, key=before.__getitem__)
    else:
        start = order[listed if order[listed:] + order[:listed] == list(cameras) else 0]
    return {name: (offsets[name] - offsets[start]) % gap_ns for name in cameras}


def opening_phases(cameras: dict[str, Cadence]) -> dict[str, int]:
    """Phases guessed before any whole turn is known, by taking the first image as its start."""
    events = _merged(cameras)
    start_ns, longest_ns = events[0][0], 0
    phases = {events[0][1]: 0}
    for (earlier, _), (stamp, name) in pairwise(events):
        is_silence = stamp - earlier > max(3 * longest_ns, SHORTEST_SILENCE_NS)
        if name in phases or is_silence or stamp - start_ns > LONGEST_TURN_NS:
            break
        phases[name], longest_ns = stamp - start_ns, max(longest_ns, stamp - earlier)
    return phases


def _merged(cameras: dict[str, Cadence]) -> list[tuple[int, str]]:
    return sorted((stamp, name) for name, cadence in cameras.items() for stamp in cadence.stamps)


def _unusual(silences: Iterable[int], turns: int) -> float:
    """The length above which a silence lies between turns, and not within one."""
    ordered = sorted(silences)
    between_turns, within_turn = median_low(ordered[-turns:]), ordered[len(ordered) // 3]
    return max(0.75 * between_turns, 1.5 * within_turn)
