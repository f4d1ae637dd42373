"""Messages in, Frames out. The node and the bag reader both use this, with their own clocks."""

import math
from collections import Counter, deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.frames import CameraImage, Frame
from sparse4d_ros.geometry.poses import Pose, invert
from sparse4d_ros.messages.reading import Transform, frame_name, transforms_of
from sparse4d_ros.sensors.cameras.feed import CameraFault, CameraFeed, CameraReport, Received
from sparse4d_ros.sensors.poses.ego_poses import REWIND_NS, EgoPoses, NotFinite
from sparse4d_ros.sensors.poses.history import PoseLookup
from sparse4d_ros.sensors.poses.mounts import Mounts
from sparse4d_ros.sensors.poses.transform_tree import TransformTree
from sparse4d_ros.sensors.rig import Rig
from sparse4d_ros.sensors.sync.grouping import Exposure, Grouper
from sparse4d_ros.sensors.sync.timeline import Timeline

MAX_WAITING = 64  # groups
STALLED_S = 1.0


@dataclass(frozen=True, eq=False)
class _Group:
    exposures: dict[str, Exposure[Received]]
    since_s: float
    lap: int

    @property
    def stamp_ns(self) -> int:
        return max(exposure.stamp_ns for exposure in self.exposures.values())


class Assembler:
    """Not thread safe. `now_s` is any clock that never goes back; it only ends waits."""

    def __init__(
        self,
        rig: Rig,
        poses: PoseLookup,
        min_cameras: int = 1,
        max_pose_wait_s: float = 0.2,
        settle_s: float = 0.0,
    ) -> None:
        if not rig.cameras:
            raise InputError("the rig has no cameras")
        self.rig, self.base_frame = rig, rig.base_frame or "base_link"
        self.min_cameras, self.max_pose_wait_s = min_cameras, max_pose_wait_s
        self.fixed_frame: str | None = None
        self.map_frame: str | None = None
        self.pose_problem: str | None = None
        self.frames_made = 0
        self.dropped, self.restarts = Counter[str](), Counter[str]()

        self._tree = TransformTree(poses)
        self.mounts = Mounts(rig, self.base_frame, self._tree)
        self.ego = EgoPoses(rig, self.base_frame, self._tree)
        self.feeds = {
            name: CameraFeed(name, camera, rig.allow_repeated_pictures)
            for name, camera in rig.cameras.items()
        }
        self._settle_s = settle_s
        self._timeline = Timeline[Received](rig.cameras)
        self._grouper = Grouper[Received](rig.cameras, settle_s)
        self._waiting: deque[_Group] = deque()
        self._ready: list[Frame] = []
        self._lap = self._finished_lap = 0
        self._last_stamp_ns = 0
        self._now_s = self._made_s = -math.inf

    def add_image(self, camera: str, message: Any, now_s: float) -> None:
        exposure = self.feeds[camera].receive(message, now_s)
        if exposure and self._timeline.accept(exposure):
            self._grouper.add(exposure)
        elif exposure:
            self._follow_jump(now_s)

    def add_camera_info(self, camera: str, message: Any) -> None:
        self.feeds[camera].calibrate(message)

    def add_transforms(self, message: Any, static: bool = False) -> None:
        for transform in transforms_of(message):
            self.add_transform(transform, static)

    def add_odometry(self, message: Any) -> None:
        self.add_transform(self.ego.odometry_transform(message))

    def add_transform(self, transform: Transform, static: bool = False) -> None:
        if not static and self.ego.goes_back(transform):
            self._finish_after(transform.stamp_ns + REWIND_NS // 2)
            self._tree.forget_motion()
        self._tree.add(transform, static)

    def poll(self, now_s: float) -> list[Frame]:
        """The frames that are complete or can wait no longer."""
        self._now_s = now_s
        self._follow_jump(now_s)
        self._collect(now_s)
        while self._waiting and self._is_due(self._waiting[0], now_s):
            self._finish(self._waiting.popleft())
        frames, self._ready = self._ready, []
        return frames

    def cameras(self, now_s: float) -> dict[str, CameraReport]:
        return {name: feed.report(now_s) for name, feed in self.feeds.items()}

    def problem(self, now_s: float) -> str | None:
        """Why no frames come, if none do."""
        if now_s - self._made_s < STALLED_S:
            return None
        reports = self.cameras(now_s).values()
        causes = [report.detail for report in reports if report.detail]
        if 0 < len(reports) - len(causes) < self.min_cameras:
            causes.insert(0, f"fewer than min_cameras, {self.min_cameras}, work")
        pose_problem = self.pose_problem if self.ego.fixed_frame else self.ego.absence
        return "; ".join(filter(None, [pose_problem, *causes])) or None

    def faults_in(self, samples: dict[str, list[Any]]) -> list[str]:
        """What would stop these first images of each camera from ever being used."""
        faults = [self.feeds[name].fault_in(samples[name], self.mounts) for name in samples]
        if not any(samples.values()):
            faults.append("no camera has an image")
        if not any(faults):
            try:
                self.mounts.base_from_model()
            except InputError as error:
                faults.append(str(error))
        return list(filter(None, [*faults, None if self.ego.fixed_frame else self.ego.absence]))

    def frame_from_base(self, name: str, frame: Frame) -> Pose:
        name = frame_name(name)
        known = {self.map_frame: frame.map_from_base, self.fixed_frame: frame.fixed_from_base}
        if name in known or name == self.base_frame:
            return known.get(name, np.eye(4))
        fixed = self.fixed_frame or self.base_frame
        if self.mounts.carries(name, fixed):
            mount = self.mounts.base_from(name)
            pose = None if mount is None else invert(mount)
        else:
            from_fixed = self._tree.latest(name, fixed)
            pose = None if from_fixed is None else from_fixed @ frame.fixed_from_base
        if pose is None:
            raise InputError(f"TF has no transform from {name} to {self.base_frame}")
        return pose

    def _follow_jump(self, now_s: float) -> None:
        jump = self._timeline.has_strays and self._timeline.jump(now_s, self.ego.newest_ns)
        if not jump:
            return
        if jump.went_back:
            self._collect(math.inf)
            self._grouper = Grouper(self.rig.cameras, self._settle_s)
            self._lap += 1
        for exposure in jump.exposures:
            self._grouper.add(exposure)

    def _collect(self, until_s: float) -> None:
        for exposures in self._grouper.take(until_s):
            self._waiting.append(_Group(exposures, self._now_s, self._lap))
        self._timeline.gap_ns = self._grouper.gap_ns

    def _finish_after(self, stamp_ns: int) -> None:
        """The poses are about to restart: the lap that ends needs them first."""
        if (self._timeline.newest_ns or 0) > stamp_ns:
            self._collect(math.inf)
        while self._waiting and self._waiting[0].stamp_ns > stamp_ns:
            self._finish(self._waiting.popleft())

    def _is_due(self, group: _Group, now_s: float) -> bool:
        if now_s >= group.since_s + self.max_pose_wait_s or len(self._waiting) > MAX_WAITING:
            return True
        if not all(
            self.ego.has_reached(exposure.stamp_ns) for exposure in group.exposures.values()
        ):
            return False
        # Calibration may trail a camera's first images. It is not waited for after that.
        feeds = (self.feeds[name] for name in group.exposures)
        young = [feed for feed in feeds if now_s < feed.first_arrival_s + self.max_pose_wait_s]
        if any(not feed.is_calibrated(self.mounts) for feed in young):
            return False
        return self.frames_made > 0 or self.mounts.has_model_frame

    def _finish(self, group: _Group) -> None:
        if group.lap != self._finished_lap:
            self._finished_lap, self._last_stamp_ns = group.lap, 0
            self.restarts["time went back"] += 1
        usable = self._usable_cameras(group)
        if len(usable) < max(self.min_cameras, 1):
            self.dropped["too few cameras"] += 1
            return
        try:
            frame = self._frame(group, usable)
        except InputError as error:
            self.pose_problem = str(error)
            self.dropped["no pose"] += 1
            if isinstance(error, NotFinite):
                self.restarts["a pose was not finite"] += 1
            return
        if frame.stamp_ns <= self._last_stamp_ns:
            self.dropped["out of order"] += 1
            return
        self.pose_problem, self._last_stamp_ns, self._made_s = None, frame.stamp_ns, self._now_s
        self.frames_made += 1
        self._ready.append(frame)

    def _usable_cameras(self, group: _Group) -> dict[str, tuple[Intrinsics, Pose]]:
        usable = {}
        for name, feed in self.feeds.items():
            if name not in group.exposures:
                feed.count_absent(self._timeline.offset_s(name), self._now_s)
                continue
            try:
                usable[name] = feed.geometry(group.exposures[name].content, self.mounts)
                feed.count_used()
            except CameraFault as fault:
                feed.count_fault(fault.state, str(fault), self._now_s)
        return usable

    def _frame(self, group: _Group, usable: dict[str, tuple[Intrinsics, Pose]]) -> Frame:
        exposures = [group.exposures[name] for name in usable]
        stamps = [exposure.stamp_ns for exposure in exposures]
        pose_stamps = stamps
        if self.rig.stamped_when_sent:
            pose_stamps = [self.ego.next_stamp(max(stamps))] * len(stamps)
        poses = {stamp: self.ego.fixed_from_base(stamp) for stamp in set(pose_stamps)}
        images = tuple(
            CameraImage(s.camera, s.stamp_ns, s.content.picture, *usable[s.camera], poses[stamp])
            for s, stamp in zip(exposures, pose_stamps, strict=True)
        )
        if self.fixed_frame not in (None, self.ego.fixed_frame):
            self.restarts["the fixed frame changed"] += 1
        self.fixed_frame, self.map_frame = self.ego.fixed_frame, self.ego.map_frame
        return Frame(
            max(stamps),
            images,
            poses[max(pose_stamps)],
            self.mounts.base_from_model(),
            self.ego.map_from_fixed(max(pose_stamps)),
            missing=tuple(name for name in self.feeds if name not in usable),
            sequence=str(self.restarts.total()),
        )
