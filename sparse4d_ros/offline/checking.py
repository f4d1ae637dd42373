"""What a recording's rig is like, and how far it is from the one that the model knows."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, replace
from statistics import median

import numpy as np

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.frames import CameraImage, Frame
from sparse4d_ros.geometry.poses import invert
from sparse4d_ros.messages.standard_topics import BASE, image_topic
from sparse4d_ros.network.spec import InputSpec
from sparse4d_ros.perception.continuity import break_between
from sparse4d_ros.recordings.bags.reader import BagRecording
from sparse4d_ros.recordings.opening import Recording
from sparse4d_ros.sensors.poses.model_frame import distance_from_nuscenes, ground_under
from sparse4d_ros.sensors.rig import Camera, Rig
from sparse4d_ros.views.inputs import decode_checked
from sparse4d_ros.views.view import View, fit_view

NEAR_M, NEAR_DEG = 0.3, 10.0
NUSCENES_CAMERAS = 6


@dataclass(frozen=True, eq=False)
class CameraCheck:
    image: CameraImage  # its first that decodes
    frame: Frame
    view: View
    rate_hz: float
    offset_ms: float  # from the frame's stamp
    frames: int  # that it is in

    @property
    def horizon_row(self) -> float:
        """In the network's input, in the principal point's column."""
        _, up_y, up_z = self.image.base_from_camera[2, :3]
        lens = self.view.intrinsics
        return float(lens.cy - lens.fy * up_z / up_y) if up_y else math.inf

    @property
    def distance(self) -> tuple[float, float]:
        """Metres and degrees from the nearest of nuScenes' cameras."""
        pose = invert(self.frame.base_from_model) @ self.image.base_from_camera
        return distance_from_nuscenes(pose)

    def differences(self, spec: InputSpec) -> list[str]:
        (metres, degrees), (top, bottom), view = self.distance, spec.horizon_row, self.view
        columns = min(view.scaled[0], view.left + view.width) - max(view.left, 0)
        rows = min(view.scaled[1], view.top + view.height) - max(view.top, 0)
        filled = columns * rows / (view.width * view.height)
        found = {
            f"is {metres:.1f} m from its place in training": metres > NEAR_M,
            f"looks {degrees:.0f} degrees away from any camera in training": degrees > NEAR_DEG,
            "is not upright": self.image.base_from_camera[2, 1] > -0.5,
            f"has its horizon outside rows {top:.0f} to {bottom:.0f}": not (
                top - 1 <= self.horizon_row <= bottom + 1
            ),
            f"fills only {filled:.0%} of the input": filled < 0.9,
        }
        return [text for text, applies in found.items() if applies]


@dataclass(frozen=True, eq=False)
class Check:
    cameras: dict[str, CameraCheck]
    unseen: list[str]  # the rig's cameras that gave no image
    frames: int
    without_pose: int  # exposures that made no frame for want of one
    breaks: list[str]  # the first few
    live_rig: Rig

    @property
    def ground_z(self) -> float:
        return self.live_rig.ground_z or 0.0

    def differences(self, spec: InputSpec) -> list[str]:
        found = [f"{n} {text}" for n, c in self.cameras.items() for text in c.differences(spec)]
        if len(self.cameras) != NUSCENES_CAMERAS:
            found.insert(0, f"the camera count is {len(self.cameras)}, not {NUSCENES_CAMERAS}")
        return found


def check_recording(recording: Recording, frames: Iterable[Frame], spec: InputSpec) -> Check:
    """`frames` are the recording's."""
    firsts: dict[str, tuple[CameraImage, Frame]] = {}
    timings = defaultdict[str, _Timing](_Timing)
    previous, count, breaks = None, 0, list[str]()
    for count, frame in enumerate(frames, start=1):
        if previous and len(breaks) < 10 and (reason := break_between(previous, frame)):
            breaks.append(f"at frame {count}, {reason}")
        for image in frame.images:
            timings[image.name].add(image.stamp_ns, frame.stamp_ns)
            if image.name not in firsts and _decodes(image):
                firsts[image.name] = image, frame
        previous = frame
    if not firsts:
        raise InputError(f"{recording.path} has no image that decodes")

    assembler = recording.assembler if isinstance(recording, BagRecording) else None
    cameras = {}
    for name in (name for name in recording.rig.cameras if name in firsts):
        (image, frame), timing = firsts[name], timings[name]
        view = fit_view(image.intrinsics, image.base_from_camera, spec)
        rate_hz = assembler.feeds[name].stamp_rate_hz if assembler else timing.rate_hz
        offset_ms = median(timing.offsets_ns) / 1e6
        cameras[name] = CameraCheck(image, frame, view, rate_hz, offset_ms, timing.count)
    unseen = [name for name in recording.rig.cameras if name not in cameras]
    without_pose = assembler.dropped["no pose"] if assembler else 0
    return Check(cameras, unseen, count, without_pose, breaks, _live_rig(recording, cameras))


class _Timing:
    def __init__(self) -> None:
        self.count = 0
        self.offsets_ns = deque[int](maxlen=1000)
        self._stamps_ns = deque[int](maxlen=1000)

    def add(self, stamp_ns: int, frame_ns: int) -> None:
        self.count += 1
        self.offsets_ns.append(stamp_ns - frame_ns)
        self._stamps_ns.append(stamp_ns)

    @property
    def rate_hz(self) -> float:
        gaps_s = np.diff(self._stamps_ns) / 1e9
        gaps_s = gaps_s[(gaps_s > 0) & (gaps_s < 2)]  # the others lie between scenes
        return float(1 / gaps_s.mean()) if len(gaps_s) else 0.0


def _decodes(image: CameraImage) -> bool:
    try:
        decode_checked(image)
    except InputError:
        return False
    return True


def _live_rig(recording: Recording, checks: dict[str, CameraCheck]) -> Rig:
    """For a dataroot, the rig of the bag that `convert` makes of it."""
    if isinstance(recording, BagRecording):
        mounts = recording.assembler.mounts
        cameras = {name: _shortest(camera) for name, camera in recording.rig.cameras.items()}
        found = {"model_frame": mounts.model_frame, "ground_z": mounts.ground_z}
        return replace(recording.rig, cameras=cameras, **found)  # type: ignore[arg-type]
    cameras = {name: Camera(f"/{image_topic(name, c.image)}") for name, c in checks.items()}
    ground_z = ground_under(next(iter(checks.values())).frame.base_from_model)
    return Rig(cameras, BASE, ground_z=round(ground_z, 3) or None)


def _shortest(camera: Camera) -> Camera:
    plain = replace(camera, info_topic=None)
    return plain if plain.camera_info_topic == camera.camera_info_topic else camera
