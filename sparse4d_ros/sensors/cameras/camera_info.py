"""A lens as ROS's CameraInfo describes it, turned into the Intrinsics of the images that come."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.cameras import DistortionModel, Intrinsics
from sparse4d_ros.geometry.poses import Floats, Pose
from sparse4d_ros.sensors.plausibility import COEFFICIENT_COUNTS, check_lens, is_centred

_MODELS: dict[str, DistortionModel] = {
    "plumb_bob": "plumb_bob",
    "radtan": "plumb_bob",
    "rational_polynomial": "rational_polynomial",
    "equidistant": "equidistant",
    "fisheye": "equidistant",
    "kannala_brandt": "equidistant",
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
    def intrinsics(
        self, rectified: bool, size: tuple[int, int] | None = None, cropped: bool = False
    ) -> Intrinsics:
        """For images of `size`, which may be the calibrated picture at another scale."""
        (fx, _, cx), (_, fy, cy), _ = self._matrix(rectified).tolist()
        distortion = () if rectified else self._distortion()
        lens = Intrinsics(self.width, self.height, fx, fy, cx, cy, *distortion)
        left, top, width, height = self.roi
        has_roi = width and height and self.roi != (0, 0, self.width, self.height)
        if not (has_roi or (cropped and self.width)):
            lens = self._with_calibrated_size(lens, size)
        check_lens(lens, cropped)
        if has_roi:
            lens = replace(lens, width=width, height=height, cx=cx - left, cy=cy - top)
        across, down = self.binning
        binned = lens.width // across, lens.height // down
        if size in (None, binned):
            return _scaled(lens, binned, 1 / across, 1 / down)
        assert size
        if abs(size[0] * lens.height / lens.width - size[1]) > 1:
            raise InputError(
                f"its images are {size[0]}x{size[1]}, but its calibration is for {binned[0]}x"
                f"{binned[1]}, and they may be cropped or stretched; give their own calibration "
                "as 'intrinsics' in the rig file"
            )
        return _scaled(lens, size, size[0] / lens.width, size[1] / lens.height)

    def _with_calibrated_size(self, lens: Intrinsics, size: tuple[int, int] | None) -> Intrinsics:
        """Drivers mix up the sizes before and after binning. K's principal point tells which."""
        across, down = self.binning
        stated = self.width, self.height
        binned = self.width // across, self.height // down
        unbinned = self.width * across, self.height * down
        sizes = [s for s in (stated, binned, unbinned, size) if s and min(s) > 0]
        width, height = next(
            (s for s in sizes if is_centred(lens.cx, lens.cy, *s)), [*sizes, stated][0]
        )
        return replace(lens, width=width, height=height)

    @property
    def baseline_m(self) -> float:
        """How far to the right of the left camera this one is, if it is a stereo pair's right."""
        return -self.p[3] / self.p[0] if len(self.p) == 12 and self.p[0] else 0.0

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
                f"{', '.join(COEFFICIENT_COUNTS)}"
            )
        return model, self.d


def _scaled(lens: Intrinsics, size: tuple[int, int], x: float, y: float) -> Intrinsics:
    if (x, y) == (1, 1):
        return lens
    cx, cy = (lens.cx + 0.5) * x - 0.5, (lens.cy + 0.5) * y - 0.5
    return replace(
        lens, width=size[0], height=size[1], fx=lens.fx * x, fy=lens.fy * y, cx=cx, cy=cy
    )
