"""The pose lookup of a live node, by tf2."""

from rclpy.duration import Duration
from rclpy.time import Time
from tf2_ros import BufferCore, TransformException

from sparse4d_ros.geometry.poses import Pose, pose_from_quaternion
from sparse4d_ros.messages.reading import Transform, stamp_of
from sparse4d_ros.ros.messages import make

HISTORY_S = 10


class Tf2Poses:
    """Fed by the assembler and not by a TransformListener, which cannot see a bag loop."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self._buffer = BufferCore(Duration(seconds=HISTORY_S))
        self._static_frames: set[str] = set()
        self._rigid: dict[tuple[str, str], Pose] = {}  # mounts are asked for at every frame

    def add(self, transform: Transform, static: bool) -> None:
        if static or transform.child in self._static_frames:
            self._static_frames.add(transform.child)
            self._rigid.clear()
        store = self._buffer.set_transform_static if static else self._buffer.set_transform
        store(make.transform(transform), "sparse4d")

    def lookup(self, target: str, source: str, stamp_ns: int | None) -> Pose | None:
        if (target, source) in self._rigid:
            return self._rigid[target, source]
        try:
            time = Time(nanoseconds=stamp_ns or 0)
            found = self._buffer.lookup_transform_core(target, source, time)
        except TransformException:
            return None
        at, turn = found.transform.translation, found.transform.rotation
        pose = pose_from_quaternion((at.x, at.y, at.z), (turn.x, turn.y, turn.z, turn.w))
        if stamp_ns is None and not stamp_of(found):  # no link on the way has a time
            self._rigid[target, source] = pose
        return pose
