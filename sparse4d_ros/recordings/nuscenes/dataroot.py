"""Frames and ground truth from a folder in nuScenes' format."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparse4d_ros.errors import InputError, unknown_name
from sparse4d_ros.geometry.annotations import Annotations, LabelledFrame
from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import Pose, invert, transform_points
from sparse4d_ros.recordings.nuscenes import tables
from sparse4d_ros.recordings.nuscenes.captures import (
    Capture,
    Exposure,
    Scene,
    lidar_of,
    moment_of,
    sweep_exposures,
)
from sparse4d_ros.recordings.nuscenes.categories import DETECTION_CLASSES, DETECTION_NAMES, label_of
from sparse4d_ros.recordings.nuscenes.conventions import pose_from, rotations_from, sizes_from
from sparse4d_ros.recordings.nuscenes.splits import scenes_of_split
from sparse4d_ros.recordings.nuscenes.tables import Table, explained, read_index, read_rows

LIDAR = "LIDAR_TOP"
NUSCENES_LOCATIONS = ("boston-seaport", "singapore-")


def is_dataroot(path: Path) -> bool:
    return path.is_dir() and any([*path.glob("sample.json"), *path.glob("*/sample.json")])


def read_cloud(path: Path) -> NDArray[np.float32]:
    """(N, 5): x, y and z in the lidar's frame, intensity, ring."""
    values = np.fromfile(path, np.float32)
    if len(values) % 5:
        raise InputError(f"{path} is not a lidar cloud of five float32 values a point")
    return values.reshape(-1, 5)


class Dataroot:
    """The large tables are read on first use, and files only when their frame is asked for."""

    def __init__(self, path: Path | str, version: str | None = None) -> None:
        self._folder = _find_tables(Path(path).expanduser(), version)
        self.path, self.version = self._folder.parent, self._folder.name
        with explained(self._folder, "scene, sample, log, sensor and calibrated_sensor"):
            self._read_samples()
            self._read_calibrations()
            self.is_nuscenes = any(
                row.get("location", "").startswith(NUSCENES_LOCATIONS)
                for row in read_rows(self._folder, "log")
            )
        self._captures_by_sweeps: dict[bool, dict[str, Table]] = {}
        self._scenes: dict[str, Scene] = {}

    def scene_names(
        self,
        split: str | None = None,
        scenes: Sequence[str] | None = None,
        default_split: str | None = None,
    ) -> list[str]:
        """With nothing chosen, nuScenes gives `default_split` and any other dataroot is whole."""
        for scene in scenes or ():
            self.sample_tokens(scene)
        names = list(dict.fromkeys(scenes or self._samples))
        if not (split or scenes) and self.is_nuscenes and not self.version.endswith("test"):
            split = default_split
        if split and split != "all":
            members = set(scenes_of_split(self._folder, split, self.is_nuscenes))
            names = [name for name in names if name in members]
            if not names:
                raise InputError(f"no scene here is in the split '{split}'; try --split all")
        return names

    def sample_tokens(self, scene: str) -> list[str]:
        if scene not in self._samples:
            raise unknown_name("scene", scene, self._samples)
        return self._samples[scene]

    def captures(self, scene: str, sweeps: bool = False) -> list[Capture]:
        """The scene's images and lidar turns, in time order."""
        found = [c for token in self.sample_tokens(scene) for c in self._captures(token, sweeps)]
        return sorted(found, key=lambda capture: capture.stamp_ns)

    def frames(self, scene: str, sweeps: bool = False) -> Iterator[Frame]:
        for exposure in self._exposures(scene, sweeps):
            yield self._scene(scene).frame(exposure)

    def frame_count(self, scene: str, sweeps: bool = False) -> int:
        return len(self._exposures(scene, sweeps) if sweeps else self.sample_tokens(scene))

    def keyframe(self, token: str, images: bool = True) -> Frame:
        return self._scene(self._scene_of[token]).frame(self._captures(token), images)

    def labelled_frames(self, scene: str, classes: Sequence[str]) -> Sequence[LabelledFrame]:
        return _LabelledFrames(self, self.sample_tokens(scene), tuple(classes))

    def labelled_frame(self, token: str, classes: Sequence[str]) -> LabelledFrame:
        frame, lidar = self.keyframe(token), lidar_of(self._captures(token))
        points = None
        if lidar and lidar.has_points:
            cloud = read_cloud(lidar.path)[:, :3].astype(np.float64)
            points = transform_points(lidar.base_from_sensor, cloud)
        boxes = self.annotations(token, classes).transformed(invert(frame.map_from_base))
        return LabelledFrame(frame, boxes, points)

    def annotations(self, token: str, classes: Sequence[str] = DETECTION_CLASSES) -> Annotations:
        """The sample's boxes of those classes, in the map frame."""
        rows = self._boxes.get(token, np.empty(0, tables.ANNOTATION))
        labels = np.array([label_of(name, tuple(classes)) for name in rows["category"]], np.int64)
        rows = rows[labels >= 0]
        with explained(self._folder, "sample_annotation"):
            rotations = rotations_from(rows["wxyz"])
        return Annotations(
            centers=rows["translation"].copy(),
            sizes=sizes_from(rows["wlh"]),
            rotations=rotations,
            velocities=rows["velocity"].copy(),
            labels=labels[labels >= 0],
            ids=rows["instance"].copy(),
            classes=tuple(classes),
            visible=rows["visible"].copy(),
        )

    def attributes(self, token: str) -> dict[int, str]:
        """What each of the sample's objects is doing, by ID."""
        return {int(row["instance"]): row["attribute"] for row in self._boxes.get(token, ())}

    @cached_property
    def class_names(self) -> tuple[str, ...]:
        """The classes that have boxes, by their detection names where nuScenes has one."""
        categories = {name for rows in self._boxes.values() for name in rows["category"]}
        return tuple(sorted({DETECTION_NAMES.get(name, name) for name in categories}))

    @cached_property
    def _boxes(self) -> dict[str, Table]:
        return tables.rows_by_sample(tables.read_annotations(self._folder, self._stamps_ns))

    def _read_samples(self) -> None:
        names = {row["token"]: row["name"] for row in read_rows(self._folder, "scene")}
        samples = sorted(read_rows(self._folder, "sample"), key=tables.stamp_ns_of)
        if len(set(names.values())) < len(names):
            raise InputError(f"{self._folder}: two scenes have the same name")
        if not samples:
            raise InputError(f"{self._folder} holds no samples")
        self._stamps_ns = {row["token"]: tables.stamp_ns_of(row) for row in samples}
        self._scene_of = {row["token"]: names[row["scene_token"]] for row in samples}
        by_scene = defaultdict(list)
        for token, scene in self._scene_of.items():
            by_scene[scene].append(token)
        self._samples = dict(sorted(by_scene.items()))

    def _read_calibrations(self) -> None:
        sensors = read_index(self._folder, "sensor")
        self._calibrations: dict[str, tuple[str, Pose, Any]] = {}
        for row in read_rows(self._folder, "calibrated_sensor"):
            sensor = sensors[row["sensor_token"]]
            is_camera = sensor["modality"] == "camera"
            if is_camera or sensor["channel"].upper() == LIDAR:
                pose = pose_from(row["translation"], row["rotation"])
                matrix = np.reshape(row["camera_intrinsic"], (3, 3)) if is_camera else None
                self._calibrations[row["token"]] = sensor["channel"], pose, matrix
        read = {channel for channel, *_ in self._calibrations.values()}
        self.other_channels = sorted({row["channel"] for row in sensors.values()} - read)  # radars

    def _capture_rows(self, token: str, sweeps: bool = False) -> Table:
        sweeps_read = sweeps or True in self._captures_by_sweeps
        if sweeps_read not in self._captures_by_sweeps:
            rows = tables.read_captures(self._folder, set(self._calibrations), sweeps)
            self._captures_by_sweeps = {sweeps: tables.rows_by_sample(rows)}
        rows = self._captures_by_sweeps[sweeps_read].get(token, np.empty(0, tables.CAPTURE))
        return rows if sweeps else rows[rows["is_keyframe"]]

    def _captures(self, token: str, sweeps: bool = False) -> list[Capture]:
        with explained(self._folder, "sample_data and ego_pose"):
            return [self._capture(row) for row in self._capture_rows(token, sweeps)]

    def _capture(self, row: np.void) -> Capture:
        channel, base_from_sensor, matrix = self._calibrations[row["calibration"]]
        intrinsics = None
        if matrix is not None:
            (fx, _, cx), (_, fy, cy), _ = matrix.tolist()
            width, height = row["size"].tolist()
            intrinsics = Intrinsics(width, height, fx, fy, cx, cy)
        return Capture(
            channel,
            int(row["stamp_ns"]),
            self.path / row["filename"],
            intrinsics,
            base_from_sensor,
            pose_from(row["translation"], row["wxyz"]),
            row["sample"] if row["is_keyframe"] else None,
        )

    def _scene(self, name: str) -> Scene:
        if name not in self._scenes:
            samples = (self._capture_rows(token) for token in self.sample_tokens(name))
            rows = {row["calibration"]: row for sample in samples for row in sample}
            with explained(self._folder, "sample_data and ego_pose"):
                self._scenes[name] = Scene.of(name, [self._capture(row) for row in rows.values()])
        return self._scenes[name]

    def _exposures(self, scene: str, sweeps: bool) -> list[Exposure]:
        between = sweep_exposures(self.captures(scene, sweeps)) if sweeps else []
        keyframes = [self._captures(token) for token in self.sample_tokens(scene)]
        return sorted(keyframes + between, key=lambda one: moment_of(one).stamp_ns if one else 0)


@dataclass(frozen=True)
class _LabelledFrames(Sequence[LabelledFrame]):
    dataroot: Dataroot
    tokens: list[str]
    classes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return _LabelledFrames(self.dataroot, self.tokens[index], self.classes)
        return self.dataroot.labelled_frame(self.tokens[index], self.classes)


def _find_tables(path: Path, version: str | None) -> Path:
    if (path / "sample.json").is_file():
        path, version = path.absolute().parent, version or path.absolute().name
    versions = sorted(table.parent.name for table in path.glob("*/sample.json"))
    if not versions:
        raise InputError(f"{path} is not a dataroot: it has no folder of tables, like v1.0-mini")
    if version is None and len(versions) > 1 and "v1.0-trainval" not in versions:
        raise InputError(f"{path} holds {' and '.join(versions)}: choose one with --version")
    version = version or ("v1.0-trainval" if len(versions) > 1 else versions[0])
    if version not in versions:
        raise unknown_name("version", version, versions)
    return path / version
