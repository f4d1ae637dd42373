"""One way in to every recording."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from sparse4d_ros.errors import InputError, unknown_name
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.recordings.nuscenes.dataroot import Dataroot, is_dataroot
from sparse4d_ros.recordings.nuscenes.scans import DatarootScans
from sparse4d_ros.recordings.time_window import TimeWindow
from sparse4d_ros.sensors.rig import Camera, Rig, load_rig


class Recording(Protocol):
    path: Path
    inputs: list[Path]  # the files and folders that no output may replace
    rig: Rig
    frame_count: int  # an estimate, for progress bars; 0 if unknown

    @property
    def frame_names(self) -> tuple[str, str, str]:
        """Map, fixed and base, once a frame has been read."""

    def __iter__(self) -> Iterator[Frame]: ...


def open_recording(
    path: Path | str,
    *,
    rig: Rig | Path | str | None = None,
    sweeps: bool = False,
    version: str | None = None,
    split: str | None = None,
    scenes: Sequence[str] | None = None,
    start: float = 0.0,
    end: float | None = None,
) -> Recording:
    """A bag of any form, or a dataroot in nuScenes' format, as Frames that are read on demand.

    `start` and `end` are seconds from its first frame.
    """
    if not 0 <= start < (end := math.inf if end is None else end):
        raise InputError(f"the window from {start:g} s to {end:g} s must end after it starts")
    if start or end < math.inf:
        whole = open_recording(
            path, rig=rig, sweeps=sweeps, version=version, split=split, scenes=scenes
        )
        return TimeWindow(whole, start, end)
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if isinstance(rig, Path | str):
        rig = load_rig(rig)
    if is_dataroot(path):
        dataroot = Dataroot(path, version)
        return DatarootRecording(dataroot, dataroot.scene_names(split, scenes), sweeps, rig)
    if version or split or scenes:
        raise InputError(f"{path} is not a dataroot, so it has no version, split or scene")
    from sparse4d_ros.recordings.bags.reader import BagRecording  # dataroots need no bag library

    return BagRecording(path, rig)


class DatarootRecording:
    """A dataroot has its own calibration, so a rig only chooses among its sensors."""

    frame_names = "map", "map", "base_link"

    def __init__(
        self, dataroot: Dataroot, scenes: list[str], sweeps: bool, rig: Rig | None
    ) -> None:
        self.dataroot, self.scenes, self.sweeps = dataroot, scenes, sweeps
        self.path = dataroot.path
        self.inputs = [self.path / name for name in (dataroot.version, "samples", "sweeps", "maps")]
        # Counting sweeps takes grouping them, so the first scene stands for the others.
        keyframes = sum(dataroot.frame_count(scene) for scene in scenes)
        ratio = dataroot.frame_count(scenes[0], sweeps) / dataroot.frame_count(scenes[0])
        self.frame_count = round(keyframes * ratio)
        names = {c.channel.lower(): c.channel for c in dataroot.captures(scenes[0]) if c.intrinsics}
        self._is_restricted = bool(rig and rig.cameras)
        chosen = list(rig.cameras if rig and rig.cameras else names)
        if not any(name.lower() in names for name in chosen):
            raise unknown_name("camera", next(iter(chosen), ""), names.values())
        self.rig = Rig({names.get(name.lower(), name): Camera() for name in chosen})
        self._scans = None
        if rig and rig.range_sensors:
            self.rig = replace(self.rig, lidars=rig.lidars, radars=rig.radars)
            kinds = {name: kind for name, (kind, _) in rig.range_sensors.items()}
            self._scans = DatarootScans(dataroot, kinds, sweeps, rig.body)

    def __iter__(self) -> Iterator[Frame]:
        for scene in self.scenes:
            frames = self.dataroot.frames(scene, self.sweeps)
            frames = map(self._scans.attach, frames) if self._scans else frames
            yield from map(self._restricted, frames) if self._is_restricted else frames

    def _restricted(self, frame: Frame) -> Frame:
        images = tuple(image for image in frame.images if image.name in self.rig.cameras)
        present = {image.name for image in images}
        missing = tuple(name for name in self.rig.cameras if name not in present)
        return replace(frame, images=images, missing=missing)
