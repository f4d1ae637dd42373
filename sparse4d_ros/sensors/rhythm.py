"""The cameras' timing, learned from their recent stamps: rates, and who fires when in a turn."""

from collections import defaultdict, deque
from collections.abc import Iterable
from itertools import pairwise
from statistics import median_high, median_low

WINDOW = 25  # stamps kept per camera
USUAL_GAP_NS = 100_000_000  # assumed until a camera has sent two images
LONGEST_TURN_NS = 150_000_000


class Cadence:
    """One camera's recent stamps."""

    def __init__(self) -> None:
        self.stamps: deque[int] = deque(maxlen=WINDOW)
        self.gap_ns = self.short_gap_ns = USUAL_GAP_NS

    def add(self, stamp_ns: int) -> None:
        self.stamps.append(stamp_ns)
        if gaps := sorted(later - earlier for earlier, later in pairwise(self.stamps)):
            self.gap_ns = median_high(gaps)
            self.short_gap_ns = gaps[len(gaps) // 8]  # nuScenes' gaps are 100, 100 and 50 ms

    def keeps_pace_with(self, other: "Cadence", within: float) -> bool:
        """Assumed while there are too few stamps to tell a slower camera from a lost image."""
        known = min(len(self.stamps), len(other.stamps)) > 4
        return not known or abs(self.gap_ns - other.gap_ns) <= within * other.gap_ns


def turn_phases(cameras: dict[str, Cadence], gap_ns: int) -> dict[str, list[int]]:
    """For cameras of one rate: how long after the start of recent turns each one fired.

    A turn is known to start where all cameras have been silent for unusually long. nuScenes'
    7 ms between two turns is not such a silence, but the 57 ms between the others is.
    """
    since_ns = max(cadence.stamps[-1] for cadence in cameras.values()) - WINDOW * gap_ns * 2 // 3
    events = sorted(
        (stamp, name) for name, cam in cameras.items() for stamp in cam.stamps if stamp > since_ns
    )
    silences = [later - earlier for (earlier, _), (later, _) in pairwise(events)]
    turns = (events[-1][0] - events[0][0]) // gap_ns
    if not turns:
        return {}
    threshold_ns = _unusual(silences, turns)
    phases = defaultdict(list)
    start_ns, waiting = 0, set[str]()
    for silence, (stamp, name) in zip(silences, events[1:], strict=True):
        if silence > threshold_ns:
            start_ns, waiting = stamp, set(cameras)
        if name in waiting and stamp - start_ns < 0.9 * gap_ns:
            waiting.remove(name)
            phases[name].append(stamp - start_ns)
    return phases


def _unusual(silences: Iterable[int], turns: int) -> float:
    ordered = sorted(silences)
    between_turns, within_turn = median_low(ordered[-turns:]), ordered[len(ordered) // 3]
    return max(0.75 * between_turns, 1.5 * within_turn)
