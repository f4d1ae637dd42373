"""Messages in, Frames out. The node and the bag reader both use this, with their own clocks.

It only decides when a frame is made, and puts it together. `poses/` knows where the vehicle is,
`cameras/` which images can be used, `sync/` which of them belong together, and `ranging/` which
scans go with them.
"""

import math
from collections import Counter
from typing import Any

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.messages.reading import transforms_of
from sparse4d_ros.sensors.cameras.camera_set import CameraSet, Geometries
from sparse4d_ros.sensors.cameras.feed import Received
from sparse4d_ros.sensors.poses.ego_poses import NotFinite
from sparse4d_ros.sensors.poses.history import PoseLookup
from sparse4d_ros.sensors.poses.vehicle_poses import VehiclePoses
from sparse4d_ros.sensors.ranging.blackout import Blackout
from sparse4d_ros.sensors.ranging.scan_set import ScanSet
from sparse4d_ros.sensors.rig import Rig
from sparse4d_ros.sensors.sync.synchronizer import Group, Synchronizer

MAX_WAITING = 64  # groups
STALLED_S = 1.0


class Assembler:
    """Not thread safe. `now_s` is any clock that never goes back; it only ends waits.

    With `in_background`, video is decoded by other threads, and a later `poll` takes it in.
    """

    def __init__(
        self,
        rig: Rig,
        poses: PoseLookup,
        min_cameras: int = 1,
        max_pose_wait_s: float = 0.2,
        settle_s: float = 0.0,
        in_background: bool = False,
        scan_wait_s: float = 0.0,
    ) -> None:
        if not rig.cameras:
            raise InputError("the rig has no cameras")
        self.min_cameras, self.max_pose_wait_s = min_cameras, max_pose_wait_s
        self.poses = VehiclePoses(rig, poses, self._finish_after)
        self.ego, self.mounts = self.poses.ego, self.poses.mounts
        self.base_frame, self.frame_from_base = self.poses.base_frame, self.poses.frame_from_base
        self.camera_set = CameraSet(rig, self.mounts, in_background)
        self.feeds, self.cameras = self.camera_set.feeds, self.camera_set.reports
        self._sync = Synchronizer[Received](rig.cameras, settle_s)
        self.scans, self._blackout = ScanSet(rig, self.poses), Blackout()
        self._scan_wait_s = scan_wait_s  # for a bag: live, no frame waits for a scan

        self.fixed_frame: str | None = None  # these two are the last frame's
        self.map_frame: str | None = None
        self._origin: tuple[str | None, str] | None = None
        self._pose_fault: str | None = None
        self.frames_made = 0
        self.dropped, self.restarts = Counter[str](), Counter[str]()
        self._ready: list[Frame] = []
        self._lap = self._last_stamp_ns = 0
        self._now_s = self._made_s = -math.inf

    def add_image(self, camera: str, message: Any, now_s: float) -> None:
        self.feeds[camera].receive(message, now_s)
        self._take_images(now_s)

    def add_camera_info(self, camera: str, message: Any) -> None:
        self.feeds[camera].add_info(message)

    def add_transforms(self, message: Any, static: bool = False) -> None:
        for transform in transforms_of(message):
            self.poses.add(transform, static)

    def add_odometry(self, message: Any) -> None:
        self.poses.add_odometry(message)

    def poll(self, now_s: float) -> list[Frame]:
        """The frames that are complete or can wait no longer."""
        self._take_images(now_s)
        self._now_s = now_s
        self._sync.update(now_s, self.ego.newest_ns)
        while self._sync.waiting and self._is_due(self._sync.waiting[0]):
            self._finish(self._sync.waiting.popleft())
        self._go_on_by_lidar()
        frames, self._ready = self._ready, []
        return frames

    @property
    def pose_problem(self) -> str | None:
        """Why there is no ego pose at all, or why the last frame had none."""
        return self._pose_fault if self.ego.fixed_frame else self.ego.absence

    def problem(self, now_s: float) -> str | None:
        """Why no frames come, if none do."""
        if now_s - self._made_s < STALLED_S:
            return None
        causes = [report.detail for report in self.cameras(now_s).values() if report.detail]
        if 0 < len(self.feeds) - len(causes) < self.min_cameras:
            causes.insert(0, f"fewer than min_cameras, {self.min_cameras}, work")
        return "; ".join(filter(None, [self.pose_problem, *causes])) or None

    def _take_images(self, now_s: float) -> None:
        for exposure in self.camera_set.take(now_s):
            self.poses.note_sensor_stamp(exposure.stamp_ns)
            self._blackout.note_image()
            self._sync.add(exposure, self.ego.newest_ns)

    def _go_on_by_lidar(self) -> None:
        stamp_ns = self.scans.lidar_ns if self.frames_made else None
        if stamp_ns and self._blackout.has_begun(stamp_ns):
            self._sync.collect()
            while self._sync.waiting:
                self._finish(self._sync.waiting.popleft())
            if stamp_ns > self._last_stamp_ns:
                self._make(Group({}, self._now_s, self._lap), {}, {stamp_ns})

    def _finish_after(self, stamp_ns: int) -> None:
        """The poses are about to restart: the lap that ends needs them first."""
        if (self._sync.timeline.newest_ns or 0) > stamp_ns:
            self._sync.collect()
        while self._sync.waiting and self._sync.waiting[0].stamp_ns > stamp_ns:
            self._finish(self._sync.waiting.popleft())

    def _is_due(self, group: Group[Received]) -> bool:
        overdue_s = self._now_s - self.max_pose_wait_s
        if group.since_s <= overdue_s or len(self._sync.waiting) > MAX_WAITING:
            return True
        return (
            all(self.ego.has_reached(image.stamp_ns) for image in group.exposures.values())
            and not self.camera_set.expects_calibration(group.exposures, overdue_s)
            and (self.frames_made > 0 or self.mounts.has_model_frame)
            and (
                group.since_s <= self._now_s - self._scan_wait_s
                or self.scans.have_reached(group.stamp_ns)
            )
        )

    def _finish(self, group: Group[Received]) -> None:
        if group.lap != self._lap:
            self._lap, self._last_stamp_ns = group.lap, 0
            self.restarts["time went back"] += 1
        usable = self.camera_set.usable(group, self._sync.timeline, self._now_s)
        self._blackout.note_frame(group.stamp_ns)
        if len(usable) >= max(self.min_cameras, 1):
            self._make(group, usable, {group.exposures[name].stamp_ns for name in usable})
        elif self.frames_made and self.scans.has_lidar_at(group.stamp_ns):
            self._make(group, {}, {group.stamp_ns})
        else:
            self.dropped["too few cameras"] += 1

    def _make(self, group: Group[Received], usable: Geometries, stamps: set[int]) -> None:
        try:
            frame = self._frame(group, usable, stamps)
        except InputError as error:
            self._pose_fault = str(error)
            self.dropped["no pose"] += 1
            if isinstance(error, NotFinite):
                self.restarts["a pose was not finite"] += 1
            return
        if frame.stamp_ns <= self._last_stamp_ns:
            self.dropped["out of order"] += 1
            return
        self._pose_fault, self._last_stamp_ns, self._made_s = None, frame.stamp_ns, self._now_s
        self.frames_made += 1
        self._ready.append(self.scans.attach(frame))

    def _frame(self, group: Group[Received], usable: Geometries, stamps: set[int]) -> Frame:
        poses, map_from_fixed = self.ego.poses_at(stamps)
        if self._origin not in (None, origin := (self.ego.fixed_frame, self.ego.source)):
            self.restarts["the fixed frame changed"] += 1
        self._origin = origin
        self.fixed_frame, self.map_frame = self.ego.fixed_frame, self.ego.map_frame
        return Frame(
            max(stamps),
            self.camera_set.images(group, usable, poses),
            poses[max(stamps)],
            self.mounts.base_from_model(),
            map_from_fixed,
            missing=tuple(name for name in self.feeds if name not in usable),
            sequence=str(self.restarts.total()),
        )
