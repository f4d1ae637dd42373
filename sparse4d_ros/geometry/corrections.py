"""What driving has shown to be wrong with a rig's calibration."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from scipy.spatial.transform import Rotation

from sparse4d_ros.geometry.frames import CameraImage, Frame
from sparse4d_ros.geometry.poses import Floats

if TYPE_CHECKING:
    from sparse4d_ros.geometry.results import Detections, Tracks

Found = TypeVar("Found", "Detections", "Tracks")

CAMERA_HEIGHT_M = 1.5
WORST_RANGE_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Correction:
    turns: dict[str, Floats] = field(default_factory=dict)  # by camera: 3x3, in the base frame
    ground_m: float = 0.0  # how much higher the road lies than the rig says
    doubt_rad: float = 0.0  # how far the cameras may still be off, until the correction settles
    is_measured: bool = False  # there has been driving enough to tell

    @property
    def is_settled(self) -> bool:
        return not self.doubt_rad

    def apply(self, frame: Frame) -> Frame:
        """The very same frame, if there is nothing to correct."""
        if not (self.turns or self.ground_m):
            return frame
        base_from_model = frame.base_from_model.copy()
        base_from_model[2, 3] += self.ground_m
        images = tuple(map(self._turned, frame.images))
        return replace(frame, images=images, base_from_model=base_from_model)

    def describe(self) -> dict[str, str]:
        """What was corrected and by how much. The axes are the base frame's."""
        rows = {}
        for name, turn in self.turns.items():
            x, y, z = Rotation.from_matrix(turn).as_rotvec(degrees=True)
            rows[name] = f"turned by {x:+.2f}, {y:+.2f}, {z:+.2f} degrees about x, y, z"
        return rows | ({"ground_z": f"moved by {self.ground_m:+.2f} m"} if self.ground_m else {})

    def widened(self, boxes: Found) -> Found:
        """With the doubt added to their covariances.

        Distance is read from where a thing meets the road, so a tilt tells most along the ray.
        """
        if self.is_settled or boxes.position_covariances is None:
            return boxes
        ranges_m = np.linalg.norm(boxes.centers, axis=1)[:, None, None]
        shares = np.minimum(self.doubt_rad * ranges_m / CAMERA_HEIGHT_M, WORST_RANGE_SHARE)
        along = shares**2 * boxes.centers[:, :, None] * boxes.centers[:, None]
        around = (self.doubt_rad * ranges_m) ** 2 * np.eye(3)
        return replace(boxes, position_covariances=boxes.position_covariances + along + around)

    def _turned(self, image: CameraImage) -> CameraImage:
        if image.name not in self.turns:
            return image
        base_from_camera = image.base_from_camera.copy()
        base_from_camera[:3, :3] = self.turns[image.name] @ base_from_camera[:3, :3]
        return replace(image, base_from_camera=base_from_camera)
