"""What a camera's own pictures show to be wrong with it. Levels are 8-bit greys."""

import zlib
from collections import deque
from itertools import compress

import cv2
import numpy as np

from sparse4d_ros.geometry.cameras import Rgb
from sparse4d_ros.geometry.poses import Floats, Pose, invert, turn_of
from sparse4d_ros.perception.health.looks import Look

DARK, DAYLIT, WHITE = 45, 70, 240
DAZZLED_SHARE = 0.6  # of the horizon, and of the picture: a white lorry can fill the first
HIDDEN_SHARES = (
    0.45,
    0.25,
)  # of the cells along the horizon, and of those hidden on both sides of it
# Fine detail over coarse contrast is about 1 for sensor noise, and 0.07 to 0.5 for a scene.
NOISE_SHARPNESS, BLURRED_SHARPNESS = 0.65, 0.04
FAINTEST_CONTRAST, CLEAR_CONTRAST = 1.0, 8.0
FLAT_DETAIL, RICH_DETAIL = 0.8, 1.5
MUD_SHADE, STUCK_M, UNSTUCK_CHANGE = 0.7, 2.5, 12
ALIKE_LEVELS = 3

REMEMBERED_PICTURES, REMEMBERED_LOOKS = 600, 24
ELSEWHERE_M, ELSEWHERE_RAD, SAME_PLACE_M = 0.5, 0.05, 0.01


class Exposure:
    """What one picture shows, by its few most telling cells."""

    def __init__(self, look: Look) -> None:
        seen, band = look.panorama.seen_cells, look.panorama.band
        contrasts = np.abs(look.brightness - cv2.blur(look.brightness, (3, 3)))
        cells = np.sort([look.brightness[seen], contrasts[seen], look.detail[seen]])
        self.level, (contrast, detail) = cells[0, 3 * seen.sum() // 4], cells[1:, -4]
        is_noise = contrast < CLEAR_CONTRAST / 2 and detail > NOISE_SHARPNESS * contrast
        self.is_blank = is_noise or contrast < FAINTEST_CONTRAST
        self._is_blurred = contrast > CLEAR_CONTRAST and detail < BLURRED_SHARPNESS * contrast
        is_white = look.brightness > WHITE
        on_horizon = is_white[band][seen[band]].sum() / max(seen[band].sum(), 1)
        self._white_share = min(on_horizon, is_white[seen].mean())

    def fault(self, is_no_wall: bool) -> str | None:
        """A blank grey picture may be a wall close by, unless the caller knows better."""
        if self._white_share > DAZZLED_SHARE:
            return "it is dazzled: most of its picture is white"
        if self.is_blank and (self.level < DARK or is_no_wall):
            return "it is covered or in the dark: its picture shows nothing"
        if self._is_blurred:
            return "it is smeared or out of focus: its picture has no sharp edge"
        return None


class Mud:
    """Finds flat, dark patches on the horizon that stay as they are while the vehicle drives.

    What lies on a lens is lit from behind, so it is darker than the scene, as few lorries are.
    """

    def __init__(self) -> None:
        self._stuck_m: Floats | float = 0.0

    def hides_view(self, look: Look, changes: Floats, travel_m: float, daylight: float) -> bool:
        rows = look.panorama.band
        detail, seen = look.detail[rows], look.panorama.seen_cells[rows]
        # Light on mud may change, so a patch once found is let go only for a large change.
        allowed = np.where(self._stuck_m < STUCK_M, 0.5 + 3 * detail, UNSTUCK_CHANGE)
        is_stuck = seen & (detail < FLAT_DETAIL) & (changes[rows] < allowed)
        is_dark = look.brightness[rows] < MUD_SHADE * daylight
        self._stuck_m = is_stuck * (self._stuck_m + is_dark * min(travel_m, STUCK_M / 2.5))
        hidden = self._stuck_m >= STUCK_M
        # The sky or the road alone may be flat, but the horizon parts them.
        shares = np.array([hidden.sum(), len(hidden) * hidden.all(0).sum()]) / max(seen.sum(), 1)
        return bool((shares > HIDDEN_SHARES).all())


class Lookalikes:
    """Finds a picture that is an earlier one but for noise, as when old video is coded anew."""

    def __init__(self) -> None:
        self._cells: deque[Floats] = deque(maxlen=REMEMBERED_LOOKS)
        self._poses: deque[Pose] = deque(maxlen=REMEMBERED_LOOKS)

    def was_seen_elsewhere(self, look: Look) -> bool:
        self._cells.append(look.brightness)
        self._poses.append(look.fixed_from_base)
        alike = np.abs(np.array(self._cells) - look.brightness).max((1, 2)) < ALIKE_LEVELS
        return any(
            _is_elsewhere(pose, look.fixed_from_base) for pose in compress(self._poses, alike)
        )


def unchanged_share(look: Look, changes: Floats) -> float:
    """Of the cells that have something in them."""
    rich = (look.detail > RICH_DETAIL) & look.panorama.seen_cells
    unchanged = changes < look.detail
    return float((rich & unchanged).sum() / max(rich.sum(), 10))


class Repeats:
    """Finds pictures that a camera has sent before, and cannot rightly send again.

    A simulator without noise repeats a still scene, and a replay repeats the poses too.
    """

    def __init__(self) -> None:
        self._places: dict[int, Pose] = {}
        self._last: tuple[np.ndarray, Pose] | None = None

    def is_stale(self, rgb: Rgb, fixed_from_base: Pose) -> bool:
        sample = rgb[:: max(len(rgb) // 36, 1), :: max(rgb.shape[1] // 64, 1), 1].ravel()
        last, self._last = self._last, (sample, fixed_from_base)
        key = zlib.crc32(sample)
        if last is None or key not in self._places:
            self._places[key] = fixed_from_base
            if len(self._places) > REMEMBERED_PICTURES:
                del self._places[next(iter(self._places))]
            return False
        if _is_elsewhere(self._places[key], fixed_from_base):
            return True
        # At rest, only sensor noise changes most of a picture, and noise never comes back.
        is_at_rest = np.abs(last[1] - fixed_from_base).max() < SAME_PLACE_M
        return bool(is_at_rest and np.mean(sample != last[0]) > 0.5)


def _is_elsewhere(first: Pose, second: Pose) -> bool:
    moved = invert(first) @ second
    return bool(np.linalg.norm(moved[:3, 3]) > ELSEWHERE_M or turn_of(moved) > ELSEWHERE_RAD)
