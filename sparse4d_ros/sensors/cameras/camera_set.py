"""All of a rig's cameras: which of them can be used in a frame, and why the others cannot."""

from collections.abc import Iterable
from typing import Any

from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.poses import Pose
from sparse4d_ros.sensors.cameras.feed import CameraFault, CameraFeed, CameraReport, Received
from sparse4d_ros.sensors.poses.mounts import Mounts
from sparse4d_ros.sensors.rig import Rig
from sparse4d_ros.sensors.sync.synchronizer import Group
from sparse4d_ros.sensors.sync.timeline import Timeline


class CameraSet:
    def __init__(self, rig: Rig, mounts: Mounts) -> None:
        self.feeds = {
            name: CameraFeed(name, camera, mounts, rig.allow_repeated_pictures)
            for name, camera in rig.cameras.items()
        }

    def reports(self, now_s: float) -> dict[str, CameraReport]:
        return {name: feed.report(now_s) for name, feed in self.feeds.items()}

    def expects_calibration(self, names: Iterable[str], started_after_s: float) -> bool:
        """CameraInfo and TF may trail a camera's first images. They are not awaited after that."""
        feeds = (self.feeds[name] for name in names)
        return any(f.first_arrival_s > started_after_s and not f.is_calibrated for f in feeds)

    def usable(
        self, group: Group[Received], timeline: Timeline[Received], now_s: float
    ) -> dict[str, tuple[Intrinsics, Pose]]:
        """The intrinsics and base_from_camera of each good image. The others are counted."""
        usable = {}
        for name, feed in self.feeds.items():
            if name not in group.exposures:
                feed.count_absent(timeline.offset_s(name), now_s)
                continue
            try:
                usable[name] = feed.geometry(group.exposures[name].content)
                feed.count_used()
            except CameraFault as fault:
                feed.count_fault(fault.state, str(fault), now_s)
        return usable

    def faults_in(self, samples: dict[str, list[Any]]) -> list[str]:
        """What would stop these first images of each camera from ever being used."""
        if not any(samples.values()):
            return ["no camera has an image"]
        return [fault for name in samples if (fault := self.feeds[name].fault_in(samples[name]))]
