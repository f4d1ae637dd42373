"""Refuses a calibration that no real rig has, as the model would give wrong boxes in silence.

The rules hold for rig files, bags, dataroots and the live node alike. Each message gives the cause
and the remedy, and the caller puts the camera's name before it.
"""

import math
import re
from collections.abc import Mapping

import numpy as np

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.lenses import pixels_of
from sparse4d_ros.geometry.poses import Pose
from sparse4d_ros.sensors.images import MAX_SIDE_PX

COEFFICIENT_COUNTS = {
    "plumb_bob": (4, 5, 8),
    "rational_polynomial": (8, 12, 14),
    "equidistant": (4,),
}
FOCAL_PER_SIDE = (0.08, 12.0)  # a pinhole's field of view of 162 to 5 degrees
MAX_PIXEL_ASPECT = 2.5
HEIGHT_M = (0.05, 8.0)
MAX_REACH_M = 25.0
ELEVATION_DEG = (-75, 35)
MAX_SLANT_DEG = 30
_NAMED_DIRECTIONS = {"front": 1, "forward": 1, "rear": -1, "back": -1, "left": 1j, "right": -1j}
_IN_METRES = "lengths must be in metres"


def check_rig(
    cameras: Mapping[str, tuple[Intrinsics, Pose]], ground_z: float | None = None
) -> None:
    """Every rule at once, for each camera's intrinsics and base_from_camera."""
    faults = twin_faults(cameras)
    for name, (lens, base_from_camera) in cameras.items():
        try:
            check_lens(lens)
            check_mount(name, base_from_camera, ground_z)
        except InputError as error:
            faults[name] = str(error)
    if faults:
        raise InputError("\n  ".join(f"{name}: {fault}" for name, fault in faults.items()))


def check_lens(lens: Intrinsics, cropped: bool = False) -> None:
    """`cropped` says that the picture is a part of the sensor's, whose middle may be anywhere."""
    if not np.isfinite([*lens.matrix.ravel(), *lens.distortion]).all():
        raise InputError("its calibration holds numbers that are not finite")
    if min(lens.width, lens.height, lens.fx, lens.fy) <= 0:
        raise InputError("its calibration needs a width, height and focal lengths above zero")
    if max(lens.width, lens.height) > MAX_SIDE_PX:
        raise InputError(f"its picture may be at most {MAX_SIDE_PX} pixels a side")
    counts = COEFFICIENT_COUNTS[lens.distortion_model]
    if lens.distortion and len(lens.distortion) not in counts:
        raise InputError(
            f"{lens.distortion_model} distortion has {' or '.join(map(str, counts))} "
            f"coefficients, not {len(lens.distortion)}"
        )
    low, high = (share * max(lens.width, lens.height) for share in FOCAL_PER_SIDE)
    if not low <= lens.fx <= high or abs(math.log(lens.fx / lens.fy)) > math.log(MAX_PIXEL_ASPECT):
        raise InputError(
            f"no lens has focal lengths of {lens.fx:g} and {lens.fy:g} for a picture of "
            f"{lens.width}x{lens.height}; give both in pixels"
        )
    if not (cropped or is_centred(lens.cx, lens.cy, lens.width, lens.height)):
        raise InputError(
            f"its principal point, ({lens.cx:g}, {lens.cy:g}), is far from the middle of its "
            f"{lens.width}x{lens.height} picture; state the size that it was calibrated at, "
            "or, if the picture is cut out of a larger one, set 'cropped: true' in the rig file"
        )
    slope = min(0.5, lens.width / 4 / lens.fx)  # halfway to the edge, where real lenses are mild
    bent_px = pixels_of(lens, np.array([(slope, 0.0)]))[0, 0] - lens.cx
    if not 0.7 < bent_px / (slope * lens.fx) < 1.3:
        raise InputError(
            f"no lens has the distortion {list(lens.distortion)}; "
            f"give the coefficients of OpenCV's {lens.distortion_model} model, in its order"
        )


def is_centred(cx: float, cy: float, width: int, height: int) -> bool:
    """Many cameras cut off the sky. A calibration for another size is off along both axes."""
    across, down = abs(cx / width - 0.5), abs(cy / height - 0.5)
    return across <= 0.2 and down <= 0.5 and min(across, down) <= 0.08


def check_mount(name: str, base_from_camera: Pose, ground_z: float | None = None) -> None:
    (*_, look_x, x), (*_, look_y, y), (right_up, down_up, look_up, z), _ = base_from_camera.tolist()
    check_reach((x, y, z))
    height = z - (ground_z or 0.0)
    if not HEIGHT_M[0] <= height <= HEIGHT_M[1]:
        raise InputError(
            f"it is {height:.2f} m above the road; give the camera's place in the base frame, and "
            "the road's height in that frame as 'ground_z' in the rig file"
        )
    axes = (
        "its frame must be optical (x right, y down, z forward), a quaternion x, y, z, w; "
        "correct its 'frame' or 'extrinsics' in the rig file"
    )
    elevation = math.degrees(math.asin(min(max(look_up, -1), 1)))
    if not ELEVATION_DEG[0] < elevation < ELEVATION_DEG[1]:
        side = "up" if elevation > 0 else "down"
        raise InputError(f"it looks {abs(elevation):.0f} degrees {side}; {axes}")
    roll = math.degrees(math.atan2(right_up, -down_up))
    if abs(math.remainder(roll, 90)) > MAX_SLANT_DEG:  # on its side or upside down is real
        raise InputError(f"its horizon slants by {abs(roll):.0f} degrees; {axes}")
    named = sum(_NAMED_DIRECTIONS.get(word, 0) for word in re.findall("[a-z]+", name.lower()))
    if named and abs(np.angle(complex(look_x, look_y) / named, deg=True)) > 150:
        raise InputError(
            f"it looks the opposite way to what its name says; {axes}, or rename the camera there"
        )


def check_reach(translation: tuple[float, float, float]) -> None:
    if not (distance := math.hypot(*translation)) <= MAX_REACH_M:
        raise InputError(f"it is {distance:.0f} m from the base frame; {_IN_METRES}")


def check_ground(ground_z: float) -> None:
    if abs(ground_z) > HEIGHT_M[1]:
        raise InputError(f"'ground_z' puts the road {ground_z:g} m from the vehicle; {_IN_METRES}")


def check_degrees(rpy_deg: Mapping[str, tuple[float, float, float]]) -> None:
    """Cameras that all look ahead are better aligned than a ring that was typed in radians."""
    angles = np.reshape(list(rpy_deg.values()), (-1, 3))
    if len(angles) > 1 and abs(angles).max() < 6.3 and np.ptp(angles[:, 2]) > 2.5:
        raise InputError(
            f"'rpy_deg' of {', '.join(rpy_deg)} seems to be in radians; give degrees "
            "(or, if they do all look ahead, 'rotation')"
        )


def twin_faults(cameras: Mapping[str, tuple[Intrinsics, Pose]]) -> dict[str, str]:
    """By name, the cameras with another's very pose. A simulator may put a tele lens there."""
    places = {name: pose[:3].round(4).tolist() for name, (_, pose) in cameras.items()}
    zooms = {name: lens.fx / lens.width for name, (lens, _) in cameras.items()}
    faults = {}
    for name in cameras:
        alike = (n for n in cameras if n != name and 0.5 < zooms[n] / zooms[name] < 2)
        if twins := [other for other in alike if places[other] == places[name]]:
            faults[name] = (
                f"it has the very pose of {', '.join(twins)}, as when drivers keep one default "
                "frame_id; give each camera its own 'frame' or 'extrinsics' in the rig file"
            )
    return faults
