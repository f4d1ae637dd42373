"""A radar as a source for the tracker: it gives the range and the radial speed of known objects."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sparse4d_ros.geometry.poses import Floats, invert
from sparse4d_ros.geometry.scans import Scan
from sparse4d_ros.messages.radar import returns_of
from sparse4d_ros.tracking.box_errors import TYPICAL_PROBABILITY, ErrorModel
from sparse4d_ros.tracking.compiled import compiled
from sparse4d_ros.tracking.fusion.sensor import Expected, Sensor
from sparse4d_ros.tracking.sources import Observation, Source, Trust

RANGE_ERROR_M, BEARING_ERROR_RAD, DOPPLER_ERROR_M_S = 0.12, 0.015, 0.15  # of one return
ERRORS = ErrorModel(along_m=(RANGE_ERROR_M,), across_m=(1.0,), velocity_m_s=(DOPPLER_ERROR_M_S,))
GATE = 3.0  # standard deviations
TRUST = Trust.RANGE | Trust.SCORE | Trust.TRACK_ID
ROUND_M, ROUND_FILL = 1.25, 0.35  # people, cones and cycles do not fill their boxes


class Readings(NamedTuple):
    """What one radar says of each expected track, in the base frame."""

    shifts: Floats  # (N, 2), along its rays
    errors_m: Floats  # (N,): of those. Infinite where it has no return
    gains: Floats  # (N, 2): in velocity
    has_doppler: bool


class Radar(Sensor):
    least_scatter_m = 0.45  # it is compared only in range, which the cameras judge worst

    def read(self, scan: Scan, expected: Expected) -> Readings:
        frame, tracks = expected.frame, expected.tracks
        base_from_radar = invert(frame.fixed_from_base) @ scan.fixed_from_sensor
        points, speeds = returns_of(scan)
        eye, lead_s = base_from_radar[:2, 3], (scan.stamp_ns - frame.stamp_ns) / 1e9
        returns = np.column_stack([points @ base_from_radar[:2, :3].T, speeds])
        offsets = (tracks.centers + lead_s * tracks.velocities)[:, :2] - eye
        rays = offsets / np.maximum(np.hypot(*offsets.T), 1e-9)[:, None]
        states = np.column_stack([offsets, tracks.yaws, tracks.velocities[:, :2]])
        doubts = tracks.position_covariances, tracks.velocity_covariances
        moves, errors_m, gains_m_s = _measure(states, tracks.sizes, *doubts, returns)
        shifts = moves[:, None] * rays

        judged = np.flatnonzero(expected.can_judge & np.isfinite(errors_m))
        along = rays[judged, :, None] * rays[judged, None]
        variances = (along * expected.covariances[judged]).sum(axis=(1, 2)) + errors_m[judged] ** 2
        residuals = along @ (tracks.centers[:, :2] + shifts - expected.places)[judged, :, None]
        information = along / variances[:, None, None]
        self.agreement.add(scan.stamp_ns, offsets[judged], residuals[..., 0], information)
        return Readings(shifts, errors_m, gains_m_s[:, None] * rays, not np.isnan(speeds).any())


def radar_observation(readings: Sequence[Readings], expected: Expected) -> Observation:
    """Of all radars together, each track by the one that measures it best."""
    frame, tracks = expected.frame, expected.tracks
    shifts, errors_m, gains, has_doppler = map(np.array, zip(*readings, strict=True))
    best = errors_m.argmin(axis=0), np.arange(len(tracks))
    found = np.isfinite(errors_m[best])
    sureness = np.clip(TYPICAL_PROBABILITY * (RANGE_ERROR_M / errors_m[best]) ** 2, 0.2, 1)
    boxes = expected.measured(found, tracks.centers[:, :2] + shifts[best], 0.0, sureness)
    velocities = boxes.velocities + gains[best][found] @ frame.fixed_from_base[:3, :2].T
    source = Source(
        "radars", ERRORS, TRUST | Trust.DOPPLER if has_doppler.all() else TRUST, weight=0
    )
    boxes = replace(boxes, velocities=velocities)
    return Observation(source, frame.stamp_ns, boxes, frame.fixed_from_model)


@compiled("(f8[:, :], f8, f8)")
def _variance(covariance: Floats, x: float, y: float) -> float:
    return float(covariance[0, 0] * x * x + 2 * covariance[0, 1] * x * y + covariance[1, 1] * y * y)


@compiled("(f8[:, :], f8[:, :], f8[:, :, :], f8[:, :, :], f8[:, :])")
def _measure(
    states: Floats, sizes: Floats, place_doubts: Floats, speed_doubts: Floats, returns: Floats
) -> Floats:
    """For each box, from the returns on its near faces: how much further along its ray it is, the
    error of that, and how much faster it recedes. Places are from the radar."""
    found = np.zeros((3, len(states)))
    for box, (x, y, yaw, vx, vy) in enumerate(states):
        a, b, cos, sin = sizes[box, 0] / 2, sizes[box, 1] / 2, np.cos(yaw), np.sin(yaw)
        b *= ROUND_FILL if 2 * b < ROUND_M <= 2 * a else 1.0
        range_m = np.hypot(x, y) + 1e-9
        ray_x, ray_y = x / range_m, y / range_m
        ray_u, ray_v = cos * ray_x + sin * ray_y, cos * ray_y - sin * ray_x
        along = _variance(place_doubts[box], ray_x, ray_y)
        across = _variance(place_doubts[box], -ray_y, ray_x) + (BEARING_ERROR_RAD * range_m) ** 2
        speed = _variance(speed_doubts[box], ray_x, ray_y) + DOPPLER_ERROR_M_S**2
        half_across = a * abs(ray_v) + b * abs(ray_u)
        moves = information = gains = count = 0.0
        for at_x, at_y, speed_m_s in returns:
            dx, dy = at_x - x, at_y - y
            if abs(dy * ray_x - dx * ray_y) > half_across + 2 * np.sqrt(across):
                continue
            gain = speed_m_s - (vx * at_x + vy * at_y) / np.hypot(at_x, at_y)
            if gain**2 > GATE**2 * speed + 1:
                continue
            if 2 * max(a, b) < ROUND_M:
                move, slant = dx * ray_x + dy * ray_y + ROUND_FILL * min(a, b), 0.0
            else:  # where its ray enters the box tells little, if the ray grazes that face
                u, v = cos * dx + sin * dy, cos * dy - sin * dx
                end = (a + u * np.sign(ray_u)) / max(abs(ray_u), 1e-3)
                side = (b + v * np.sign(ray_v)) / max(abs(ray_v), 1e-3)
                is_end = range_m * abs(ray_v) < b or (range_m * abs(ray_u) > a and end < side)
                move = end if is_end else side
                slant = 1 / max(abs(ray_u if is_end else ray_v), 1e-3) ** 2 - 1
            noise = RANGE_ERROR_M**2 + slant * across
            if move**2 < GATE**2 * (along + min(noise, 1)):
                weight = 1 / noise / (1 + move**2 / (along + noise) / GATE)
                moves, information = moves + weight * move, information + weight
                if np.isfinite(gain):
                    gains, count = gains + gain, count + 1
        found[0, box] = moves / max(information, 1e-9)
        found[1, box] = information**-0.5 if information > 1 else np.inf
        found[2, box] = gains / max(count, 1)
    return found
