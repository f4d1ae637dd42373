"""A bag's lidar and radar, read in step with its frames, so that `convert` can carry them."""

import re
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from rosbags.typesys import get_types_from_msg

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import Floats, Pose, interpolate, invert, transform_points
from sparse4d_ros.messages.clouds import CLOUD, column, points_of
from sparse4d_ros.messages.reading import NS_PER_S, frame_name, stamp_of
from sparse4d_ros.recordings.bags.message_types import typestore
from sparse4d_ros.recordings.bags.reader import BagRecording
from sparse4d_ros.recordings.bags.topics import Kind, Topic
from sparse4d_ros.recordings.nuscenes.scans import LIDAR_POINT

NEAR_NS = 5 * NS_PER_S  # a stamp further from its frame's is of another clock, or lap
SAME_MOMENT_NS = NS_PER_S // 10
_TYPES = re.compile(rf"{CLOUD}|sensor_msgs/msg/LaserScan|radar_msgs/msg/Radar(Scan|Tracks)")


class Reading(NamedTuple):
    topic: str
    log_ns: int
    stamp_ns: int
    message: Any


class RangeTopics:
    def __init__(self, bag: BagRecording) -> None:
        self._bag = bag
        self.topics = [topic for topic in bag.storage.counts if _TYPES.fullmatch(topic.type)]
        self.carried = Counter[str]()  # for whoever writes them to count
        self._readings = self.readings(self.topics)
        self._next = next(self._readings, None)

    def readings(self, topics: list[Topic]) -> Iterator[Reading]:
        for log_ns, topic, data in self._bag.storage.records(topics):
            reading = None
            with suppress(Exception):  # one that does not decode is counted as left out
                if topic.type not in typestore().types:
                    types = get_types_from_msg(topic.definition.decode(), topic.type)
                    typestore().register({n: types[n] for n in types.keys() - typestore().types})
                message = topic.decode(data)
                reading = Reading(topic.name, log_ns, stamp_of(message), message)
            if reading:
                yield reading

    def up_to(self, frame: Frame | None) -> Iterator[Reading]:
        """Those logged or stamped by the time of the frame just read. With None, the last few."""
        while reading := self._next:
            is_due = frame and -NEAR_NS < reading.stamp_ns - frame.stamp_ns <= SAME_MOMENT_NS
            if not is_due and reading.log_ns > self._bag.log_ns + (0 if frame else NEAR_NS):
                return
            yield reading
            self._next = next(self._readings, None)

    def base_from_sensor(self, reading: Reading) -> Pose | None:
        """None if TF does not place it on the vehicle."""
        mounts, name = self._bag.assembler.mounts, frame_name(reading.message.header.frame_id)
        return mounts.base_from(name) if mounts.carries(name, self._bag.frame_names[1]) else None

    def left_out(self) -> list[str]:
        """Every topic that is neither part of the frames nor carried whole."""
        rig, storage = self._bag.rig, self._bag.storage
        used = {name for c in rig.cameras.values() for name in (c.topic, c.camera_info_topic)}
        used |= {rig.odometry_topic, *storage.names(Kind.TRANSFORMS), *storage.names(Kind.URDF)}
        return [
            f"{name} ({count - self.carried[name]} of {count} messages)"
            for name in sorted({topic.name for topic in storage.counts} - used)
            if (count := storage.count(name)) > self.carried[name]
        ]


class KeyframeClouds:
    """The densest lidar's turn at each keyframe, as a dataroot holds it."""

    def __init__(self, ranges: RangeTopics) -> None:
        self._ranges = ranges
        lidars = [t for t in ranges.topics if t.type == CLOUD and "radar" not in t.name.lower()]
        firsts = filter(None, (next(ranges.readings([topic]), None) for topic in lidars))
        sizes = {
            first.topic: first.message.width * first.message.height
            for first in firsts
            if ranges.base_from_sensor(first) is not None
        }
        self._topic = max(sizes, key=lambda topic: sizes[topic], default=None)
        self._recent = deque[Reading](maxlen=64)  # frames come a little after their time

    def at(self, frame: Frame, neighbour: Frame | None) -> Floats | None:
        """(P, 5): x, y and z in the model frame, intensity, ring. Call it for every frame.

        The `neighbour` tells how the vehicle moved between the turn's stamp and the frame's.
        """
        self._recent.extend(r for r in self._ranges.up_to(frame) if r.topic == self._topic)
        while self._recent and self._recent[0].stamp_ns < frame.stamp_ns - SAME_MOMENT_NS:
            self._recent.popleft()
        if not (frame.token and self._recent):
            return None
        turn = min(self._recent, key=lambda reading: abs(reading.stamp_ns - frame.stamp_ns))
        ahead_ns, mount = turn.stamp_ns - frame.stamp_ns, self._ranges.base_from_sensor(turn)
        if abs(ahead_ns) > SAME_MOMENT_NS or mount is None:
            return None
        fixed_from_base = frame.fixed_from_base
        if neighbour and neighbour.stamp_ns != frame.stamp_ns:
            fraction = ahead_ns / (neighbour.stamp_ns - frame.stamp_ns)
            fixed_from_base = interpolate(fixed_from_base, neighbour.fixed_from_base, fraction)
        try:
            records = points_of(turn.message)
        except InputError:
            return None
        points = np.column_stack([column(records, name) for name in LIDAR_POINT.names or ()])
        points = points[np.isfinite(points).all(axis=1) & points[:, :3].any(axis=1)]
        model_from_lidar = invert(frame.fixed_from_model) @ fixed_from_base @ mount
        points[:, :3] = transform_points(model_from_lidar, points[:, :3])
        self._ranges.carried[turn.topic] += 1
        return points
