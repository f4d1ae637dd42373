"""One camera's messages, its calibration, and its health."""

import math
from collections import deque
from dataclasses import dataclass
from enum import Enum
from typing import Any

import numpy as np

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.frames import Picture
from sparse4d_ros.geometry.poses import Pose
from sparse4d_ros.messages.reading import NS_PER_S, frame_of, stamp_of
from sparse4d_ros.sensors.cameras.camera_info import LensCalibration
from sparse4d_ros.sensors.cameras.unpacking import Unpacked, Unpacker
from sparse4d_ros.sensors.images import picture_size
from sparse4d_ros.sensors.poses.mounts import Mounts
from sparse4d_ros.sensors.rig import Camera
from sparse4d_ros.sensors.sync.grouping import SILENT_AFTER, Exposure

FAULT_SHOWN_S = 1.5  # so that diagnostics on a timer see a single bad image
SILENCE_S = 1.0


class CameraState(Enum):
    OK = "ok"
    WAITING = "waiting"  # for its first image, its CameraInfo, its transform or a keyframe
    SILENT = "silent"
    FROZEN = "frozen"
    OTHER_CLOCK = "on another clock"
    CORRUPT = "corrupt"
    MISCONFIGURED = "misconfigured"


class CameraFault(InputError):
    def __init__(self, state: CameraState, cause: str) -> None:
        super().__init__(cause)
        self.state = state


@dataclass(frozen=True)
class CameraReport:
    state: CameraState
    detail: str
    rate_hz: float
    received: int
    used: int
    missed: int  # frames made without it
    lost: int  # of those, the ones whose image never came although the camera carried on


@dataclass(frozen=True, eq=False)
class Received:
    """A bad image is still grouped, so that its frame does not wait for it."""

    picture: Picture
    size: tuple[int, int]
    fault: tuple[CameraState, str] | None = None


class CameraFeed:
    def __init__(
        self, name: str, camera: Camera, mounts: Mounts, allow_repeats: bool, in_background: bool
    ) -> None:
        self.name, self.body = name, camera.body
        self.first_arrival_s = math.inf
        self._camera, self._mounts, self._allow_repeats = camera, mounts, allow_repeats
        self._lens = camera.stated_lens(name)
        self._unpacker = Unpacker(name, camera.bits, in_background)
        self._image_frame = self._info_frame = ""
        self._previous: Exposure[Received] | None = None
        self._arrivals_s: deque[float] = deque(maxlen=25)
        self._fault, self._fault_s = (CameraState.OK, ""), -math.inf
        self._received = self._used = self._missed = self._lost = self._absences = 0
        self._gaps = self._span_ns = 0

    @property
    def stamp_rate_hz(self) -> float:
        """Over everything received, and by the stamps, where a report goes by recent arrivals."""
        return self._gaps * NS_PER_S / max(self._span_ns, 1)

    @property
    def frame(self) -> str:
        return self._camera.frame or self._image_frame or self._info_frame or self.name

    def add_info(self, info: Any) -> None:
        self._info_frame = frame_of(info)
        lens = LensCalibration.from_message(info)
        if self._camera.camera_info_topic and lens != self._lens:
            self._lens = lens

    def receive(self, image: Any, now_s: float) -> None:
        self._received += 1
        self._arrivals_s.append(now_s)
        self.first_arrival_s = min(self.first_arrival_s, now_s)
        self._image_frame = frame_of(image)
        if not stamp_of(image):
            cause = "its images have stamp 0, so they match neither poses nor other cameras"
            self._note(CameraState.MISCONFIGURED, cause, now_s)
            return
        stamp_ns = stamp_of(image) + round(self._camera.time_offset * NS_PER_S)
        if not self._unpacker.add(image, stamp_ns):
            self._note(CameraState.SILENT, "this computer cannot decode it fast enough", now_s)
        elif self._unpacker.awaits_keyframe:
            cause = "its video awaits a keyframe, as it was joined late or lost a packet"
            self._note(CameraState.WAITING, cause, now_s)

    def take(self, now_s: float) -> list[Exposure[Received]]:
        """The images received, as far as they are unpacked."""
        exposures = []
        for unpacked in self._unpacker.take():
            gap_ns = unpacked.stamp_ns - self._previous.stamp_ns if self._previous else 0
            if 0 < gap_ns < 2 * NS_PER_S:
                self._gaps, self._span_ns = self._gaps + 1, self._span_ns + gap_ns
            # In video, a scene at rest may rightly repeat to the byte.
            must_differ = gap_ns > 0 and not (self._allow_repeats or unpacked.is_video)
            received = self._inspect(unpacked, must_differ)
            self._previous = Exposure(self.name, unpacked.stamp_ns, now_s, received)
            exposures.append(self._previous)
        return exposures

    @property
    def is_calibrated(self) -> bool:
        """Whether both its lens and its place on the vehicle are known."""
        is_placed = self._camera.extrinsics or self._mounts.base_from(self.frame) is not None
        return bool(self._lens and is_placed)

    def geometry(self, received: Received, shares_frame: bool) -> tuple[Intrinsics, Pose]:
        """The image's intrinsics and base_from_camera, or a CameraFault if it cannot be used."""
        camera, lens = self._camera, self._lens
        if received.fault:
            raise CameraFault(*received.fault)
        try:
            pose = self._mounts.base_from_camera(self.name, self.frame)
            image = camera.is_rectified, received.size, camera.cropped
            intrinsics = lens.intrinsics(*image) if lens else None
        except InputError as error:
            raise CameraFault(CameraState.MISCONFIGURED, str(error)) from None
        if lens is None or intrinsics is None or pose is None:
            raise CameraFault(CameraState.WAITING, self._lacks(pose is None))
        if shares_frame and not camera.extrinsics:  # as ROS's stereo pairs do
            pose = pose.copy()
            pose[:3, 3] += lens.baseline_m * pose[:3, 0]
        return intrinsics, pose @ lens.camera_from_rectified if camera.is_rectified else pose

    @property
    def last_fault(self) -> str | None:
        return self.describe(self._fault[1]) if self._fault[1] else None

    def count_used(self) -> None:
        self._used += 1
        self._lost += self._absences if self._absences < SILENT_AFTER and self._used > 1 else 0
        self._absences = 0
        if self._fault[0] in (CameraState.WAITING, CameraState.SILENT):
            self._fault_s = -math.inf

    def count_absent(self, offset_s: float | None, now_s: float) -> None:
        if offset_s is not None:
            cause = f"its stamps are {offset_s:+.1f} s from the other cameras'"
            self.count_fault(CameraState.OTHER_CLOCK, cause, now_s)
            return
        self._missed += 1
        self._absences += 1
        is_heard = bool(self._arrivals_s) and now_s - self._arrivals_s[-1] < SILENCE_S
        if self._absences >= SILENT_AFTER and is_heard and now_s - self._fault_s > FAULT_SHOWN_S:
            self._note(CameraState.SILENT, "its images do not come in time for their frames", now_s)

    def count_fault(self, state: CameraState, cause: str, now_s: float) -> None:
        self._missed += 1
        self._note(state, cause, now_s)

    def report(self, now_s: float) -> CameraReport:
        state, cause, rate_hz = *self._fault, 0.0
        arrivals = self._arrivals_s
        if not arrivals:
            state, cause = CameraState.WAITING, "no image has come"
        elif now_s - arrivals[-1] > SILENCE_S:
            state, cause = CameraState.SILENT, f"no image for {now_s - arrivals[-1]:.1f} s"
        else:
            rate_hz = (len(arrivals) - 1) / max(arrivals[-1] - arrivals[0], 1e-3)
            if now_s - self._fault_s > FAULT_SHOWN_S:
                state = CameraState.OK
        detail = "" if state is CameraState.OK else self.describe(cause)
        counts = self._received, self._used, self._missed, self._lost
        return CameraReport(state, detail, rate_hz, *counts)

    def describe(self, cause: str) -> str:
        return f"{self.name} ({self._camera.topic}): {cause}"

    def _note(self, state: CameraState, cause: str, now_s: float) -> None:
        self._fault, self._fault_s = (state, cause), now_s

    def _inspect(self, unpacked: Unpacked, must_differ: bool) -> Received:
        try:
            if isinstance(picture := unpacked.picture, InputError):
                raise picture
            size = picture_size(picture)
        except InputError as error:
            return Received(Picture(b"", ""), (0, 0), (CameraState.CORRUPT, str(error)))
        if must_differ and self._previous and _same_bytes(self._previous.content.picture, picture):
            cause = "it repeats one picture under fresh stamps"
            return Received(picture, size, (CameraState.FROZEN, cause))
        return Received(picture, size)

    def _lacks(self, extrinsics: bool) -> str:
        causes = []
        if self._lens is None:
            causes.append(
                f"there is no CameraInfo on {self._camera.camera_info_topic}, "
                "and no 'intrinsics' or 'calibration_file' in the rig file"
            )
        if extrinsics:
            causes.append(
                f"TF has no transform from {self._mounts.base_frame} to {self.frame}, "
                "and the rig file has no 'extrinsics' or 'urdf' for it"
            )
        return "; ".join(causes)


def _same_bytes(one: Picture, other: Picture) -> bool:
    """A real sensor's noise never repeats. A sample settles nearly every case at once."""
    a, b = np.frombuffer(one.data, np.uint8), np.frombuffer(other.data, np.uint8)
    return len(a) == len(b) and np.array_equal(a[::4099], b[::4099]) and np.array_equal(a, b)
