"""A bag as a stream of Frames, through the same assembler as the node's."""

import logging
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.messages.reading import NS_PER_S, stamp_of, transforms_of
from sparse4d_ros.recordings.bags.discovery import discover_rig, scan_topics
from sparse4d_ros.recordings.bags.storage import Storage
from sparse4d_ros.recordings.bags.survey import Survey
from sparse4d_ros.recordings.bags.topics import Kind, Topic
from sparse4d_ros.sensors.assembler import Assembler
from sparse4d_ros.sensors.poses.history import PoseHistory
from sparse4d_ros.sensors.rig import Rig

log = logging.getLogger(__name__)

WAIT_S = 1.2  # for a late image or pose: enough for poses at 1 Hz
SCAN_WAIT_S = 0.15  # a lidar's turn is logged after the images that it belongs to
PAUSE_NS = 2 * NS_PER_S


class BagRecording:
    """Opening it checks that every camera can be used. It can be iterated more than once."""

    def __init__(self, path: Path, rig: Rig | None = None) -> None:
        self.path = path
        self.log_ns = 0  # of the last message that the latest iteration has read
        self.skips: Callable[[str, int], bool] | None = None  # images, by topic and stamp
        self.storage = Storage(path)
        self._survey = Survey(self.storage)
        self.inputs = [*self.storage.paths, self.storage.paths[0].with_name("metadata.yaml")]
        try:
            self.rig = discover_rig(self._survey, rig or Rig())
            self._sent_once = self._links_sent_once()
            self._scans = scan_topics(self._survey, self.rig)
            self._check()
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        self.assembler = self._new_assembler()  # the latest iteration's, for its counts
        counts = (self.storage.count(camera.topic) for camera in self.rig.cameras.values())
        self.frame_count = min(filter(None, counts), default=0)  # near enough for a progress bar

    @property
    def frame_names(self) -> tuple[str, str, str]:
        """Map, fixed and base."""
        fixed = self.assembler.fixed_frame or "map"
        return self.assembler.map_frame or fixed, fixed, self.assembler.base_frame

    def __iter__(self) -> Iterator[Frame]:
        self.assembler = assembler = self._new_assembler()
        clock = _StreamClock()
        cameras = {camera.topic: name for name, camera in self.rig.cameras.items()}
        others = *self.storage.names(Kind.TRANSFORMS), self.rig.odometry_topic
        infos = (camera.camera_info_topic for camera in self.rig.cameras.values())
        names = list(filter(None, [*cameras, *infos, *others, *self._scans]))
        image_log_ns, skipped = math.inf, False
        for log_ns, topic, message in self.storage.messages(names):
            if log_ns - image_log_ns > PAUSE_NS:  # what waits must not outlive its poses
                yield from _flush(assembler, clock)
                image_log_ns = math.inf
            self.log_ns = log_ns
            if topic.kind is Kind.IMAGE:
                if skipped := bool(self.skips and self.skips(topic.name, stamp_of(message))):
                    continue
                image_log_ns, now_s = log_ns, clock.advance(topic.name, stamp_of(message))
                assembler.add_image(cameras[topic.name], message, now_s)
                yield from assembler.poll(now_s)
            elif topic.name in self._scans:
                assembler.scans.add(self._scans[topic.name], message)
                yield from assembler.poll(clock.now_s)
            else:
                self._add_other(assembler, topic, message)
        yield from _flush(assembler, clock)
        if not skipped:
            self._report(assembler)

    def _add_other(self, assembler: Assembler, topic: Topic, message: Any) -> None:
        if topic.kind is Kind.POSE:
            assembler.add_odometry(message)
        elif topic.kind is Kind.TRANSFORMS:
            for transform in transforms_of(message):
                static = topic.is_static or transform.child in self._sent_once
                assembler.poses.add(transform, static)
        else:
            for name, camera in self.rig.cameras.items():
                if camera.info_topic == topic.name:
                    assembler.add_camera_info(name, message)

    def _links_sent_once(self) -> set[str]:
        """Formats without /tf_static send a fixed link above the vehicle once, among the rest."""
        stamps = self._survey.stamps
        links = [frame for frame in self._survey.lineage(self.rig.base_frame) if frame in stamps]
        once = {frame for frame in links if len(stamps[frame]) == 1}
        return once if len(once) < len(links) else set()

    def _new_assembler(self) -> Assembler:
        """It starts out with the calibration, wherever in the bag that first appears."""
        survey = self._survey
        assembler = Assembler(
            self.rig,
            PoseHistory(),
            max_pose_wait_s=WAIT_S,
            settle_s=WAIT_S,
            scan_wait_s=SCAN_WAIT_S,
        )
        moving = set(survey.lineage(self.rig.base_frame)) & set(survey.stamps) - self._sent_once
        for child, transform in survey.first.items():
            if child not in moving:
                assembler.poses.add(transform, static=True)
        for name, camera in self.rig.cameras.items():
            for info in survey.samples(camera.camera_info_topic)[:1]:
                assembler.add_camera_info(name, info)
        return assembler

    def _check(self) -> None:
        assembler, rig = self._new_assembler(), self.rig
        for transform in self._survey.first.values():
            assembler.poses.add(transform, static=transform.child not in self._survey.stamps)
        for message in self._survey.samples(rig.odometry_topic)[:1]:
            assembler.add_odometry(message)
        samples = {name: self._survey.first_images(c.topic) for name, c in rig.cameras.items()}
        faults = assembler.camera_set.faults_in(samples)
        try:
            if not faults:
                assembler.mounts.base_from_model()
        except InputError as error:
            faults.append(str(error))
        if not assembler.ego.fixed_frame:
            faults.append(assembler.ego.absence)
        if faults:
            raise InputError("it cannot be used as it is:\n  " + "\n  ".join(faults))
        self.findings = self._findings(assembler)
        log.info("%s: %s", self.path, "\n  ".join(["found", *self.findings]))

    def _findings(self, assembler: Assembler) -> list[str]:
        lines = []
        for name, camera in self.rig.cameras.items():
            lens = camera.camera_info_topic or "the rig file"
            mount = "the rig file" if camera.extrinsics else assembler.feeds[name].frame
            lines.append(f"camera {name}: {camera.topic}, calibrated by {lens}, placed by {mount}")
        used = {camera.topic for camera in self.rig.cameras.values()}
        if unused := [name for name in self.storage.names(Kind.IMAGE) if name not in used]:
            lines.append(f"images not used: {', '.join(unused)}")
        lines += [f"fused: {name}, from {topic}" for topic, name in self._scans.items()]
        lines.append(f"ego pose: {assembler.ego.source}")
        if self.rig.stamped_when_sent:
            lines.append("stamps: sending times, so each turn takes the pose that follows it")
        return [*lines, f"model frame: {assembler.mounts.model_frame or 'virtual'}"]

    def _report(self, assembler: Assembler) -> None:
        faults = {name: feed.last_fault for name, feed in assembler.feeds.items()}
        if not assembler.frames_made:
            causes = filter(None, [assembler.pose_problem, *faults.values()])
            raise InputError(f"{self.path} gives no frame: {'; '.join(causes) or 'no images'}")
        for name, report in assembler.cameras(math.inf).items():
            if report.missed:
                cause = faults[name] or f"{name}: no image"
                log.warning("%d frames went without %s", report.missed, cause)
        for reason, count in assembler.dropped.items():
            log.warning("%d frames were dropped: %s", count, reason)
        for link, count in assembler.poses.dropped_strays.items():
            log.warning("%d poses of %s were ignored: their stamps were far off", count, link)
        for reason, count in assembler.restarts.items():
            log.warning("%d fresh starts: %s", count, reason)


class _StreamClock:
    """Seconds of camera time. Log times may be a converter's, far faster or slower than that."""

    def __init__(self) -> None:
        self.now_s = 0.0
        self._cameras: dict[str, tuple[int, float]] = {}

    def advance(self, camera: str, stamp_ns: int) -> float:
        last_ns, time_s = self._cameras.get(camera, (stamp_ns, self.now_s))
        time_s += min(abs(stamp_ns - last_ns) / NS_PER_S, 0.5)
        self._cameras[camera] = stamp_ns, time_s
        self.now_s = max(self.now_s, time_s)
        return self.now_s

    def skip(self, seconds: float) -> float:
        self.now_s += seconds
        self._cameras.clear()
        return self.now_s


def _flush(assembler: Assembler, clock: _StreamClock) -> list[Frame]:
    """Ends the wait for images, and then the wait for their poses."""
    return [*assembler.poll(clock.skip(2 * WAIT_S)), *assembler.poll(clock.skip(2 * WAIT_S))]
