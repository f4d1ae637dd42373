"""A radar's returns, from a cloud, a RadarScan or RadarTracks."""

from typing import Any

import numpy as np

from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.geometry.scans import Records, Scan
from sparse4d_ros.messages.clouds import column, has, points_of

# Drivers' names for the speed at which a return recedes from the moving sensor.
DOPPLER_FIELDS = (
    *("doppler", "doppler_velocity", "velocity", "radial_velocity", "radial_speed"),
    *("range_rate", "v_doppler_mps", "v_r", "speed_radial"),
)
# nuScenes' flags, with the values that its devkit keeps.
_VALID = {"invalid_state": (0,), "ambig_state": (3,), "dyn_prop": tuple(range(7))}


def radar_points_of(message: Any) -> Records:
    if hasattr(message, "tracks"):
        motions = ((track.position, track.velocity) for track in message.tracks)
        rows = [(at.x, at.y, at.z, speed.x, speed.y) for at, speed in motions]
        return np.array(rows, [(name, "f4") for name in ("x", "y", "z", "vx", "vy")])
    if not hasattr(message, "returns"):
        return points_of(message)
    polar = [
        (one.range, one.azimuth, one.elevation, one.doppler_velocity) for one in message.returns
    ]
    range_m, azimuth, elevation, doppler = np.array(polar, float).reshape(-1, 4).T
    level_m, z = range_m * np.cos(elevation), range_m * np.sin(elevation)
    columns = level_m * np.cos(azimuth), level_m * np.sin(azimuth), z, doppler
    return np.column_stack(columns).ravel().view([(name, "f8") for name in (*"xyz", "doppler")])


def returns_of(scan: Scan) -> tuple[Floats, Floats]:
    """Places in the radar's frame, and speeds over ground along their rays: NaN if it has none."""
    records = scan.records
    for flag, valid in _VALID.items():
        if has(records, flag):
            records = records[np.isin(records[flag], valid)]
    points = np.column_stack([column(records, axis) for axis in "xyz"])
    ranges_m = np.linalg.norm(points, axis=1)
    is_real = np.isfinite(ranges_m) & (ranges_m > 0)
    records, points = records[is_real], points[is_real]
    rays = points / ranges_m[is_real, None]
    if has(records, "vx_comp"):
        return points, _radial(records, "vx_comp", "vy_comp", rays)
    (forward, left, yaw_rate), mount = scan.twist, scan.base_from_sensor
    own = np.array([forward - yaw_rate * mount[1, 3], left + yaw_rate * mount[0, 3], 0])
    own_m_s = rays @ (own @ mount[:3, :3])
    if has(records, "vx"):
        return points, _radial(records, "vx", "vy", rays) + own_m_s
    names = (name for name in records.dtype.names or () if name.lower() in DOPPLER_FIELDS)
    return points, next((column(records, name) for name in names), np.nan) + own_m_s


def _radial(records: Records, x: str, y: str, rays: Floats) -> Floats:
    return np.asarray(column(records, x) * rays[:, 0] + column(records, y) * rays[:, 1], float)
