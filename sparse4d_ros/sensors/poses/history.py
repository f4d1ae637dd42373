"""The one pose lookup, which tf2 serves in the node and a PoseHistory serves for recordings."""

from bisect import bisect_left
from collections.abc import Mapping
from operator import attrgetter
from typing import Protocol

import numpy as np

from sparse4d_ros.geometry.poses import Pose, interpolate, invert
from sparse4d_ros.messages.reading import NS_PER_S, Transform

HISTORY_NS = 10 * NS_PER_S
_STAMP = attrgetter("stamp_ns")


class PoseLookup(Protocol):
    def add(self, transform: Transform, static: bool) -> None: ...

    def lookup(self, target: str, source: str, stamp_ns: int | None) -> Pose | None:
        """target_from_source, at the latest common time if no stamp is given. None if unknown."""

    def clear(self) -> None: ...


def lineage(parents: Mapping[str, str], frame: str) -> list[str]:
    """The frame, its parent, and so on up to the root."""
    frames = [frame]
    while frames[-1] in parents and parents[frames[-1]] not in frames:
        frames.append(parents[frames[-1]])
    return frames


class PoseHistory:
    """Keeps the last ten seconds, as tf2 does."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._parents: dict[str, str] = {}
        self._static: dict[str, Pose] = {}
        self._moving: dict[str, list[Transform]] = {}

    def add(self, transform: Transform, static: bool) -> None:
        self._parents[transform.child] = transform.parent
        if static:
            self._static[transform.child] = transform.pose
            return
        self._static.pop(transform.child, None)
        history = self._moving.setdefault(transform.child, [])
        history.insert(bisect_left(history, transform.stamp_ns, key=_STAMP), transform)
        del history[: bisect_left(history, history[-1].stamp_ns - HISTORY_NS, key=_STAMP)]

    def lookup(self, target: str, source: str, stamp_ns: int | None) -> Pose | None:
        up, down = lineage(self._parents, source), lineage(self._parents, target)
        if up[-1] != down[-1]:
            return None
        up, down = [f for f in up if f not in down], [f for f in down if f not in up]
        if stamp_ns is None:
            moving = (self._moving[frame] for frame in up + down if frame not in self._static)
            stamp_ns = min((history[-1].stamp_ns for history in moving), default=0)
        common_from_source = self._along(up, stamp_ns)
        common_from_target = self._along(down, stamp_ns)
        if common_from_source is None or common_from_target is None:
            return None
        return invert(common_from_target) @ common_from_source

    def _along(self, frames: list[str], stamp_ns: int) -> Pose | None:
        pose = np.eye(4)
        for frame in frames:
            step = self._static[frame] if frame in self._static else self._at(frame, stamp_ns)
            if step is None:
                return None
            pose = step @ pose
        return pose

    def _at(self, frame: str, stamp_ns: int) -> Pose | None:
        history = self._moving[frame]
        if not history[0].stamp_ns <= stamp_ns <= history[-1].stamp_ns:
            return None
        index = bisect_left(history, stamp_ns, key=_STAMP)
        before, after = history[index - 1], history[index]
        if after.stamp_ns == stamp_ns:
            return after.pose
        fraction = (stamp_ns - before.stamp_ns) / (after.stamp_ns - before.stamp_ns)
        return interpolate(before.pose, after.pose, fraction)
