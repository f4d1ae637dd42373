"""A dataroot's lidar turns and radar sweeps, for the frames that they belong to."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.scans import EARLIEST_NS, LATEST_NS, Footprint, Kind, Scan
from sparse4d_ros.recordings.nuscenes import tables
from sparse4d_ros.recordings.nuscenes.conventions import pose_from
from sparse4d_ros.recordings.nuscenes.dataroot import Dataroot, read_cloud
from sparse4d_ros.recordings.nuscenes.radar_files import read_radar

LIDAR_POINT = np.dtype([(name, "f4") for name in ("x", "y", "z", "intensity", "ring")])


class DatarootScans:
    """`kinds` are by channel, in any letter case."""

    def __init__(
        self, dataroot: Dataroot, kinds: Mapping[str, Kind], sweeps: bool, body: Footprint | None
    ) -> None:
        self._dataroot, self._kinds, self._sweeps, self._body = dataroot, kinds, sweeps, body
        self._folder = dataroot.path / dataroot.version
        self._scene = ""
        self._captures: dict[str, tables.Table] = {}  # of that scene, by sensor
        names = {name.lower(): name for name in kinds}
        with tables.explained(self._folder, "sensor and calibrated_sensor"):
            sensors = tables.read_index(self._folder, "sensor")
            self._mounts = {
                row["token"]: (name, pose_from(row["translation"], row["rotation"]))
                for row in tables.read_rows(self._folder, "calibrated_sensor")
                if (name := names.get(sensors[row["sensor_token"]]["channel"].lower()))
            }

    def attach(self, frame: Frame) -> Frame:
        if frame.sequence != self._scene:
            self._scene, rows = frame.sequence, defaultdict(list)
            for token in self._dataroot.sample_tokens(frame.sequence) if self._mounts else ():
                for row in self._rows.get(token, ()):
                    rows[self._mounts[row["calibration"]][0]].append(row)
            self._captures = {name: np.array(rows[name], tables.CAPTURE) for name in self._kinds}
        scans, silent = [], {}
        for name, captures in self._captures.items():
            try:
                scans.append(self._nearest(name, captures, frame.stamp_ns))
            except (InputError, FileNotFoundError) as error:
                silent[name] = str(error)
        return replace(frame, scans=tuple(scans), silent=silent)

    @cached_property
    def _rows(self) -> dict[str, tables.Table]:
        rows = tables.read_captures(self._folder, set(self._mounts), self._sweeps)
        return tables.rows_by_sample(rows)

    def _nearest(self, name: str, rows: tables.Table, stamp_ns: int) -> Scan:
        ahead_ns, kind = rows["stamp_ns"] - stamp_ns, self._kinds[name]
        rows = rows[(ahead_ns >= EARLIEST_NS) & (ahead_ns <= LATEST_NS)]
        if not len(rows) or kind == "objects":
            raise InputError("the dataroot has nothing of it at that time")
        row = rows[np.argmin(abs(rows["stamp_ns"] - stamp_ns))]
        path = self._dataroot.path / row["filename"]
        points = read_radar(path) if kind == "radar" else read_cloud(path).ravel().view(LIDAR_POINT)
        if kind == "lidar" and not len(points):
            raise InputError("its file in the dataroot is empty")
        poses = self._mounts[row["calibration"]][1], pose_from(row["translation"], row["wxyz"])
        return Scan(name, kind, int(row["stamp_ns"]), points, *poses, body=self._body)
