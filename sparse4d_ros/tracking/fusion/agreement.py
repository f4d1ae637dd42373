"""A sensor's weight, from how its measurements stand to the cameras' boxes.

Residuals that scatter are the cameras' error. Those that one shift and one turn explain are a
wrong mount, and a sensor that is further off than the cameras are would only do harm.
"""

import numpy as np

from sparse4d_ros.geometry.poses import Floats

MEMORY_S = 2.0
TYPICAL_RANGE_M = 20.0
# A shift and a turn, at that range, and a scale, which is the cameras' fault.
LIKELY_M = np.array([0.3, 0.3, 0.3, 0.5])
FAR_OFF = 3.5  # standard deviations
TOLERATED_OFFSET = 0.6  # as a share of the scatter
TOLERATED_MISSES = 0.5  # as a share of the boxes
FEW_BOXES = 2.0  # count as agreeing, so that one odd box condemns nobody


class Agreement:
    def __init__(self, least_scatter_m: float) -> None:
        self._least_scatter_m = least_scatter_m
        self._normal, self._pull = np.zeros((4, 4)), np.zeros(4)
        self._boxes = self._misses = self._scatter_m = 0.0
        self._looks, self._stamp_ns = 0, 0
        self.offset_m = 0.0

    def add(self, stamp_ns: int, places: Floats, residuals: Floats, information: Floats) -> None:
        """(N, 2) places and residuals, NaN where the sensor found nothing; (N, 2, 2) weights."""
        if not len(places):
            return
        self._looks += 1
        share = max(1 / self._looks, -np.expm1(-abs(stamp_ns - self._stamp_ns) / 1e9 / MEMORY_S))
        self._stamp_ns = stamp_ns
        squares = np.einsum("ni,nij,nj->n", residuals, information, residuals)
        self._boxes += share * (len(places) - self._boxes)
        self._misses += share * (np.sum(~(squares < FAR_OFF**2)) - self._misses)

        found = np.isfinite(squares)
        x, y = places[found].T / TYPICAL_RANGE_M
        one, residuals = np.ones_like(x), residuals[found]
        slopes = np.array([[one, 0 * one, -y, x], [0 * one, one, x, y]]).transpose(2, 0, 1)
        weighted = information[found] / (1 + squares[found, None, None] / FAR_OFF**2) @ slopes
        self._normal += share * (np.einsum("nik,nil->kl", weighted, slopes) - self._normal)
        self._pull += share * (np.einsum("nik,ni->k", weighted, residuals) - self._pull)
        error_m = np.linalg.solve(self._normal + np.diag(LIKELY_M**-2), self._pull)
        self.offset_m = float(np.linalg.norm(error_m[:3]))
        scatter_m = np.hypot(*(residuals - slopes[..., :3] @ error_m[:3]).T).sum()
        self._scatter_m += share * (scatter_m - self._scatter_m)

    @property
    def missed_share(self) -> float:
        return self._misses / (self._boxes + FEW_BOXES)

    @property
    def weight(self) -> float:
        boxes = max(self._boxes, 1)  # if they are few, the shift takes up their scatter
        least_m = self._least_scatter_m * (1 + 2 * FEW_BOXES / boxes)
        scatter_m = max(self._scatter_m / boxes, least_m)
        doubt = (self.offset_m / (TOLERATED_OFFSET * scatter_m)) ** 2
        doubt *= self._boxes / (self._boxes + FEW_BOXES)
        return float(np.exp(-doubt - (self.missed_share / TOLERATED_MISSES) ** 4))
