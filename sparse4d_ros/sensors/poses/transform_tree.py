"""What a pose lookup cannot say: how the frames hang together, and when each was heard of."""

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Collection

from sparse4d_ros.geometry.poses import Pose
from sparse4d_ros.messages.reading import Transform
from sparse4d_ros.sensors.poses.history import HISTORY_NS, PoseLookup, lineage


class TransformTree:
    def __init__(self, poses: PoseLookup) -> None:
        self.poses = poses
        self.parents: dict[str, str] = {}
        self.stamps: dict[str, list[int]] = {}  # of each frame that is not static, in order
        self.not_finite: deque[Transform] = deque(maxlen=256)
        self._static: dict[str, Transform] = {}
        self._recent: dict[str, deque[Transform]] = defaultdict(lambda: deque(maxlen=200))
        self._latest: dict[tuple[str, str], Pose] = {}

    @property
    def frames(self) -> list[str]:
        return sorted({*self.parents, *self.parents.values()})

    def add(self, transform: Transform, static: bool) -> None:
        if not (transform.parent and transform.child) or transform.parent == transform.child:
            return
        if not transform.is_finite:
            self.not_finite.append(transform)
            return
        if static:
            self._static[transform.child] = transform
            self.stamps.pop(transform.child, None)
            self._recent.pop(transform.child, None)
        elif not self._note_stamp(transform):
            return
        self.parents[transform.child] = transform.parent
        self.poses.add(transform, static)

    def forget_motion(self, child: str | None = None, in_full: Collection[str] = ()) -> None:
        """Of one link, or of all. Static transforms stay: they are sent only once.

        tf2 can only forget everything. So the other links get their last pose again, and those
        named `in_full` all their recent ones.
        """
        others = {name: sent for name, sent in self._recent.items() if child not in (None, name)}
        self.poses.clear()
        self.not_finite.clear()
        self._recent.clear()
        self.stamps = {frame: [] for frame in self.stamps}
        for transform in self._static.values():
            self.poses.add(transform, static=True)
        for name, sent in others.items():
            for transform in sent if name in in_full else [sent[-1]]:
                self.add(transform, static=False)

    def lineage(self, frame: str) -> list[str]:
        return lineage(self.parents, frame)

    def latest(self, target: str, source: str) -> Pose | None:
        """For what hardly changes. Many recordings send that on /tf, and seldom."""
        pose = self.poses.lookup(target, source, None)
        if pose is not None:
            self._latest[target, source] = pose
        return self._latest.get((target, source))

    def _note_stamp(self, transform: Transform) -> bool:
        """False for a stamp that is known already."""
        self._static.pop(transform.child, None)
        stamps = self.stamps.setdefault(transform.child, [])
        index = bisect_left(stamps, transform.stamp_ns)
        if stamps[index : index + 1] == [transform.stamp_ns]:
            return False
        stamps.insert(index, transform.stamp_ns)
        self._recent[transform.child].append(transform)
        del stamps[: bisect_left(stamps, stamps[-1] - HISTORY_NS)]
        return True
