"""Whether the still world moves through a camera's pictures as pose and calibration say it must."""

import math
from typing import NamedTuple

import numpy as np

from sparse4d_ros.geometry.poses import Floats, yaw_rotations
from sparse4d_ros.perception.health.looks import Matches
from sparse4d_ros.perception.health.panorama import kernel

# How far a point may stray from its line: an angle, and a share of how far it moved. LOOSE allows
# for a pose that misses the body's sway. TIGHT is for telling one explanation from another.
LOOSE, TIGHT = (np.radians(0.6), 0.12), (np.radians(0.15), 0.05)
SKY_SINE = 0.12  # of the elevation above which a point may be a cloud, which never moves
MIN_POINTS, MIN_TELLING_POINTS = 15, 6
MIN_STEP_M = 0.3
TURNS_DEG = np.r_[0:181:10, -170:0:10]
_TURNS = yaw_rotations(np.radians(TURNS_DEG))


class Flow(NamedTuple):
    """How a camera's points moved between two looks, once the vehicle's turn is taken out."""

    travel_m: float  # by the ego pose
    still: int  # points that are far away, or move with the camera
    passing: int  # as the still world does
    astray: int
    turned_deg: int  # if the camera plainly looks this far left of its calibration, else 0

    @property
    def is_driving(self) -> bool:
        return self.travel_m > MIN_STEP_M

    @property
    def agrees(self) -> bool:
        return self._expected >= max(MIN_TELLING_POINTS, self.astray) and not self.turned_deg

    @property
    def disagrees(self) -> bool:
        return self.astray >= max(MIN_POINTS, 2 * self._expected) or bool(self.turned_deg)

    @property
    def _expected(self) -> int:
        return self.passing + (0 if self.is_driving else self.still)


def flow_of(matches: Matches) -> Flow:
    mount, travel_m = matches.second.mount, math.hypot(*matches.step)
    mounts = _TURNS @ mount
    rays = matches.first_rays, matches.second_rays
    sizes, strays = _strays(matches.turn @ mounts, mounts, *rays, matches.step)
    moved = sizes[0] > LOOSE[0] + TIGHT[1] * math.sqrt(max(3 - np.trace(matches.turn), 0))
    still = ~moved & (matches.second_rays @ mount[2] < SKY_SINE)
    passing = moved & (strays[0] < LOOSE[0] + LOOSE[1] * sizes[0])

    # Points on the horizon fit many directions, so only those that tell two apart are counted.
    fits = moved & (strays < TIGHT[0] + TIGHT[1] * sizes)
    best = np.count_nonzero(fits, axis=1).argmax()
    gained, lost = (fits[best] & ~fits[0]).sum(), (fits[0] & ~fits[best]).sum()
    others = moved.sum() + still.sum()
    is_turned = gained >= max(MIN_TELLING_POINTS + 2 * lost, others / 4) and travel_m > MIN_STEP_M
    turned_deg = int(TURNS_DEG[best]) if is_turned and abs(TURNS_DEG[best]) > 20 else 0
    return Flow(travel_m, still.sum(), passing.sum(), moved.sum() - passing.sum(), turned_deg)


@kernel("UniTuple(f8[:, ::1], 2)(f8[:, :, :], f8[:, :, :], f8[:, :], f8[:, :], f8[:])")
def _strays(
    first_mounts: Floats, mounts: Floats, first_rays: Floats, rays: Floats, step: Floats
) -> tuple[Floats, Floats]:
    """For each mount and point: how far it moved, and how far from where a still point could.

    A still point slides away from where the camera is heading, and no faster than at 1 m.
    """
    sizes, strays = np.empty((len(mounts), len(rays))), np.empty((len(mounts), len(rays)))
    for m in range(len(mounts)):
        for n in range(len(rays)):
            cosine = before_ahead = after_ahead = step_squared = 0.0
            for i in range(3):
                before = after = 0.0
                for j in range(3):
                    before += first_mounts[m, i, j] * first_rays[n, j]
                    after += mounts[m, i, j] * rays[n, j]
                cosine += before * after
                before_ahead += before * step[i]
                after_ahead += after * step[i]
                step_squared += step[i] ** 2
            reach = math.sqrt(abs(step_squared - before_ahead**2)) + 1e-9
            outward = (cosine * before_ahead - after_ahead) / reach
            along = min(max(outward, 0), reach)
            sizes[m, n] = math.sqrt(abs(1 - cosine**2))
            strays[m, n] = math.sqrt(abs(1 - cosine**2 - 2 * along * outward + along**2))
    return sizes, strays
