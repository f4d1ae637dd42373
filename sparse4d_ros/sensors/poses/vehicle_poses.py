"""Takes in TF and odometry, and answers where the vehicle and its frames are."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import Pose, invert
from sparse4d_ros.messages.reading import Transform, frame_name
from sparse4d_ros.sensors.poses.ego_poses import REWIND_NS, EgoPoses
from sparse4d_ros.sensors.poses.history import PoseLookup
from sparse4d_ros.sensors.poses.mounts import Mounts
from sparse4d_ros.sensors.poses.transform_tree import TransformTree
from sparse4d_ros.sensors.rig import Rig


class VehiclePoses:
    """`before_rewind(stamp_ns)` is the last chance to look up poses after that stamp."""

    def __init__(self, rig: Rig, lookup: PoseLookup, before_rewind: Callable[[int], None]) -> None:
        self.base_frame = rig.base_frame or "base_link"
        self._tree, self._before_rewind = TransformTree(lookup), before_rewind
        self.mounts = Mounts(rig, self.base_frame, self._tree)
        self.ego = EgoPoses(rig, self.base_frame, self._tree)

    def add(self, transform: Transform, static: bool = False) -> None:
        if not static and self.ego.goes_back(transform):
            self._before_rewind(transform.stamp_ns + REWIND_NS // 2)
            self._tree.forget_motion()
        self._tree.add(transform, static)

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
