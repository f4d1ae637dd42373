"""A dataroot's images and lidar turns, and how they become Frames."""

import logging
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.frames import CameraImage, Frame, Picture
from sparse4d_ros.geometry.poses import Pose
from sparse4d_ros.sensors.plausibility import check_rig
from sparse4d_ros.sensors.poses.model_frame import model_frame_fault, virtual_model_frame
from sparse4d_ros.sensors.sync.grouping import group_exposures

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Capture:
    """One image, or one turn of the lidar."""

    channel: str
    stamp_ns: int
    path: Path
    intrinsics: Intrinsics | None  # None for the lidar
    base_from_sensor: Pose
    map_from_base: Pose
    token: str | None  # the sample, if this belongs to a keyframe

    @property
    def has_points(self) -> bool:
        return self.intrinsics is None and self.path.is_file() and self.path.stat().st_size > 0


Exposure: TypeAlias = list[Capture]


@dataclass(frozen=True, eq=False)
class Scene:
    name: str
    cameras: tuple[str, ...]
    base_from_model: Pose

    @staticmethod
    def of(name: str, sensors: list[Capture]) -> "Scene":
        """From one capture of each of its sensors."""
        cameras = {one.channel: one.base_from_sensor for one in sensors if one.intrinsics}
        if not cameras:
            raise InputError(f"{name} has no camera in sample_data")
        lenses = {one.channel: one.intrinsics for one in sensors if one.intrinsics}
        try:
            check_rig({channel: (lenses[channel], cameras[channel]) for channel in cameras})
        except InputError as error:
            raise InputError(f"{name} cannot be used as it is:\n  {error}") from None
        if lidar := lidar_of(sensors):
            fault = model_frame_fault(lidar.base_from_sensor)
            if not fault:
                return Scene(name, tuple(cameras), lidar.base_from_sensor)
            log.warning("%s: a virtual model frame replaces %s: %s", name, lidar.channel, fault)
        return Scene(name, tuple(cameras), virtual_model_frame(cameras.values()))

    def frame(self, exposure: Exposure, images: bool = True) -> Frame:
        if not exposure:
            raise InputError(f"a sample of {self.name} has no row in sample_data")
        moment = moment_of(exposure)
        found = self._read_images(exposure) if images else {}
        return Frame(
            moment.stamp_ns,
            tuple(found[name] for name in self.cameras if name in found),
            moment.map_from_base,
            self.base_from_model,
            missing=tuple(name for name in self.cameras if name not in found),
            sequence=self.name,
            token=moment.token,
        )

    def _read_images(self, exposure: Exposure) -> dict[str, CameraImage]:
        images, lost = {}, []
        for capture in exposure:
            if capture.intrinsics and capture.path.is_file():
                images[capture.channel] = CameraImage(
                    capture.channel,
                    capture.stamp_ns,
                    Picture(capture.path.read_bytes(), "compressed"),
                    capture.intrinsics,
                    capture.base_from_sensor,
                    capture.map_from_base,
                )
            elif capture.intrinsics:
                lost.append(capture.path)
        if lost and not images:
            raise InputError(f"the images of {self.name} are missing, such as {lost[0]}")
        for path in lost:
            log.warning("%s is missing; its frame goes without that camera", path)
        return images


def lidar_of(exposure: Exposure) -> Capture | None:
    return next((capture for capture in exposure if capture.intrinsics is None), None)


def moment_of(exposure: Exposure) -> Capture:
    """What gives a frame its stamp and pose: the lidar, as in training, or the newest image."""
    return lidar_of(exposure) or max(exposure, key=lambda capture: capture.stamp_ns)


def sweep_exposures(captures: list[Capture]) -> list[Exposure]:
    """The exposures between a scene's keyframes, which the tables leave ungrouped."""
    images: dict[str, dict[int, Capture]] = defaultdict(dict)
    for capture in captures:
        if capture.intrinsics:
            images[capture.channel][capture.stamp_ns] = capture
    groups = group_exposures({name: list(by_stamp) for name, by_stamp in images.items()})
    exposures = [[images[name][stamp] for name, stamp in group.items()] for group in groups]
    return [exposure for exposure in exposures if not any(image.token for image in exposure)]
