"""Takes in TF and odometry, and answers where the vehicle and its frames are.

One pose stamped far in the future would make all later ones look old. So a *stray*, a pose whose
stamp jumps away from those of its link, is held back until time proves to have moved there: the
link's next pose follows it, or the vehicle's clock reaches it. Otherwise it is dropped.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import Pose, invert
from sparse4d_ros.messages.reading import NS_PER_S, Transform, frame_name
from sparse4d_ros.sensors.poses.ego_poses import EgoPoses
from sparse4d_ros.sensors.poses.history import PoseLookup
from sparse4d_ros.sensors.poses.mounts import Mounts
from sparse4d_ros.sensors.poses.transform_tree import TransformTree
from sparse4d_ros.sensors.rig import Rig

JUMP_NS = NS_PER_S  # poses less out of order than this are only late
PRESENT_NS = NS_PER_S // 2


class VehiclePoses:
    """`before_rewind(stamp_ns)` is the last chance to look up poses after that stamp."""

    def __init__(self, rig: Rig, lookup: PoseLookup, before_rewind: Callable[[int], None]) -> None:
        self.base_frame = rig.base_frame or "base_link"
        self._tree, self._before_rewind = TransformTree(lookup), before_rewind
        self.mounts = Mounts(rig, self.base_frame, self._tree)
        self.ego = EgoPoses(rig, self.mounts, self._tree)
        self.dropped_strays = Counter[str]()  # by link
        self._strays: dict[str, Transform] = {}  # by child frame
        self._sensor_ns: int | None = None

    def note_sensor_stamp(self, stamp_ns: int) -> None:
        """The sensors' stamps are the ego pose's clock, and the ego pose's are other links'."""
        self._sensor_ns = stamp_ns
        self._release_strays()

    def add(self, transform: Transform, static: bool = False) -> None:
        stray = self._strays.pop(transform.child, None)
        jump_ns = 0 if static else abs(self._jump_ns(transform))
        jumps = jump_ns > JUMP_NS
        if stray and jumps and 0 < transform.stamp_ns - stray.stamp_ns < jump_ns:
            self._accept(stray)
            self._accept(transform)
        else:
            if stray and stray.stamp_ns != transform.stamp_ns:
                is_ego = stray.child in self.ego.links
                link = self.ego.source if is_ego else f"{stray.parent} -> {stray.child} in TF"
                self.dropped_strays[link] += 1
            if jumps:
                self._strays[transform.child] = transform
            else:
                self._tree.add(transform, static)
        self._release_strays()

    def add_odometry(self, message: Any) -> None:
        self.add(self.ego.odometry_transform(message))

    def frame_from_base(self, name: str, frame: Frame) -> Pose:
        """The vehicle's pose in any frame of TF, at the time of `frame`."""
        name, fixed = frame_name(name), self.ego.fixed_frame or self.base_frame
        known = {self.ego.map_frame: frame.map_from_base, fixed: frame.fixed_from_base}
        known[self.base_frame] = np.eye(4)
        if name in known:
            return known[name]
        if self.mounts.carries(name, fixed):
            mount = self.mounts.base_from(name)
            pose = None if mount is None else invert(mount)
        else:
            from_fixed = self._tree.latest(name, fixed)
            pose = None if from_fixed is None else from_fixed @ frame.fixed_from_base
        if pose is None:
            raise InputError(f"TF has no transform from {name} to {self.base_frame}")
        return pose

    def _jump_ns(self, transform: Transform) -> int:
        stamps = self._tree.stamps.get(transform.child)
        return transform.stamp_ns - stamps[-1] if stamps else 0

    def _release_strays(self) -> None:
        for child, stray in list(self._strays.items()):
            now_ns = self._sensor_ns if child in self.ego.links else self.ego.newest_ns
            if now_ns is None or stray.stamp_ns > now_ns + PRESENT_NS:
                continue
            if stray.stamp_ns >= now_ns - PRESENT_NS or self._jump_ns(stray) >= 0:
                self._accept(self._strays.pop(child))

    def _accept(self, transform: Transform) -> None:
        if self._jump_ns(transform) < -JUMP_NS:
            if transform.child in self.ego.links:
                self._before_rewind(transform.stamp_ns + JUMP_NS // 2)
                self._tree.forget_motion()
            else:
                self._tree.forget_motion(transform.child, in_full=self.ego.links)
        self._tree.add(transform, static=False)
