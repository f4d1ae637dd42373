"""Where the cameras and the model frame are on the vehicle: from the rig file, its URDF or TF."""

import logging
import re
from itertools import takewhile

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.poses import Pose
from sparse4d_ros.sensors.plausibility import check_mount
from sparse4d_ros.sensors.poses.history import PoseHistory
from sparse4d_ros.sensors.poses.model_frame import (
    BODY_FROM_OPTICAL,
    model_frame_fault,
    virtual_model_frame,
)
from sparse4d_ros.sensors.poses.transform_tree import TransformTree
from sparse4d_ros.sensors.rig import Rig

log = logging.getLogger(__name__)

_NUSCENES_LIDAR = re.compile(r"(.*/)?lidar_top(_link)?", re.IGNORECASE)


class Mounts:
    def __init__(self, rig: Rig, base_frame: str, tree: TransformTree) -> None:
        self._rig, self.base_frame = rig, base_frame
        urdf = TransformTree(PoseHistory())
        for joint in rig.mounts:
            urdf.add(joint, static=True)
        self._trees = urdf, tree
        self._cameras: dict[str, Pose] = {}  # remembered, so that a fault moves no virtual frame
        self._turned: set[str] = set()
        self.model_frame: str | None = None  # None if it is virtual

    def knows(self, frame: str) -> bool:
        return any(frame in tree.frames for tree in self._trees)

    def base_from(self, frame: str) -> Pose | None:
        poses = (
            tree.latest(self.base_frame, frame) for tree in self._trees if frame in tree.frames
        )
        return next((pose for pose in poses if pose is not None), None)

    def carries(self, frame: str, fixed_frame: str) -> bool:
        """Whether the frame is part of the vehicle."""
        for tree in self._trees:
            on_board = takewhile(lambda name: name != fixed_frame, tree.lineage(self.base_frame))
            if set(on_board) & set(tree.lineage(frame)):
                return True
        return False

    def base_from_camera(self, name: str, frame: str) -> Pose | None:
        extrinsics = self._rig.cameras[name].extrinsics
        pose = extrinsics.pose if extrinsics else self.base_from(frame)
        if pose is None:
            return None
        if not extrinsics and _is_body_frame(pose):
            pose = pose @ BODY_FROM_OPTICAL
            if name not in self._turned:
                log.info("%s: its frame '%s' has z up, so it is taken to look along x", name, frame)
            self._turned.add(name)
        check_mount(name, pose, self.ground_z)
        self._cameras[name] = pose
        return pose

    @property
    def ground_z(self) -> float | None:
        if self._rig.ground_z is not None:
            return self._rig.ground_z
        footprint = self.base_from("base_footprint")
        return None if footprint is None else float(footprint[2, 3])

    @property
    def has_model_frame(self) -> bool:
        return not self._rig.model_frame or bool(self._model_frame_candidates())

    def base_from_model(self) -> Pose:
        ground_z = self.ground_z
        for frame in self._model_frame_candidates():
            pose = self.base_from(frame)
            fault = pose is not None and model_frame_fault(pose, ground_z)
            if pose is not None and not fault:
                self.model_frame = frame
                return pose
            if fault and self._rig.model_frame:
                raise InputError(
                    f"{frame} cannot be the model frame: {fault}. "
                    "Without 'model_frame' in the rig file, a virtual one is used"
                )
        if self._rig.model_frame:
            raise InputError(
                f"TF has no transform from {self.base_frame} to {self._rig.model_frame}"
            )
        return virtual_model_frame(self._cameras.values(), ground_z)

    def _model_frame_candidates(self) -> list[str]:
        frames = [frame for tree in self._trees for frame in tree.frames]
        if self._rig.model_frame and self._rig.model_frame != "LIDAR_TOP":
            return [frame for frame in frames if frame.lower() == self._rig.model_frame.lower()]
        return [frame for frame in frames if _NUSCENES_LIDAR.fullmatch(frame)]


def _is_body_frame(base_from_frame: Pose) -> bool:
    """Its y axis is level and its z axis points up, even if the camera looks steeply down."""
    _, y_up, z_up = base_from_frame[2, :3]
    return bool(abs(y_up) < 0.25 and z_up > 0.3)
