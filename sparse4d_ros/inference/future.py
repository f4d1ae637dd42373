"""Offline mode: each frame waits for the later ones that its model was trained to look at."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice

from sparse4d_ros.geometry.frames import Frame, spaced
from sparse4d_ros.perception.continuity import break_between

SPACING_S = 0.39  # at any frame rate, later frames lie about as far apart as keyframes


def look_ahead(frames: Iterable[Frame], count: int) -> Iterator[tuple[Frame, list[Frame]]]:
    """Each frame with `count` later ones, or with fewer where its scene ends or breaks."""
    waiting: deque[Frame] = deque()
    for frame in frames:
        if waiting and break_between(waiting[-1], frame):
            yield from _release(waiting, count, needed=0)
        waiting.append(frame)
        yield from _release(waiting, count, needed=count)
    yield from _release(waiting, count, needed=0)


def _release(waiting: deque[Frame], count: int, needed: int) -> Iterator[tuple[Frame, list[Frame]]]:
    while waiting:
        _, *later = islice(spaced(waiting, SPACING_S), count + 1)
        if len(later) < needed:
            return
        yield waiting.popleft(), later
