"""Shows the tracker each of a frame's scans, once it has seen the cameras' boxes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.geometry.results import Detections, Tracks
from sparse4d_ros.geometry.scans import Kind, Scan, SensorReport
from sparse4d_ros.tracking.fusion.detector import Detector
from sparse4d_ros.tracking.fusion.lidar import Lidar, obstacle_observation
from sparse4d_ros.tracking.fusion.radar import Radar, radar_observation
from sparse4d_ros.tracking.fusion.sensor import USED_FROM, Expected, Sensor
from sparse4d_ros.tracking.manager import NO_TRACK, TrackManager
from sparse4d_ros.tracking.network_source import NAME as CAMERAS
from sparse4d_ros.tracking.sources import Observation

SomeSensor = TypeVar("SomeSensor", bound=Sensor)


class Fusion:
    def __init__(self, tracker: TrackManager) -> None:
        self._tracker = tracker
        self._sensors: dict[str, Sensor] = {}
        self._used_ns: dict[str, int] = {}
        self._measured: dict[str, list[int]] = {}  # the tracks that each one's latest scan gave

    def update(
        self, frame: Frame, detections: Detections, tracks: Tracks
    ) -> tuple[Detections, Tracks]:
        """Takes what `TrackManager.update` gave. A box whose track was measured moves to it."""
        self._measured = {scan.name: self._measured.get(scan.name, []) for scan in frame.scans}
        self._measured[CAMERAS] = np.intersect1d(detections.ids, tracks.ids).tolist()
        expected = Expected.of(frame, detections, tracks)
        self._take_lidars(expected, detections)
        self._take_radars(expected)
        for scan, detector in self._fresh(frame, "objects", Detector):
            self._take(detector, detector.observe(scan, expected))
        tracks = self._tracker.tracks_at(frame)
        return self._moved(detections, tracks), tracks

    def reports(self, frame: Frame) -> dict[str, SensorReport]:
        """For the frame of the last `update`: the cameras together, and each other sensor."""
        counts = Counter({name: len(ids) for name, ids in self._measured.items()})
        total = max(counts.total(), 1)
        reports = {CAMERAS: SensorReport(1.0, counts[CAMERAS] / total)}
        for scan in frame.scans:
            sensor = self._sensors[scan.name]
            reports[scan.name] = SensorReport(
                sensor.weight, counts[scan.name] / total, sensor.problem
            )
        return reports | {name: SensorReport(0.0, 0.0, why) for name, why in frame.silent.items()}

    def _fresh(
        self, frame: Frame, kind: Kind, make: type[SomeSensor]
    ) -> Iterator[tuple[Scan, SomeSensor]]:
        """A sensor that is slower than the cameras has one scan in two frames."""
        for scan in frame.scans:
            if scan.kind == kind and self._used_ns.get(scan.name) != scan.stamp_ns:
                self._used_ns[scan.name], self._measured[scan.name] = scan.stamp_ns, []
                sensor = self._sensors.get(scan.name)
                self._sensors[scan.name] = sensor = sensor if isinstance(sensor, make) else make()
                yield scan, sensor

    def _take(self, sensor: Sensor, seen: Observation) -> bool:
        if is_used := sensor.weight >= USED_FROM:
            ids = self._tracker.observe(seen)
            self._measured[seen.source.name] = ids[ids != NO_TRACK].tolist()
        return is_used

    def _take_lidars(self, expected: Expected, detections: Detections) -> None:
        frame, outlines = expected.frame, list[Floats]()
        for scan, lidar in self._fresh(frame, "lidar", Lidar):
            if outlines:  # a box for a track that has merged meanwhile would start another
                expected = Expected.of(frame, detections, self._tracker.tracks_at(frame))
            seen = lidar.observe(scan, expected)
            if self._take(lidar, seen):
                outlines.append(lidar.obstacles)
        if outlines:
            self._tracker.observe(
                obstacle_observation(np.vstack(outlines), seen.stamp_ns, expected)
            )

    def _take_radars(self, expected: Expected) -> None:
        readings = []
        for scan, radar in self._fresh(expected.frame, "radar", Radar):
            one = radar.read(scan, expected)
            if radar.weight >= USED_FROM:
                readings.append(one)
                self._measured[scan.name] = expected.tracks.ids[np.isfinite(one.errors_m)].tolist()
        if readings:
            self._tracker.observe(radar_observation(readings, expected))

    def _moved(self, detections: Detections, tracks: Tracks) -> Detections:
        ids = [id_ for name, ids in self._measured.items() if name != CAMERAS for id_ in ids]
        tracks = tracks[np.isin(tracks.ids, ids)]
        _, boxes, rows = np.intersect1d(detections.ids, tracks.ids, return_indices=True)
        assert detections.position_covariances is not None
        centers, covariances = detections.centers.copy(), detections.position_covariances.copy()
        centers[boxes, :2] = tracks.centers[rows, :2]
        covariances[boxes] = tracks.position_covariances[rows]
        return replace(detections, centers=centers, position_covariances=covariances)
