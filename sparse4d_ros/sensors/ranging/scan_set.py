"""A rig's lidars, radars and other detectors: which of their messages go with a frame."""

from collections import deque
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import Pose, invert, yaw_of
from sparse4d_ros.geometry.scans import EARLIEST_NS, LATEST_NS, Scan, Twist
from sparse4d_ros.messages.clouds import points_of
from sparse4d_ros.messages.objects import objects_of
from sparse4d_ros.messages.radar import radar_points_of
from sparse4d_ros.messages.reading import NS_PER_S, frame_name, frame_of, stamp_of
from sparse4d_ros.sensors.poses.vehicle_poses import JUMP_NS, VehiclePoses
from sparse4d_ros.sensors.rig import Rig

KEPT = 40  # messages of each sensor: a bag's frames wait over a second for a late image
TWIST_SPAN_NS = 100_000_000


class ScanSet:
    def __init__(self, rig: Rig, poses: VehiclePoses) -> None:
        self._rig, self._poses, self._sensors = rig, poses, rig.range_sensors
        self._recent = {name: deque[tuple[int, Any]](maxlen=KEPT) for name in self._sensors}
        self._last_ns: dict[str, int] = {}

    def add(self, name: str, message: Any) -> None:
        stamp_ns = stamp_of(message)
        if stamp_ns < self._last_ns.get(name, 0) - JUMP_NS:  # a bag has looped
            self._recent[name].clear()
        self._last_ns[name] = stamp_ns
        self._recent[name].append((stamp_ns, message))

    def have_reached(self, stamp_ns: int) -> bool:
        return all(self._last_ns.get(name, 0) >= stamp_ns for name in self._sensors)

    def has_lidar_at(self, stamp_ns: int) -> bool:
        return any(self._timely(name, stamp_ns) for name in self._rig.lidars)

    @property
    def lidar_ns(self) -> int | None:
        """The stamp of the latest turn for which the vehicle's pose is known."""
        stamps = [stamp_ns for name in self._rig.lidars for stamp_ns, _ in self._recent[name]]
        pose_ns = (self._poses.ego.newest_ns or 0) if stamps else 0
        return max((stamp_ns for stamp_ns in stamps if stamp_ns <= pose_ns), default=None)

    def attach(self, frame: Frame) -> Frame:
        """Each sensor's message that is nearest in time. No fault of theirs costs the frame."""
        if not self._sensors:
            return frame
        scans, silent, twist = [], {}, self._twist(frame)
        for name in self._sensors:
            try:
                scans.append(self._scan(name, frame, twist))
            except InputError as error:
                silent[name] = f"{self._sensors[name][1].topic}: {error}"
        return replace(frame, scans=tuple(scans), silent=silent)

    def _scan(self, name: str, frame: Frame, twist: Twist) -> Scan:
        (kind, sensor), recent = self._sensors[name], self._recent[name]
        while recent and recent[0][0] - frame.stamp_ns < EARLIEST_NS:
            recent.popleft()
        if not (timely := self._timely(name, frame.stamp_ns)):
            if name not in self._last_ns:
                raise InputError("no message has come")
            ahead_s = (self._last_ns[name] - frame.stamp_ns) / NS_PER_S
            side = "after" if ahead_s > 0 else "before"
            raise InputError(f"its last message is stamped {abs(ahead_s):.1f} s {side} the images")
        stamp_ns, message = min(timely, key=lambda one: abs(one[0] - frame.stamp_ns))
        if kind == "objects":
            records = objects_of(message, sensor.classes)
        else:
            records = radar_points_of(message) if kind == "radar" else points_of(message)
        then = replace(frame, fixed_from_base=self._pose_at(stamp_ns))
        mount = sensor.extrinsics.body_pose if sensor.extrinsics else None
        if mount is None:
            own = frame_name(sensor.frame or frame_of(message))
            mount = invert(self._poses.frame_from_base(own, then))
            if kind != "objects" and own in (
                self._poses.ego.fixed_frame,
                self._poses.ego.map_frame,
            ):
                raise InputError(f"its points are in {own}, and must be in a frame on the vehicle")
        return Scan(
            name, kind, stamp_ns, records, mount, then.fixed_from_base, twist, self._rig.body
        )

    def _timely(self, name: str, stamp_ns: int) -> list[tuple[int, Any]]:
        return [one for one in self._recent[name] if EARLIEST_NS <= one[0] - stamp_ns <= LATEST_NS]

    def _pose_at(self, stamp_ns: int) -> Pose:
        return self._poses.ego.poses_at({stamp_ns})[0][stamp_ns]

    def _twist(self, frame: Frame) -> Twist:
        for span_ns in (-TWIST_SPAN_NS, LATEST_NS):  # the first frame has no poses before it
            with suppress(InputError):
                step = invert(frame.fixed_from_base) @ self._pose_at(frame.stamp_ns + span_ns)
                return Twist(*np.array([*step[:2, 3], yaw_of(step)]) * NS_PER_S / span_ns)
        return Twist()
