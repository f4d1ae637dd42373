"""Frames with their ground truth, from a dataroot or from the generated world."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sparse4d_ros.geometry.boxes import Boxes
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import Floats


@dataclass(frozen=True, eq=False)
class Annotations(Boxes):
    """True boxes. An ID lasts for a scene, and an unknown velocity is NaN."""

    visible: NDArray[np.bool_]  # (N,): some sensor sees it; nuScenes scores only those


@dataclass(frozen=True, eq=False)
class LabelledFrame:
    """Boxes and points are in the vehicle's base frame, at the frame's stamp."""

    frame: Frame
    annotations: Annotations
    points: Floats | None  # (P, 3) on surfaces, to supervise depth; None without lidar
