"""A first look into a bag: the opening messages of each topic, and the tree of frames."""

from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from typing import Any

from sparse4d_ros.messages.reading import NS_PER_S, Transform, transforms_of, video_format_of
from sparse4d_ros.recordings.bags.storage import Storage
from sparse4d_ros.recordings.bags.topics import Kind
from sparse4d_ros.sensors.poses.history import lineage
from sparse4d_ros.sensors.poses.urdf import fixed_joints

SAMPLES = 3
MAX_KEYFRAME_DISTANCE = 1000  # packets
GLANCE_NS = 2 * NS_PER_S


class Survey:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self.parents: dict[str, str] = {}
        self.first: dict[str, Transform] = {}  # by child frame
        self.stamps: dict[str, list[int]] = {}  # the first few, of each frame that is not static
        self._samples: dict[str, list[Any]] = {}

    def samples(self, name: str | None) -> list[Any]:
        if name and name not in self._samples:
            with closing(self.storage.messages([name])) as messages:
                self._samples[name] = [message for *_, message in islice(messages, SAMPLES)]
        return self._samples[name] if name else []

    def first_images(self, name: str) -> Iterator[Any]:
        """The samples, and of video, on demand, enough to reach a keyframe."""
        yield from (samples := self.samples(name))
        if any(map(video_format_of, samples)):
            later = islice(self.storage.messages([name]), SAMPLES, MAX_KEYFRAME_DISTANCE)
            yield from (message for *_, message in later)

    def lineage(self, frame: str) -> list[str]:
        return lineage(self.parents, frame)

    @property
    def frames(self) -> list[str]:
        return list(dict.fromkeys([*self.parents, *self.parents.values()]))

    def read_transforms(self, is_enough: Callable[[], bool]) -> None:
        """Every static one, and the moving ones until they are enough: localisation may be late."""
        for name in self.storage.names(Kind.URDF):
            for message in self.samples(name)[:1]:
                self._note(fixed_joints(message.data, name), static=True)
        topics = [topic for topic in self.storage.counts if topic.kind is Kind.TRANSFORMS]
        for _, _, message in self.storage.messages([t.name for t in topics if t.is_static]):
            self._note(transforms_of(message), static=True)
        checked_ns = None
        for log_ns, _, message in self.storage.messages(
            [t.name for t in topics if not t.is_static]
        ):
            self._note(transforms_of(message), static=False)
            checked_ns = log_ns if checked_ns is None else checked_ns
            if log_ns - checked_ns > GLANCE_NS:
                if is_enough():
                    return
                checked_ns = log_ns

    def _note(self, transforms: list[Transform], static: bool) -> None:
        for transform in transforms:
            if not transform.is_finite:
                continue
            self.parents[transform.child] = transform.parent
            self.first.setdefault(transform.child, transform)
            if not static and len(self.stamps.setdefault(transform.child, [])) < 2 * SAMPLES:
                self.stamps[transform.child].append(transform.stamp_ns)
