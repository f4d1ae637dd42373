"""All of a rig's cameras: which of them can be used in a frame, and why the others cannot."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.frames import CameraImage
from sparse4d_ros.geometry.poses import Pose
from sparse4d_ros.sensors.cameras.feed import (
    CameraFault,
    CameraFeed,
    CameraReport,
    CameraState,
    Received,
)
from sparse4d_ros.sensors.plausibility import twin_faults
from sparse4d_ros.sensors.poses.mounts import Mounts
from sparse4d_ros.sensors.rig import Rig
from sparse4d_ros.sensors.sync.grouping import Exposure
from sparse4d_ros.sensors.sync.synchronizer import Group
from sparse4d_ros.sensors.sync.timeline import Timeline

Geometries: TypeAlias = dict[str, tuple[Intrinsics, Pose]]  # and base_from_camera, by name


class CameraSet:
    def __init__(self, rig: Rig, mounts: Mounts, in_background: bool) -> None:
        self.feeds = {
            name: CameraFeed(name, camera, mounts, rig.allow_repeated_pictures, in_background)
            for name, camera in rig.cameras.items()
        }
        self._seen: Geometries = {}

    def take(self, now_s: float) -> list[Exposure[Received]]:
        return [exposure for feed in self.feeds.values() for exposure in feed.take(now_s)]

    def reports(self, now_s: float) -> dict[str, CameraReport]:
        return {name: feed.report(now_s) for name, feed in self.feeds.items()}

    def expects_calibration(self, names: Iterable[str], started_after_s: float) -> bool:
        """CameraInfo and TF may trail a camera's first images. They are not awaited after that."""
        feeds = (self.feeds[name] for name in names)
        return any(f.first_arrival_s > started_after_s and not f.is_calibrated for f in feeds)

    def usable(
        self, group: Group[Received], timeline: Timeline[Received], now_s: float
    ) -> Geometries:
        """The cameras whose image in this group is good. The others are counted."""
        for name in self.feeds.keys() - group.exposures.keys():
            self.feeds[name].count_absent(timeline.offset_s(name), now_s)
        return self._judge({name: e.content for name, e in group.exposures.items()}, now_s)

    def images(
        self, group: Group[Received], usable: Geometries, poses: dict[int, Pose]
    ) -> tuple[CameraImage, ...]:
        """`poses` are fixed_from_base, by stamp."""
        exposures = (group.exposures[name] for name in usable)
        return tuple(
            CameraImage(
                name,
                e.stamp_ns,
                e.content.picture,
                *usable[name],
                poses[e.stamp_ns],
                self.feeds[name].body,
            )
            for name, e in zip(usable, exposures, strict=True)
        )

    def faults_in(self, samples: Mapping[str, Iterable[Any]]) -> list[str]:
        """What would stop these first images of each camera from ever being used."""
        images: dict[str, Received] = {}
        for name, messages in samples.items():
            for message in messages:
                self.feeds[name].receive(message, 0.0)
                for exposure in self.feeds[name].take(0.0):
                    images[name] = exposure.content
                if name in images and not images[name].fault:
                    break
        usable = self._judge(images, 0.0)
        faults = [
            f for name in samples if name not in usable and (f := self.feeds[name].last_fault)
        ]
        return faults if faults or usable else ["no camera has an image"]

    def _judge(self, images: dict[str, Received], now_s: float) -> Geometries:
        usable, frames = {}, [feed.frame for feed in self.feeds.values()]
        for name, feed in self.feeds.items():
            try:
                if name in images:
                    usable[name] = feed.geometry(images[name], frames.count(feed.frame) > 1)
            except CameraFault as fault:
                feed.count_fault(fault.state, str(fault), now_s)
        self._seen |= usable
        twins = twin_faults(self._seen)
        for name in usable:
            if name in twins:
                self.feeds[name].count_fault(CameraState.MISCONFIGURED, twins[name], now_s)
            else:
                self.feeds[name].count_used()
        return {name: geometry for name, geometry in usable.items() if name not in twins}
