"""Camera models. Camera frames are optical: x right, y down, z forward."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sparse4d_ros.geometry.poses import Floats

Rgb: TypeAlias = NDArray[np.uint8]  # (height, width, 3)
DistortionModel: TypeAlias = Literal["plumb_bob", "rational_polynomial", "equidistant"]


@dataclass(frozen=True)
class Intrinsics:
    """Describes an image as it arrives: after binning and ROI, with no distortion if rectified."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion_model: DistortionModel = "plumb_bob"
    distortion: tuple[float, ...] = ()

    @property
    def is_distorted(self) -> bool:
        """An equidistant lens is a fisheye even if its coefficients are all zero."""
        return self.distortion_model == "equidistant" or any(self.distortion)

    @property
    def matrix(self) -> Floats:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1.0]])
