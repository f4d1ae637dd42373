"""ROS's camera calibration, from a CameraInfo or its YAML file, turned into Intrinsics."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.cameras import DistortionModel, Intrinsics
from sparse4d_ros.geometry.poses import Floats, Pose

_MODELS: dict[str, DistortionModel] = {
    "plumb_bob": "plumb_bob",
    "rational_polynomial": "rational_polynomial",
    "equidistant": "equidistant",
    "fisheye": "equidistant",
    "kannala_brandt": "equidistant",
}
_COEFFICIENT_COUNTS = {
    "plumb_bob": (4, 5, 8),
    "rational_polynomial": (8, 12, 14),
    "equidistant": (4,),
}


@dataclass(frozen=True)
class LensCalibration:
    """CameraInfo's fields. K and D describe the raw image, R and P the rectified one."""

    width: int
    height: int
    k: tuple[float, ...]
    distortion_model: str = ""
    d: tuple[float, ...] = ()
    r: tuple[float, ...] = ()
    p: tuple[float, ...] = ()
    binning: tuple[int, int] = (1, 1)
    roi: tuple[int, int, int, int] = (0, 0, 0, 0)  # left, top, width, height; no size means all

    @staticmethod
    def from_message(info: Any) -> "LensCalibration":
        def numbers(name: str) -> tuple[float, ...]:  # only ROS 2 spells them in lower case
            return tuple(map(float, getattr(info, name if hasattr(info, name) else name.upper())))

        k, d, r, p = map(numbers, "kdrp")
        whole = LensCalibration(info.width, info.height, k, info.distortion_model, d, r, p)
        if not hasattr(info, "roi"):
            return whole
        roi = info.roi.x_offset, info.roi.y_offset, info.roi.width, info.roi.height
        return replace(whole, binning=(info.binning_x or 1, info.binning_y or 1), roi=roi)

    @staticmethod
    def from_intrinsics(lens: Intrinsics) -> "LensCalibration":
        k = tuple(lens.matrix.ravel().tolist())
        return LensCalibration(lens.width, lens.height, k, lens.distortion_model, lens.distortion)

    @lru_cache(maxsize=64)  # noqa: B019, as calibrations are small, and asked at every frame
    def intrinsics(self, rectified: bool) -> Intrinsics:
        (fx, _, cx), (_, fy, cy), _ = self._matrix(rectified).tolist()
        left, top, width, height = self.roi
        across, down = self.binning
        return checked(
            Intrinsics(
                (width or self.width) // across,
                (height or self.height) // down,
                fx / across,
                fy / down,
                (cx - left + 0.5) / across - 0.5,
                (cy - top + 0.5) / down - 0.5,
                *(() if rectified else self._distortion()),
            )
        )

    @cached_property
    def camera_from_rectified(self) -> Pose:
        """Stereo rectification turns the image. Many drivers leave R zero or singular."""
        pose = np.eye(4)
        rotation = np.reshape(self.r, (3, 3)) if len(self.r) == 9 else np.zeros((3, 3))
        if np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-3):
            pose[:3, :3] = rotation.T
        return pose

    def _matrix(self, rectified: bool) -> Floats:
        if rectified and len(self.p) == 12 and self.p[0]:
            return np.reshape(self.p, (3, 4))[:, :3]
        if len(self.k) != 9 or not any(self.k):
            raise InputError("it is not calibrated: the camera matrix K is all zeros")
        return np.reshape(self.k, (3, 3))

    def _distortion(self) -> tuple[Any, ...]:
        model = _MODELS.get(self.distortion_model)
        if model == "equidistant":  # a fisheye even with no coefficients; some pad D to five
            return model, self.d if any(self.d[4:]) else (*self.d, 0.0, 0.0, 0.0, 0.0)[:4]
        if not any(self.d):
            return ()
        if model is None:
            raise InputError(
                f"its distortion model '{self.distortion_model}' is not one of "
                f"{', '.join(_COEFFICIENT_COUNTS)}"
            )
        return model, self.d


def checked(intrinsics: Intrinsics) -> Intrinsics:
    numbers = *intrinsics.matrix.ravel(), *intrinsics.distortion
    if not np.isfinite(numbers).all():
        raise InputError("its calibration holds numbers that are not finite")
    if min(intrinsics.width, intrinsics.height, intrinsics.fx, intrinsics.fy) <= 0:
        raise InputError("its calibration needs a width, height and focal lengths above zero")
    counts = _COEFFICIENT_COUNTS[intrinsics.distortion_model]
    if intrinsics.distortion and len(intrinsics.distortion) not in counts:
        raise InputError(
            f"{intrinsics.distortion_model} distortion has {' or '.join(map(str, counts))} "
            f"coefficients, not {len(intrinsics.distortion)}"
        )
    return intrinsics


@dataclass(frozen=True)
class _Matrix:
    data: tuple[float, ...]
    rows: int = 0
    cols: int = 0


@dataclass(frozen=True)
class CalibrationFile:
    """The YAML that ROS's camera_calibration writes."""

    image_width: int
    image_height: int
    camera_matrix: _Matrix
    camera_name: Any = None
    camera_model: str = ""  # some versions' name for the next
    distortion_model: str = ""
    distortion_coefficients: _Matrix = _Matrix(())
    rectification_matrix: _Matrix = _Matrix(())
    projection_matrix: _Matrix = _Matrix(())

    def calibration(self) -> LensCalibration:
        return LensCalibration(
            self.image_width,
            self.image_height,
            self.camera_matrix.data,
            self.distortion_model or self.camera_model or "plumb_bob",
            self.distortion_coefficients.data,
            self.rectification_matrix.data,
            self.projection_matrix.data,
        )
