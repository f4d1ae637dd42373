"""What a recording shows of its rig: each camera's timing, and what the pictures contradict."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from statistics import median

import numpy as np

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.corrections import Correction
from sparse4d_ros.geometry.frames import CameraImage, Frame, seconds_between
from sparse4d_ros.geometry.poses import quaternion_of
from sparse4d_ros.messages.standard_topics import BASE, image_topic
from sparse4d_ros.perception.continuity import break_between
from sparse4d_ros.perception.health.monitor import LOOK_GAP_S, HealthMonitor, Verdict
from sparse4d_ros.recordings.bags.reader import BagRecording
from sparse4d_ros.recordings.opening import Recording
from sparse4d_ros.sensors.poses.model_frame import ground_under
from sparse4d_ros.sensors.rig import Camera, Placement, Rig
from sparse4d_ros.views.inputs import ViewMaker

LASTING_SHARE = 0.25  # of the recording: a shorter fault that clears is no fault of the rig's


@dataclass
class CameraTiming:
    image: CameraImage | None = None  # its first that decodes
    frames: int = 0  # that it is in
    offsets_ns: deque[int] = field(default_factory=lambda: deque(maxlen=1000))
    stamps_ns: deque[int] = field(default_factory=lambda: deque(maxlen=1000))

    @property
    def offset_ms(self) -> float:
        """From its frame's stamp."""
        return median(self.offsets_ns) / 1e6

    @property
    def rate_hz(self) -> float:
        gaps_s = np.diff(self.stamps_ns) / 1e9
        gaps_s = gaps_s[(gaps_s > 0) & (gaps_s < 2)]  # the others lie between scenes
        return float(1 / gaps_s.mean()) if len(gaps_s) else 0.0


class RigSurvey:
    """Reads all the `frames` of a recording, and decodes two or three a second."""

    def __init__(self, recording: Recording, frames: Iterable[Frame], views: ViewMaker) -> None:
        self.recording = recording
        self.frames = 0
        self.cameras = defaultdict[str, CameraTiming](CameraTiming)
        self.breaks: list[str] = []  # the first few
        self.correction = Correction()
        self._looks, self._most_pictures = 0, 0
        self._faults = Counter[str]()
        self._standing: list[str] = []
        monitor, previous, looked_at = HealthMonitor(), None, None
        for frame in frames:
            self._time(frame, previous)
            if not looked_at or not 0 < seconds_between(looked_at, frame) < LOOK_GAP_S:
                pictures, undecoded = views.decode(looked_at := frame)
                self._note(frame, list(pictures), undecoded, monitor.judge(frame, pictures))
            previous = frame
        if not self._most_pictures:
            raise InputError(f"{recording.path} has no image that decodes")

    @property
    def lasting_faults(self) -> list[str]:
        """Those of a good part of the recording, and those that have not cleared by its end."""
        return [
            fault
            for fault, looks in self._faults.items()
            if looks >= LASTING_SHARE * self._looks or fault in self._standing
        ]

    @property
    def passing_faults(self) -> dict[str, float]:
        """Each with its share of the recording."""
        lasting = self.lasting_faults
        return {f: looks / self._looks for f, looks in self._faults.items() if f not in lasting}

    @property
    def images(self) -> dict[str, CameraImage]:
        """Of the cameras that gave one, in the rig's order."""
        firsts = {name: self.cameras[name].image for name in self.recording.rig.cameras}
        return {name: image for name, image in firsts.items() if image}

    def corrected_rig(self) -> Rig:
        """For a dataroot, the rig of the bag that `convert` makes of it."""
        ground_z = ground_under(self.example.base_from_model)
        if isinstance(self.recording, BagRecording):
            rig, mounts = self.recording.rig, self.recording.assembler.mounts
            cameras = {name: _shortest(camera) for name, camera in rig.cameras.items()}
            rig = replace(rig, model_frame=mounts.model_frame, ground_z=mounts.ground_z)
        else:
            cameras = {name: Camera(f"/{image_topic(name, i)}") for name, i in self.images.items()}
            rig = Rig({}, BASE, ground_z=round(ground_z, 3) or None)
        turned = tuple(i for name, i in self.images.items() if name in self.correction.turns)
        for image in self.correction.apply(replace(self.example, images=turned)).images:
            x, y, z = image.base_from_camera[:3, 3].round(4).tolist()
            i, j, k, w = quaternion_of(image.base_from_camera).round(6).tolist()
            placement = Placement((x, y, z), (i, j, k, w))
            cameras[image.name] = replace(cameras[image.name], extrinsics=placement)
        if rise_m := self.correction.ground_m:
            rig = replace(rig, model_frame=None, ground_z=round(ground_z + rise_m, 3))
        return replace(rig, cameras=cameras)

    def _time(self, frame: Frame, previous: Frame | None) -> None:
        self.frames += 1
        if previous and len(self.breaks) < 10 and (reason := break_between(previous, frame)):
            self.breaks.append(f"at frame {self.frames}, {reason}")
        for image in frame.images:
            timing = self.cameras[image.name]
            timing.frames += 1
            timing.offsets_ns.append(image.stamp_ns - frame.stamp_ns)
            timing.stamps_ns.append(image.stamp_ns)

    def _note(
        self, frame: Frame, decoded: list[str], undecoded: dict[str, str], verdict: Verdict
    ) -> None:
        self._looks += 1
        self._standing = [*(f"{n}: {why}" for n, why in verdict.left_out.items()), *verdict.faults]
        self._faults.update([*self._standing, *(f"{n}: {why}" for n, why in undecoded.items())])
        if verdict.correction.is_measured:
            self.correction = verdict.correction
        if len(decoded) > self._most_pictures:
            self.example, self._most_pictures = frame, len(decoded)
        for image in frame.images:
            if image.name in decoded and not self.cameras[image.name].image:
                self.cameras[image.name].image = image


def _shortest(camera: Camera) -> Camera:
    plain = replace(camera, info_topic=None)
    return plain if plain.camera_info_topic == camera.camera_info_topic else camera
