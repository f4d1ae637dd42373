"""Where a box must stand for a lidar's returns to lie on the faces that it turns to the sensor.

The box slides along its viewing ray, and a little across it, to where it explains the pillars best.
Then it is laid against them.
"""

from typing import NamedTuple

import numpy as np

from sparse4d_ros.geometry.boxes import Boxes
from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.tracking.compiled import compiled
from sparse4d_ros.tracking.fusion.pillars import TIME, TOP, Pillars, X, Y
from sparse4d_ros.tracking.sources import Mask

STRIDE_M = 0.15
ALONG_M, ACROSS_M = (1.3, 4.0), (0.3, 0.9)  # the least and the most that a box may slide
SKIN_M, MARGIN_M = 0.15, 0.5  # a return this far off a face is on it, or speaks against it
TALLER_M = 1.0  # a pillar that rises this far above a box is a wall's or a pole's
ROUND_M = 1.25  # people, cones, cycles and barriers are thinner, and do not fill their boxes
ROUND_FILL = 0.3
BEAM_STEP_RAD = 0.004
MOST_TURN_RAD = 0.2
LENGTH_DOUBT = 0.15  # as a share of the cameras' length
DENSE_M = 0.3
TURNS_RAD, TURN_COST = (-0.25, 0.25, -0.5, 0.5), 2.0


class Fits(NamedTuple):
    moves: Floats  # (N, 2)
    qualities: Floats  # (N,): the share of the pillars in and around it that it explains, or 0
    lengths_m: Floats  # (N,): of its returns, if they lie densely along its side, or 0
    claimed: Mask  # (P,): pillars in or beside a box


def fit_boxes(
    boxes: Boxes, spreads_m: Floats, pillars: Pillars, may_turn: Mask | None = None
) -> Fits:
    """`spreads_m` are (N, 2) errors along the ray and across it. Earlier boxes choose first.

    The vehicles that `may_turn` are also tried at other headings.
    """
    turning = np.zeros(len(boxes)) if may_turn is None else may_turn.astype(float)
    states = np.column_stack([boxes.centers[:, :2], boxes.yaws, boxes.velocities[:, :2], turning])
    return Fits(*_fit_boxes(states, boxes.sizes, spreads_m, pillars.rows, pillars.sensor))


@compiled("(f8[:, ::1], f8, f8, f8, f8, f8[:])")
def _agreement(near: Floats, x: float, y: float, a: float, b: float, eye: Floats) -> float:
    """Of pillars (x, y, is it too tall) with a box of half sizes a and b, in that box's axes."""
    total, is_round = 0.0, 2 * max(a, b) < ROUND_M
    for n in range(len(near)):
        u, v = near[n, 0] - x, near[n, 1] - y
        outside = max(abs(u) - a, abs(v) - b)
        if outside > MARGIN_M:
            continue
        if near[n, 2]:
            total -= 0.5 * (outside < 0)
        elif outside > 0:
            total += max((1 - 0.6 * is_round) * (1 - outside / SKIN_M), -0.3)
        elif 2 * min(a, b) < ROUND_M:
            total += 1 - 0.3 * ((u / a) ** 2 * (2 * a < ROUND_M) + (v / b) ** 2 * (2 * b < ROUND_M))
        else:
            behind_end = a - u * np.sign(eye[0]) if abs(eye[0]) > a else np.inf
            behind_side = b - v * np.sign(eye[1]) if abs(eye[1]) > b else np.inf
            total += max(1 - min(behind_end, behind_side), 0.4)
    # Neighbouring pillars tell much the same, and a larger thing nearby must not win by its size.
    return float(np.sign(total) * np.sqrt(abs(total)) * (2 if is_round else 3))


@compiled("(f8[:], f8[:], f8)")
def _tilt(along: Floats, out: Floats, least_m: float) -> float:
    """The slope of the outermost returns on a face, if they span enough of it."""
    on_face = out > out.max() - 2 * SKIN_M
    along, out = along[on_face] - along[on_face].mean(), out[on_face]
    if len(along) < 4 or along.max() - along.min() < least_m:
        return 0.0
    return float(min(max((along * out).sum() / (along**2).sum(), -MOST_TURN_RAD), MOST_TURN_RAD))


@compiled("(f8[:], f8, f8, f8, f8)")
def _laid_against(places: Floats, centre: float, half: float, eye: float, aside: float) -> float:
    """The centre along one of a box's axes, from its returns' places on that axis."""
    least, most, range_m = places.min(), places.max(), np.hypot(eye, aside)
    if 2 * half < ROUND_M:
        return float(places.mean() - ROUND_FILL * half * eye / range_m)
    spacing = BEAM_STEP_RAD * range_m**2 / abs(aside)
    if most - least > 2 * half - min(spacing + 0.1, 0.4):  # both ends are seen
        return (least + most) / 2
    out = places * np.sign(eye)
    against = (out[out > out.max() - SKIN_M / 2].mean() - half) * np.sign(eye)
    if abs(eye) > half and abs(against - centre) < 3 * SKIN_M:
        return against
    return min(max(centre, most - half), least + half)


@compiled("(f8[:, ::1], b1[:], f8, f8, f8, f8, f8[:])")
def _settled(
    near: Floats, own: Mask, u: float, v: float, a: float, b: float, eye: Floats
) -> tuple[float, float, float]:
    """A box's centre, to better than a stride, and the length that its returns show."""
    x, y, turn, length_m = near[:, 0] - u, near[:, 1] - v, 0.0, 0.0
    if 2 * b >= ROUND_M:  # a vehicle, whose heading and length the cameras know only roughly
        in_line = (np.abs(x) < a * (1 + 2 * LENGTH_DOUBT)) & (np.abs(y) < b + SKIN_M)
        own = in_line & (near[:, 2] == 0) | own
        if abs(eye[1]) > b:
            turn = _tilt(x[own], y[own] * np.sign(eye[1]), a) * np.sign(eye[1])
        x, y = x + turn * y, y - turn * x
        spacing_m = BEAM_STEP_RAD * (eye[0] ** 2 + eye[1] ** 2) / abs(eye[1])
        if spacing_m < DENSE_M:
            length_m = x[own].max() - x[own].min() + spacing_m / 2
    along = _laid_against(x[own], 0.0, a, eye[0], eye[1])
    across = _laid_against(y[own], 0.0, b, eye[1], eye[0])
    return u + along - turn * across, v + across + turn * along, length_m


@compiled("(f8[:], f8, f8[:])")
def _eye(state: Floats, yaw: float, sensor: Floats) -> Floats:
    """The sensor's place in a box's axes."""
    dx, dy, cos, sin = sensor[0] - state[0], sensor[1] - state[1], np.cos(yaw), np.sin(yaw)
    return np.array([cos * dx + sin * dy, cos * dy - sin * dx])


@compiled("(f8[:], f8, f8[:], f8[:], f8[:], f8[:, :], b1[:])")
def _slide(
    state: Floats,
    yaw: float,
    size: Floats,
    spread: Floats,
    eye: Floats,
    pillars: Floats,
    taken: Mask,
) -> tuple[float, float, float, Floats]:
    """The best score and move, and the pillars in reach: x, y, is it too tall, and its row."""
    x, y, vx, vy = state[0], state[1], state[3], state[4]
    a, b, cos, sin = size[0] / 2, size[1] / 2, np.cos(yaw), np.sin(yaw)
    range_m = np.hypot(eye[0], eye[1]) + 1e-9
    ray_u, ray_v = eye[0] / range_m, eye[1] / range_m
    along_m = min(max(3 * spread[0], ALONG_M[0]), ALONG_M[1])
    across_m = min(max(2 * spread[1], ACROSS_M[0]), ACROSS_M[1])
    reach_u = a + MARGIN_M + along_m * abs(ray_u) + across_m * abs(ray_v)
    reach_v = b + MARGIN_M + along_m * abs(ray_v) + across_m * abs(ray_u)
    gathered, count = np.empty((len(pillars), 4)), 0
    for n in range(len(pillars)):  # as they would stand at the frame's stamp
        dx = pillars[n, X] - vx * pillars[n, TIME] - x
        dy = pillars[n, Y] - vy * pillars[n, TIME] - y
        u, v = cos * dx + sin * dy, cos * dy - sin * dx
        if (abs(u) < reach_u) & (abs(v) < reach_v) and not taken[n]:
            gathered[count, 0], gathered[count, 1], gathered[count, 3] = u, v, n
            gathered[count, 2] = pillars[n, TOP] > size[2] + TALLER_M
            count += 1

    near, best, u, v = gathered[:count], -np.inf, 0.0, 0.0
    along_steps, across_steps = round(along_m / STRIDE_M), round(across_m / STRIDE_M)
    for i, j in np.ndindex(2 * along_steps + 1, 2 * across_steps + 1):
        along, across = (i - along_steps) * STRIDE_M, (j - across_steps) * STRIDE_M
        surprise = (along / spread[0]) ** 2 + (across / spread[1]) ** 2
        try_u, try_v = along * ray_u - across * ray_v, along * ray_v + across * ray_u
        score = _agreement(near, try_u, try_v, a, b, eye) - np.log1p(surprise / 2)
        if score > best:
            best, u, v = score, try_u, try_v
    return best, u, v, near


@compiled("(f8[:, :], f8[:, :], f8[:, :], f8[:, :], f8[:])")
def _fit_boxes(
    states: Floats, sizes: Floats, spreads: Floats, pillars: Floats, sensor: Floats
) -> tuple[Floats, Floats, Floats, Mask]:
    moves, qualities = np.zeros((len(states), 2)), np.zeros(len(states))
    lengths_m = np.zeros(len(states))
    taken, claimed = np.zeros(len(pillars), np.bool_), np.zeros(len(pillars), np.bool_)
    for box in range(len(states)):
        state, size, spread = states[box], sizes[box], spreads[box]
        a, b, yaw = size[0] / 2, size[1] / 2, state[2]
        eye = _eye(state, yaw, sensor)
        best, u, v, near = _slide(state, yaw, size, spread, eye, pillars, taken)
        if state[5] and 2 * b >= ROUND_M:
            for turn in TURNS_RAD:
                other_eye = _eye(state, state[2] + turn, sensor)
                other = _slide(state, state[2] + turn, size, spread, other_eye, pillars, taken)
                if other[0] - TURN_COST * abs(turn) > best:
                    best, u, v, near = (
                        other[0] - TURN_COST * abs(turn),
                        other[1],
                        other[2],
                        other[3],
                    )
                    yaw, eye = state[2] + turn, other_eye

        own, around = np.zeros(len(near), np.bool_), 0
        for n in range(len(near)):
            outside, row = max(abs(near[n, 0] - u) - a, abs(near[n, 1] - v) - b), int(near[n, 3])
            own[n] = outside < SKIN_M and not near[n, 2]
            taken[row] = own[n] and outside < SKIN_M / 2
            claimed[row] |= outside < MARGIN_M
            around += outside < MARGIN_M
        if own.any():
            qualities[box] = own.sum() / around
            u, v, lengths_m[box] = _settled(near, own, u, v, a, b, eye)
            cos, sin = np.cos(yaw), np.sin(yaw)
            moves[box, 0], moves[box, 1] = cos * u - sin * v, sin * u + cos * v
    return moves, qualities, lengths_m, claimed
