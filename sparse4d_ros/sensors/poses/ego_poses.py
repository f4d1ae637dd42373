"""The vehicle's pose at any stamp, from TF or from odometry."""

import logging
from bisect import bisect_left
from typing import Any

import numpy as np

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.poses import Pose, interpolate, invert
from sparse4d_ros.messages.reading import NS_PER_S, Transform, ego_transform_of
from sparse4d_ros.sensors.poses.mounts import Mounts
from sparse4d_ros.sensors.poses.transform_tree import TransformTree
from sparse4d_ros.sensors.rig import Rig

log = logging.getLogger(__name__)

MAX_EXTRAPOLATION_NS = 60_000_000  # a recording's first turn begins before its first pose
MAX_POSE_GAP_NS = 2 * NS_PER_S
WORLD_FRAMES = ("odom", "map", "world")
# Odometry gets a frame of its own, since TF may give the frame that it describes another parent.
_ODOMETRY = "sparse4d_odometry"


class NotFinite(InputError):
    """The pose that a frame needs was sent as NaN or infinity."""


class EgoPoses:
    def __init__(self, rig: Rig, mounts: Mounts, tree: TransformTree) -> None:
        self._rig, self._mounts, self._tree = rig, mounts, tree
        self._base = base_frame = mounts.base_frame
        self._moving_frame = _ODOMETRY if rig.odometry_topic else base_frame
        self._odometry_child = base_frame
        self._has_said = False

    def odometry_transform(self, message: Any) -> Transform:
        transform = ego_transform_of(message, self._base)
        self._odometry_child = transform.child
        return transform._replace(child=_ODOMETRY)

    @property
    def fixed_frame(self) -> str | None:
        """The nearest frame above the vehicle's that stands still."""
        lineage = self._tree.lineage(self._moving_frame)
        if self._rig.fixed_frame:
            return self._rig.fixed_frame if self._rig.fixed_frame in lineage[1:] else None
        moves = any(frame in self._tree.stamps for frame in lineage)
        usual = filter(None, (named(lineage[1:], name) for name in WORLD_FRAMES))
        return next(usual, lineage[-1] if moves else None)

    @property
    def map_frame(self) -> str | None:
        fixed = self.fixed_frame
        return fixed and (named(self._tree.lineage(fixed), "map") or fixed)

    @property
    def stamps(self) -> list[list[int]]:
        """Those of each moving link between the vehicle and the fixed frame."""
        return [self._tree.stamps[frame] for frame in self.links if frame in self._tree.stamps]

    @property
    def newest_ns(self) -> int | None:
        return min((stamps[-1] for stamps in self.stamps if stamps), default=None)

    def has_reached(self, stamp_ns: int) -> bool:
        """Whether waiting for more poses is pointless."""
        return self.fixed_frame is not None and all(
            s and s[0] - min(s[-1] - s[0], MAX_EXTRAPOLATION_NS) <= stamp_ns <= s[-1]
            for s in self.stamps
        )

    def poses_at(self, stamps: set[int]) -> tuple[dict[int, Pose], Pose]:
        """For one frame's images: fixed_from_base at each stamp, and the frame's map_from_fixed."""
        newest = max(stamps)
        if not self._rig.stamped_when_sent:
            return {s: self._fixed_from_base(s) for s in stamps}, self._map_from_fixed(newest)
        later = (s[bisect_left(s, newest)] for s in self.stamps if s and s[-1] >= newest)
        sent = min(later, default=newest)
        return dict.fromkeys(stamps, self._fixed_from_base(sent)), self._map_from_fixed(sent)

    def _fixed_from_base(self, stamp_ns: int) -> Pose:
        self._check_samples(stamp_ns)
        first = max((stamps[0] for stamps in self.stamps), default=stamp_ns)
        last = min((stamps[-1] for stamps in self.stamps), default=stamp_ns)
        edge = min(max(stamp_ns, first), last)
        if abs(stamp_ns - edge) > MAX_EXTRAPOLATION_NS:
            side = "before the first" if stamp_ns < edge else "after the last"
            raise InputError(
                f"the images are stamped {abs(stamp_ns - edge) / NS_PER_S:.3f} s {side} "
                f"pose of {self.source}"
            )
        pose = self._lookup(edge)
        inner = min(max(2 * edge - stamp_ns, first), last)
        if inner == edge:
            return pose
        return interpolate(self._lookup(inner), pose, (stamp_ns - inner) / (edge - inner))

    def _map_from_fixed(self, stamp_ns: int) -> Pose:
        map_frame, fixed = self.map_frame, self.fixed_frame
        if not (map_frame and fixed) or map_frame == fixed:
            return np.eye(4)
        latest = self._tree.latest(map_frame, fixed)  # localisation often lags
        pose = self._tree.poses.lookup(map_frame, fixed, stamp_ns)
        pose = latest if pose is None else pose
        if pose is None:
            raise InputError(f"TF has no transform from {map_frame} to {fixed}")
        return pose

    @property
    def absence(self) -> str:
        if self._rig.odometry_topic and _ODOMETRY not in self._tree.parents:
            return f"no ego pose has come on {self._rig.odometry_topic}"
        wanted = self._rig.fixed_frame or "map or odom"
        known = ", ".join(self._tree.frames[:20]) or "none"
        return (
            f"TF has no transform from {wanted} to {self._base} (its frames: {known}), "
            "and the rig file has no 'odometry_topic'"
        )

    @property
    def source(self) -> str:
        if self._has_unknown_child:
            return (
                f"{self._rig.odometry_topic} (TF does not know its child frame, "
                f"{self._odometry_child}, which is taken to be {self._base})"
            )
        return self._rig.odometry_topic or f"{self.fixed_frame} -> {self._base} in TF"

    @property
    def links(self) -> list[str]:
        """The child frame of each link between the vehicle and the fixed frame."""
        lineage, fixed = self._tree.lineage(self._moving_frame), self.fixed_frame
        return lineage[: lineage.index(fixed)] if fixed else lineage

    @property
    def _has_unknown_child(self) -> bool:
        return self._odometry_child != self._base and not self._mounts.knows(self._odometry_child)

    def _check_samples(self, stamp_ns: int) -> None:
        for frame in self.links:
            stamps = self._tree.stamps.get(frame, [])
            index = bisect_left(stamps, stamp_ns)
            before = stamps[index - 1] if index else -np.inf
            after = stamps[index] if index < len(stamps) else np.inf
            if after == stamp_ns:
                continue
            if any(t.child == frame and before < t.stamp_ns < after for t in self._tree.not_finite):
                raise NotFinite(f"the pose of {self.source} is not finite")
            is_far = min(stamp_ns - before, after - stamp_ns) > MAX_EXTRAPOLATION_NS
            if is_far and MAX_POSE_GAP_NS < after - before < np.inf:
                gap_s = (after - before) / NS_PER_S
                raise InputError(f"the poses of {self.source} stopped for {gap_s:.1f} s")
        if self.fixed_frame is None or not all(self.stamps):
            raise InputError(self.absence)

    def _lookup(self, stamp_ns: int) -> Pose:
        pose = self._tree.poses.lookup(self.fixed_frame or "", self._moving_frame, stamp_ns)
        if pose is None:
            raise InputError(f"the links of {self.source} have no time in common")
        if self._odometry_child == self._base:
            return pose
        if self._has_unknown_child:
            if not self._has_said:
                log.warning("the ego pose is %s", self.source)
            self._has_said = True
            return pose
        base_from_child = self._mounts.base_from(self._odometry_child)
        if base_from_child is None:
            raise InputError(
                f"{self.source} is the pose of {self._odometry_child}, which TF does not join to "
                f"{self._base}; add that link to TF or to the rig's 'urdf'"
            )
        return pose @ invert(base_from_child)


def named(frames: list[str], name: str) -> str | None:
    """Also under a robot's prefix."""
    return next((frame for frame in frames if frame.rpartition("/")[2].lower() == name), None)
