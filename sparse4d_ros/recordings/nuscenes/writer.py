"""Writes frames, with their ground truth where they have one, in nuScenes' format."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from datetime import datetime, timezone
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeAlias
from uuid import NAMESPACE_OID, uuid5

import cv2
import numpy as np

from sparse4d_ros.errors import InputError
from sparse4d_ros.files import check_output, is_empty_folder, written_in_parts
from sparse4d_ros.geometry.annotations import LabelledFrame
from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.frames import CameraImage, Frame
from sparse4d_ros.geometry.poses import Floats, Pose, invert, transform_points
from sparse4d_ros.geometry.scans import Scan
from sparse4d_ros.recordings.nuscenes.categories import DETECTION_NAMES, attribute_of
from sparse4d_ros.recordings.nuscenes.conventions import box_columns, pose_fields
from sparse4d_ros.recordings.nuscenes.dataroot import LIDAR
from sparse4d_ros.recordings.nuscenes.radar_files import radar_file
from sparse4d_ros.sensors.jpeg import as_jpeg
from sparse4d_ros.sensors.poses.model_frame import MODEL_HEIGHT_M

Row: TypeAlias = dict[str, Any]

_SHARED_TABLES = ("attribute", "category", "sensor", "visibility", "map")
_SCENE_TABLES = (
    *("log", "scene", "sample", "sample_data", "ego_pose", "calibrated_sensor"),
    *("instance", "sample_annotation"),
)
_CATEGORIES = {name: category for category, name in reversed(DETECTION_NAMES.items())}
_CATEGORIES["bus"] = "vehicle.bus.rigid"
_BOX_MARGIN_M = 0.05  # a point on a box's surface counts as inside


def write_dataroot(
    path: Path | str, version: str = "v1.0-custom"
) -> AbstractContextManager["DatarootWriter"]:
    """Only into a new or empty folder: an earlier dataroot may have been labelled since."""
    path = Path(path).expanduser().resolve()
    check_output(path, is_empty_folder)
    if path == Path.cwd() or path.is_mount():
        raise InputError(f"{path} is in use and cannot be replaced; name a new folder inside it")
    return written_in_parts(path, partial(DatarootWriter, version=version), is_empty_folder)


class DatarootWriter:
    """Holds one scene's rows at a time."""

    def __init__(self, root: Path, version: str) -> None:
        self._root, self._tables = root, root / version
        self._tables.mkdir(parents=True)
        self._shared: dict[str, dict[str, Row]] = {name: {} for name in _SHARED_TABLES}
        self._logs: list[str] = []
        self._ends: dict[str, int] = {}  # of each table's file, after the last whole scene
        self.is_readable = False

    def add_scene(
        self,
        name: str,
        frames: Iterable[Frame | LabelledFrame],
        description: str = "",
        clouds: Mapping[int, Floats | None] | None = None,
    ) -> None:
        """A frame with a token is a keyframe, and the others are sweeps. Pictures are pinhole.

        `clouds` are unlabelled keyframes' points by stamp: (P, 5), as `read_cloud` gives them.
        """
        if _token("log", name) in self._logs:
            raise InputError(f"two scenes are named '{name}'")
        scene = _Scene(name, self._root, self._shared)
        for frame in frames:
            scene.add(frame, clouds or {})
        tables = scene.finish(description)
        self._ends |= {table: self._append(table, rows) for table, rows in tables.items()}
        self._logs.append(_token("log", name))

    def finish(self) -> None:
        if not self._logs:
            raise InputError("there is no scene to write")
        # The devkit insists on a map for every log.
        _write(self._root / "maps/blank.png", cv2.imencode(".png", np.zeros((8, 8), np.uint8))[1])
        blank = {"category": "semantic_prior", "filename": "maps/blank.png"}
        self._shared["map"][""] = {"token": _token("map"), **blank, "log_tokens": self._logs}
        for table in *_SCENE_TABLES, *_SHARED_TABLES:
            self._append(table, self._shared.get(table, {}).values(), ending="\n]\n")
        self.is_readable = True

    def _append(self, table: str, rows: Iterable[Row], ending: str = "") -> int:
        """After the last whole scene's rows. Returns where the file then ends."""
        with (self._tables / f"{table}.json").open("a") as file:
            end = file.truncate(self._ends.get(table, 0)) or file.write("[")
            for row in rows:
                end += file.write((",\n" if end > 1 else "\n") + json.dumps(row))
            return end + file.write(ending)


class _Scene:
    def __init__(self, name: str, root: Path, shared: dict[str, dict[str, Row]]) -> None:
        self._name, self._root, self._shared = name, root, shared
        self._rows: dict[str, list[Row]] = {table: [] for table in _SCENE_TABLES}
        self._chains: dict[tuple[str, Any], list[Row]] = {}  # rows that `prev` and `next` join
        self._calibrations: dict[str, str] = {}
        self._instances: dict[int, Row] = {}
        self._unassigned: list[Row] = []  # data belongs to the next sample, as in nuScenes

    def add(self, given: Frame | LabelledFrame, clouds: Mapping[int, Floats | None]) -> None:
        frame = given.frame if isinstance(given, LabelledFrame) else given
        for image in frame.images:
            self._add_image(image, frame)
        scans = frame.scans if isinstance(given, LabelledFrame) else ()  # as they were generated
        for scan in scans:
            self._add_scan(scan, frame)
        if frame.token is None:
            return
        sample = self._new("sample", "", timestamp=frame.stamp_ns // 1000)
        sample["scene_token"] = _token("scene", self._name)
        points = clouds.get(frame.stamp_ns)
        if isinstance(given, LabelledFrame):
            self._add_annotations(given, sample)
            if given.points is not None:
                points = transform_points(invert(frame.base_from_model), given.points)
                points = np.pad(points, ((0, 0), (0, 2)))
        # The devkit places each sample by its lidar, so each has a cloud, if only an empty one.
        if not any(scan.name == LIDAR for scan in scans):
            poses = _ego_poses(frame, frame.fixed_from_base, frame.base_from_model)
            cloud = self._add_data(LIDAR, frame.stamp_ns, *poses)
            _write(cloud, b"" if points is None else points.astype(np.float32).tobytes())
        self._assign_data(sample)

    def finish(self, description: str) -> dict[str, list[Row]]:
        samples = self._rows["sample"]
        if not samples:
            raise InputError(f"the scene '{self._name}' has no keyframe")
        self._assign_data(samples[-1])
        for chain in self._chains.values():
            for before, after in pairwise(chain):
                before["next"], after["prev"] = after["token"], before["token"]
        for identity, instance in self._instances.items():
            instance.update(_extent("annotation", self._chains["sample_annotation", identity]))
        day = datetime.fromtimestamp(samples[0]["timestamp"] / 1e6, timezone.utc).date()
        log = {"token": _token("log", self._name), "logfile": self._name, "vehicle": ""}
        self._rows["log"] = [{**log, "date_captured": day.isoformat(), "location": ""}]
        scene = {"token": _token("scene", self._name), "log_token": log["token"]}
        scene.update(name=self._name, description=description)
        self._rows["scene"] = [{**scene, **_extent("sample", samples)}]
        return self._rows

    def _add_image(self, image: CameraImage, frame: Frame) -> None:
        if image.intrinsics.is_distorted:
            raise InputError(f"{image.name} is distorted, which a dataroot cannot describe")
        poses = _ego_poses(frame, image.fixed_from_base, image.base_from_camera)
        is_keyframe = frame.token is not None
        path = self._add_data(image.name, image.stamp_ns, *poses, image.intrinsics, is_keyframe)
        _write(path, as_jpeg(image.picture).data)

    def _add_scan(self, scan: Scan, frame: Frame) -> None:
        poses = _ego_poses(frame, scan.fixed_from_base, scan.base_from_sensor)
        path = self._add_data(scan.name, scan.stamp_ns, *poses, is_keyframe=bool(frame.token))
        _write(path, scan.records.tobytes() if scan.name == LIDAR else radar_file(scan.records))

    def _add_data(
        self,
        channel: str,
        stamp_ns: int,
        map_from_ego: Pose,
        ego_from_sensor: Pose,
        camera: Intrinsics | None = None,
        is_keyframe: bool = True,
    ) -> Path:
        """The rows of an image or a cloud. Returns where its file belongs."""
        ego = self._new("ego_pose", timestamp=stamp_ns // 1000, **pose_fields(map_from_ego))
        folder = ("samples/" if is_keyframe else "sweeps/") + re.sub(r"[^\w-]", "_", channel)
        data = self._new(
            "sample_data",
            channel,
            ego_pose_token=ego["token"],
            calibrated_sensor_token=self._calibration(channel, ego_from_sensor, camera),
            timestamp=ego["timestamp"],
            fileformat="jpg" if camera else "pcd",
            is_key_frame=is_keyframe,
            height=camera.height if camera else 0,
            width=camera.width if camera else 0,
        )
        suffix = "jpg" if camera else "pcd.bin" if channel == LIDAR else "pcd"
        data["filename"] = f"{folder}/{data['timestamp']}__{data['token'][:12]}.{suffix}"
        self._unassigned.append(data)
        return self._root / str(data["filename"])

    def _assign_data(self, sample: Row) -> None:
        while self._unassigned:
            self._unassigned.pop()["sample_token"] = sample["token"]

    def _calibration(self, channel: str, ego_from_sensor: Pose, camera: Intrinsics | None) -> str:
        modality = "camera" if camera else "lidar" if channel == LIDAR else "radar"
        sensor = self._share("sensor", channel=channel, modality=modality)
        matrix = camera.matrix.tolist() if camera else []
        fields: Row = {"sensor_token": sensor, **pose_fields(ego_from_sensor)}
        key = repr((fields, matrix))
        if key not in self._calibrations:
            row = self._new("calibrated_sensor", **fields, camera_intrinsic=matrix)
            self._calibrations[key] = row["token"]
        return self._calibrations[key]

    def _add_annotations(self, labelled: LabelledFrame, sample: Row) -> None:
        boxes = labelled.annotations.transformed(labelled.frame.map_from_base)
        columns = box_columns(boxes)
        counts = np.where(boxes.visible, np.maximum(_points_inside(labelled), 1), 0)
        for i, (identity, name) in enumerate(zip(boxes.ids.tolist(), boxes.names, strict=True)):
            if identity not in self._instances:
                category = self._share("category", name=_CATEGORIES.get(name, name), description="")
                self._instances[identity] = self._new("instance", category_token=category)
            attribute = attribute_of(name, float(np.hypot(*boxes.velocities[i, :2])))
            attributes = (
                [self._share("attribute", name=attribute, description="")] if attribute else []
            )
            self._new(
                "sample_annotation",
                identity,
                sample_token=sample["token"],
                instance_token=self._instances[identity]["token"],
                visibility_token="",
                attribute_tokens=attributes,
                **{key: columns[key][i].tolist() for key in ("translation", "size", "rotation")},
                num_lidar_pts=int(counts[i]),
                num_radar_pts=0,
            )

    def _new(self, table: str, chain: Any = None, **fields: Any) -> Row:
        row = {"token": _token(table, self._name, len(self._rows[table])), **fields}
        self._rows[table].append(row)
        if chain is not None:
            row.update(prev="", next="")
            self._chains.setdefault((table, chain), []).append(row)
        return row

    def _share(self, table: str, **fields: str) -> str:
        token = _token(table, *fields.values())
        self._shared[table][token] = {"token": token, **fields}
        return token


def _ego_poses(frame: Frame, fixed_from_base: Pose, base_from_sensor: Pose) -> tuple[Pose, Pose]:
    """map_from_ego and ego_from_sensor. nuScenes' ego frame is on the road; a base may not be."""
    base_from_ego = np.eye(4)
    base_from_ego[2, 3] = round(frame.base_from_model[2, 3] - MODEL_HEIGHT_M, 2)
    map_from_ego = frame.map_from_fixed @ fixed_from_base @ base_from_ego
    return map_from_ego, invert(base_from_ego) @ base_from_sensor


def _token(*key: object) -> str:
    return uuid5(NAMESPACE_OID, repr(key)).hex


def _extent(kind: str, rows: list[Row]) -> Row:
    ends = {f"first_{kind}_token": rows[0]["token"], f"last_{kind}_token": rows[-1]["token"]}
    return {f"nbr_{kind}s": len(rows), **ends}


def _points_inside(labelled: LabelledFrame) -> np.ndarray:
    boxes = labelled.annotations
    if labelled.points is None:
        return np.zeros(len(boxes), int)
    offsets = (labelled.points - boxes.centers[:, None]) @ boxes.rotations
    return np.asarray((np.abs(offsets) < boxes.sizes[:, None] / 2 + _BOX_MARGIN_M).all(2).sum(1))


def _write(path: Path, data: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
