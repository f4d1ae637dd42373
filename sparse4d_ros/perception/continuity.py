"""Whether a frame carries on from the one before."""

import numpy as np

from sparse4d_ros.geometry.frames import Frame, seconds_between
from sparse4d_ros.geometry.poses import invert, turn_of

MAX_GAP_S = 2.0  # for the network's memory
MAX_TRACKED_GAP_S = 15.0  # tracks outlast it, since a slow computer takes seconds for a frame
# No road vehicle moves further than this; the allowances cover a noisy localisation.
MAX_SPEED_M_S, STEP_ALLOWANCE_M = 70.0, 2.0
MAX_TURN_RAD_S, TURN_ALLOWANCE_RAD = 2.0, 0.2


def break_between(previous: Frame, frame: Frame, max_gap_s: float = MAX_GAP_S) -> str | None:
    """Why what is known of `previous` must not be used for `frame`, if there is a reason."""
    gap_s = seconds_between(previous, frame)
    step = invert(previous.fixed_from_base) @ frame.fixed_from_base
    distance_m = np.linalg.norm(step[:3, 3])
    turn_rad = turn_of(step)
    if gap_s <= 0:
        return f"time went back by {abs(gap_s):.2f} s"
    if frame.sequence != previous.sequence:
        return "a new sequence began"
    if gap_s > max_gap_s:
        return f"no frame came for {gap_s:.1f} s"
    if distance_m > STEP_ALLOWANCE_M + MAX_SPEED_M_S * gap_s:
        return f"the ego pose jumped by {distance_m:.1f} m in {gap_s:.2f} s"
    if turn_rad > TURN_ALLOWANCE_RAD + MAX_TURN_RAD_S * gap_s:
        return f"the ego pose turned by {np.degrees(turn_rad):.0f} degrees in {gap_s:.2f} s"
    return None
