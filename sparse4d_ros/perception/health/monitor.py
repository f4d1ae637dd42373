"""Judges each camera by its pictures, and the cameras and the ego pose by each other."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from sparse4d_ros.geometry.cameras import Rgb
from sparse4d_ros.geometry.corrections import Correction
from sparse4d_ros.geometry.frames import CameraImage, Frame, seconds_between
from sparse4d_ros.geometry.poses import yaw_rotations
from sparse4d_ros.perception.continuity import break_between
from sparse4d_ros.perception.health.alarm import DOUBTFUL, LIKELY, PLAIN, Alarm
from sparse4d_ros.perception.health.calibration import SelfCalibration
from sparse4d_ros.perception.health.camera import CameraHealth, Change
from sparse4d_ros.perception.health.looks import Look
from sparse4d_ros.perception.health.panorama import panorama_of
from sparse4d_ros.perception.health.pictures import DAYLIT, Exposure

LOOK_GAP_S = 0.39  # faster cameras are not looked at any oftener
MIN_SIDE_PX, MIN_CELLS = 48, 12  # a picture that shows less is not judged
# Faster traffic that fills a camera's view makes it seem turned round. It can do so beside the
# vehicle, or in a queue.
REVERSED_DEG, ABEAM_SINE, QUEUE_M = 60, 0.5, 1.5


@dataclass(frozen=True)
class Verdict:
    left_out: dict[str, str] = field(default_factory=dict)  # cameras at fault, with the reason
    faults: tuple[str, ...] = ()  # what is wrong and cannot be pinned on one camera
    correction: Correction = field(default_factory=Correction)  # to apply to the frame


class HealthMonitor:
    """Give it every frame of one vehicle, in order. It needs no network."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._cameras: dict[str, CameraHealth] = defaultdict(CameraHealth)
        self._pose = Alarm()
        self._calibration: SelfCalibration | None = None
        self._previous: Frame | None = None
        self._looked_at: Frame | None = None

    def judge(self, frame: Frame, pictures: Mapping[str, Rgb]) -> Verdict:
        """`pictures` are the frame's, decoded, by camera. A camera without one is passed over."""
        self._follow(frame)
        if not (self._calibration and self._calibration.is_for(frame)):
            self._calibration = SelfCalibration(frame)
        calibration = self._calibration
        images = [
            image for image in frame.images if image.name in pictures and _can_be_judged(image)
        ]
        if not self._looked_at or seconds_between(self._looked_at, frame) >= LOOK_GAP_S:
            mounts = {
                i.name: i.base_from_camera for i in calibration.correction.apply(frame).images
            }
            looks = {i.name: Look(i, pictures[i.name], mounts[i.name]) for i in images}
            if trusted := self._look(frame, looks):
                calibration.learn(trusted)
        left_out, faults = self._faults(images, pictures)
        return Verdict(left_out, (*faults, *calibration.faults), calibration.correction)

    def _follow(self, frame: Frame) -> None:
        """Another drive starts afresh. After a jump of the pose, the faults found still stand."""
        previous = self._previous
        if previous and (
            frame.sequence != previous.sequence or frame.stamp_ns <= previous.stamp_ns
        ):
            self.reset()
        elif previous and break_between(previous, frame, math.inf):
            for camera in self._cameras.values():
                camera.forget_places()
        self._previous = frame

    def _faults(
        self, images: list[CameraImage], pictures: Mapping[str, Rgb]
    ) -> tuple[dict[str, str], list[str]]:
        cameras = {image.name: self._cameras[image.name] for image in images}
        left_out = {name: camera.fault for name, camera in cameras.items() if camera.fault}
        faults = [self._pose.reason] if self._pose.reason else []
        stale = [
            image.name
            for image in images
            if cameras[image.name].repeats.is_stale(pictures[image.name], image.fixed_from_base)
            and not cameras[image.name].blind.reason
        ]
        if len(stale) > len(images) / 2:
            faults.append("the cameras repeat old pictures, or the ego pose moves by itself")
        else:
            left_out |= dict.fromkeys(stale, "it repeats old pictures under fresh stamps")
        if left_out and len(left_out) == len(pictures):
            faults.append("no camera can see")
        return left_out, faults

    def _look(self, frame: Frame, looks: dict[str, Look]) -> dict[str, Change]:
        """Returns the changes that can be calibrated from."""
        weight, self._looked_at = PLAIN if self._looked_at else 1, frame
        exposures = {name: Exposure(look) for name, look in looks.items()}
        is_all_blank = len(looks) > 1 and all(each.is_blank for each in exposures.values())
        changes = {}
        for name, look in looks.items():
            camera = self._cameras[name]
            if fault := exposures[name].fault(is_no_wall=is_all_blank):
                camera.blind.suspect(fault, weight)
            else:
                camera.blind.acquit()
            if (change := camera.advance(look)) and not fault:
                changes[name] = change
        if not (changes and self._judge_pose(list(changes.values()))):
            return {}
        self._judge_mounts(changes)
        level = float(np.median([each.level for each in exposures.values()]))
        for name, change in changes.items():
            self._cameras[name].judge_stuck(change, exposures[name], level * (level > DAYLIT))
        return {
            name: change
            for name, change in changes.items()
            if change.flow.is_driving
            and not (change.flow.turned_deg or change.is_slight or self._cameras[name].fault)
        }

    def _judge_pose(self, changes: list[Change]) -> bool:
        """The pose is at fault if nearly every camera says so. Returns whether it is not."""
        standing = [each for each in changes if each.stands_while_driving]
        against = [each for each in changes if each.flow.disagrees or each in standing]
        agreeing = sum(each.flow.agrees for each in changes if each not in against)
        if len(against) < max(len(changes) / 2, 3 * agreeing):
            self._pose.acquit() if agreeing > len(against) else self._pose.abstain()
            return True
        if len(standing) > len(against) / 2:
            reason = "the ego pose moves, but the pictures stand still"
        elif any(each.flow.is_driving for each in changes):
            reason = "the pictures do not move as the ego pose says: it or the rig is wrong"
        else:
            reason = "the ego pose stands still, but the pictures show the vehicle moving"
        self._pose.suspect(reason, LIKELY if standing or _face_both_ways(against) else DOUBTFUL)
        return False

    def _judge_mounts(self, changes: dict[str, Change]) -> None:
        turned = [each for each in changes.values() if each.flow.turned_deg and not each.is_slight]
        for name, change in changes.items():
            alarm = self._cameras[name].turned
            if change in turned:
                # Traffic can fill any one view, and a swap turns two.
                is_pair = len(turned) > 1 and not _could_be_traffic(change)
                is_clear = is_pair or _face_both_ways(turned)
                alarm.suspect(_turned_reason(name, changes), LIKELY if is_clear else DOUBTFUL)
            elif change.flow.is_driving and change.flow.passing > 5 + change.flow.astray / 4:
                alarm.acquit()
            else:
                alarm.abstain()


def _can_be_judged(image: CameraImage) -> bool:
    is_tiny = min(image.intrinsics.width, image.intrinsics.height) < MIN_SIDE_PX
    return not is_tiny and panorama_of(image).seen_cells.sum() >= MIN_CELLS


def _face_both_ways(changes: list[Change]) -> bool:
    """A bus can fill the view to one side, but not to two."""
    headings = np.array([change.look.heading[:2] for change in changes])
    return bool((headings @ headings.T).min() < 0)


def _could_be_traffic(change: Change) -> bool:
    is_near = abs(change.look.heading[1]) > ABEAM_SINE or change.flow.travel_m < QUEUE_M
    return is_near and abs(change.flow.turned_deg) > REVERSED_DEG


def _turned_reason(name: str, changes: dict[str, Change]) -> str:
    heading = yaw_rotations(np.radians(changes[name].flow.turned_deg)) @ changes[name].look.heading
    nearest = max(changes, key=lambda other: changes[other].look.heading @ heading)
    guess = "has it been knocked?" if nearest == name else f"is it swapped with {nearest}?"
    return f"its pictures do not move as its calibration says; {guess}"
