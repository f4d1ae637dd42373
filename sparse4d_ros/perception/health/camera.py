"""What is known of one camera's health."""

import cv2
import numpy as np

from sparse4d_ros.perception.health.alarm import LIKELY, PLAIN, Alarm
from sparse4d_ros.perception.health.looks import Look, cell_means, match_in_time
from sparse4d_ros.perception.health.motion import MIN_TELLING_POINTS, flow_of
from sparse4d_ros.perception.health.pictures import (
    Exposure,
    Lookalikes,
    Mud,
    Repeats,
    unchanged_share,
)

LONGEST_GAP_S = 1.1  # pictures further apart share too little
NEAR_RAD, STILL_RAD = 0.03, 0.002
RESTING_SHARE = 0.5  # of a picture's cells, that did not change


class Change:
    """What happened between two looks of one camera."""

    def __init__(self, earlier: Look, look: Look) -> None:
        self.look = look
        self.matches = match_in_time(earlier, look)
        self.flow = flow_of(self.matches)
        self.cells = cell_means(cv2.absdiff(earlier.grey, look.grey))
        self.is_slight = unchanged_share(look, self.cells) > RESTING_SHARE

    @property
    def stands_while_driving(self) -> bool:
        """The sky and far hills may do so, but not what lies below the horizon."""
        if not (self.flow.is_driving and self.is_slight):
            return False
        before, after = self.matches.first_rays, self.matches.second_rays
        is_low = after @ self.look.mount[2] < -NEAR_RAD
        has_stayed = np.abs(after - before).max(1) < STILL_RAD
        return bool((is_low & has_stayed).sum() >= max(MIN_TELLING_POINTS, 0.6 * is_low.sum()))


class CameraHealth:
    def __init__(self) -> None:
        self.blind, self.stuck, self.turned = Alarm(), Alarm(), Alarm()
        self._mud = Mud()
        self.forget_places()

    @property
    def fault(self) -> str | None:
        return self.blind.reason or self.stuck.reason or self.turned.reason

    def forget_places(self) -> None:
        """For when the ego pose has jumped."""
        self.repeats, self._lookalikes = Repeats(), Lookalikes()
        self._look: Look | None = None

    def advance(self, look: Look) -> Change | None:
        earlier, self._look = self._look, look
        if earlier and earlier.panorama is not look.panorama:
            self._mud, self._lookalikes = Mud(), Lookalikes()
        elif earlier and (look.stamp_ns - earlier.stamp_ns) * 1e-9 < LONGEST_GAP_S:
            return Change(earlier, look)
        return None

    def judge_stuck(self, change: Change, exposure: Exposure, daylight: float) -> None:
        """Only driving in daylight can show this. `daylight` is the scene's level, 0 at night."""
        travel_m = change.flow.travel_m if change.flow.is_driving else 0
        is_muddy = self._mud.hides_view(change.look, change.cells, travel_m, daylight)
        is_old = self._lookalikes.was_seen_elsewhere(change.look)
        if is_muddy:
            self.stuck.suspect("it is muddy: much of its view is hidden", 1)
        elif not (is_old or (exposure.is_blank and self.stuck.reason)):
            self.stuck.acquit()
        elif daylight and travel_m and exposure.is_blank:
            self.stuck.suspect(
                "it is covered: its picture stays blank as the vehicle drives", LIKELY
            )
        elif daylight and travel_m:
            self.stuck.suspect("it repeats old pictures under fresh stamps", PLAIN)
