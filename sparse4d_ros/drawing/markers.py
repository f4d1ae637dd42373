"""RViz markers for boxes, made without ROS so that the node and the bag writers share them."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np

from sparse4d_ros.drawing import style
from sparse4d_ros.drawing.labels import ABOVE, spread
from sparse4d_ros.geometry.boxes import EDGES, UNIT_CORNERS, Boxes
from sparse4d_ros.geometry.forecasts import Forecasts, forecast
from sparse4d_ros.geometry.poses import Floats, Pose, invert, quaternion_of, transform_points
from sparse4d_ros.geometry.results import Result, Tracks

LIFETIME_S = 2.0
TRAIL_STEP_NS, TRAIL_POINTS = 440_000_000, 7
LONGEST_GAP_NS = 2_000_000_000  # trails start afresh after a longer one
VIEW_DISTANCE_M, VIEW_PITCH = 75, 0.9  # as in config/perception.rviz, from behind
LABEL_RAD = 0.019  # a line of text in that view, near or far
_DELETE_ALL = 3
# The box's edges, and an arrowhead on its roof.
_ARROWHEAD = np.array([(0.1, -0.5, 0.5), (0.5, 0, 0.5), (0.5, 0, 0.5), (0.1, 0.5, 0.5)])
_WIREFRAME = np.concatenate([UNIT_CORNERS[EDGES.ravel()], _ARROWHEAD])


class Shape(IntEnum):
    """visualization_msgs/Marker's types."""

    ARROW = 0
    CUBE = 1
    LINE_STRIP = 4
    LINE_LIST = 5
    TEXT = 9


@dataclass(frozen=True, eq=False)
class Marker:
    namespace: str
    id: int
    shape: Shape
    colour: style.Colour
    scale: tuple[float, float, float]
    opacity: float = 1.0
    pose: Pose = field(default_factory=lambda: np.eye(4))
    points: Floats = field(default_factory=lambda: np.empty((0, 3)))
    text: str = ""


class MarkerScene:
    """Remembers where the shown boxes have been."""

    def __init__(self) -> None:
        self.min_score = 0.0
        self._trails: dict[int, deque[Floats]] = {}  # in the fixed frame
        self._stamp_ns = self._trail_stamp_ns = 0

    def clear(self) -> None:
        self._trails = {}

    def update(self, boxes: Boxes, fixed_from_base: Pose, stamp_ns: int) -> list[Marker]:
        """Everything that there is to show now. Boxes and markers are in the base frame."""
        if not 0 <= stamp_ns - self._stamp_ns <= LONGEST_GAP_NS:
            self.clear()
        self._stamp_ns = stamp_ns
        boxes = style.shown(boxes, self.min_score)
        feet = boxes.centers - boxes.rotations[:, :, 2] * boxes.sizes[:, 2:] / 2
        self._extend_trails(boxes.ids.tolist(), transform_points(fixed_from_base, feet), stamp_ns)

        markers, base_from_fixed = list(_surroundings()), invert(fixed_from_base)
        speeds, colours = style.speeds_of(boxes), style.colours_of(boxes)
        texts = [f"{name} {id_}" for name, id_ in zip(boxes.names, boxes.ids, strict=True)]
        ahead = forecast(boxes) if isinstance(boxes, Tracks) else None
        for row, colour in enumerate(colours):
            if speeds[row] > style.MOVING_M_S:
                texts[row] += f"\n{speeds[row]:.1f} m/s"
                trail = transform_points(base_from_fixed, np.array(self._trails[boxes.ids[row]]))
                markers += _motion(row, boxes, colour, np.vstack([trail, feet[row]]))
                if ahead:
                    markers.append(_forecast(row, ahead, colour, feet[row]))
            markers += _body(row, boxes, colour)
        markers += _labels(texts, 2 * boxes.centers - feet, boxes.corners, colours)
        return markers

    def _extend_trails(self, ids: list[int], places: Floats, stamp_ns: int) -> None:
        due = abs(stamp_ns - self._trail_stamp_ns) >= TRAIL_STEP_NS
        if due:
            self._trail_stamp_ns = stamp_ns
        self._trails = {i: self._trails.get(i, deque(maxlen=TRAIL_POINTS)) for i in ids}
        for trail, place in zip(self._trails.values(), places, strict=True):
            if due or not trail:
                trail.append(place)


def _body(row: int, boxes: Boxes, colour: style.Colour) -> Iterator[Marker]:
    size, pose = boxes.sizes[row], _placed(boxes.centers[row])
    pose[:3, :3] = boxes.rotations[row]
    yield Marker("boxes", row, Shape.CUBE, colour, tuple(size.tolist()), 0.3, pose)
    yield Marker("edges", row, Shape.LINE_LIST, colour, (0.1, 0, 0), 1.0, pose, _WIREFRAME * size)


def _labels(
    texts: list[str], roofs: Floats, corners: Floats, colours: list[style.Colour]
) -> Iterator[Marker]:
    """Each stands on a stalk, long enough to clear the others in the view that RViz opens with."""
    sin, cos = np.sin(VIEW_PITCH), np.cos(VIEW_PITCH)
    ahead, up = np.array([cos, 0, -sin]), np.array([sin, 0, cos])
    depths = np.maximum(VIEW_DISTANCE_M + roofs @ ahead, 10)
    lines = [text.split("\n") for text in texts]
    sizes = LABEL_RAD * np.reshape([(0.5 * max(map(len, t)), 1.1 * len(t)) for t in lines], (-1, 2))
    lefts, tops = -roofs[:, 1] / depths - sizes[:, 0] / 2, (corners @ up).max(1) / depths
    bottoms = spread(np.column_stack([lefts, tops + LABEL_RAD / 4]), sizes, ABOVE)[:, 1]
    for row, (text, roof, depth) in enumerate(zip(texts, roofs, depths, strict=True)):
        colour, end = colours[row], roof + (bottoms[row] * depth - roof @ up) * up
        pose, scale = _placed(end + sizes[row, 1] / 2 * depth * up), _lettering(LABEL_RAD * depth)
        stalk = np.stack([roof, end])
        yield Marker("labels", row, Shape.TEXT, colour, scale, pose=pose, text=text)
        yield Marker("stalks", row, Shape.LINE_STRIP, colour, (0.08, 0, 0), 0.6, points=stalk)


def warnings_of(result: Result) -> list[Marker]:
    """Without this, a blind sector would look like an empty road."""
    lines = [*(f"{name} is not used" for name in result.left_out), *result.faults]
    text, pose = "\n".join(lines), _placed((-6, 0, 1))
    warning = Marker("warnings", 0, Shape.TEXT, style.ALARM, _lettering(2.0), pose=pose, text=text)
    return [warning] if lines else []


def _motion(row: int, boxes: Boxes, colour: style.Colour, trail: Floats) -> Iterator[Marker]:
    next_second = boxes.centers[row] + np.outer((0, 1), np.nan_to_num(boxes.velocities[row]))
    yield Marker("velocities", row, Shape.ARROW, colour, (0.18, 0.6, 0.8), points=next_second)
    yield Marker("trails", row, Shape.LINE_STRIP, colour, (0.14, 0, 0), 0.55, points=trail)


def _forecast(row: int, ahead: Forecasts, colour: style.Colour, foot: Floats) -> Marker:
    """The path on the ground, ending in an ellipse of one standard deviation."""
    variances, axes = np.linalg.eigh(ahead.covariances[row, -1])
    angles = ahead.yaws[row, -1] + np.linspace(0, 2 * np.pi, 13)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    path = ahead.centers[row, :, :2]
    line = np.vstack([foot[:2], path, path[-1] + circle @ (axes * np.sqrt(variances)) @ axes.T])
    points = np.column_stack([line, np.full(len(line), foot[2])])
    return Marker("forecasts", row, Shape.LINE_STRIP, colour, (0.08, 0, 0), 0.8, points=points)


@cache
def _surroundings() -> list[Marker]:
    angles = np.linspace(0, 2 * np.pi, 49)
    circle = np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)
    size, pose = style.EGO_SIZE_M, _placed(style.EGO_CENTER_M)
    markers = [
        Marker("ego", 0, Shape.CUBE, style.TEXT, size, 0.5, pose),
        Marker("ego", 1, Shape.LINE_LIST, style.TEXT, (0.1, 0, 0), 1.0, pose, _WIREFRAME * size),
    ]
    for m in style.RINGS_M:
        ahead = _placed((m, 0, 0.7))
        markers += [
            Marker("rings", m, Shape.LINE_STRIP, style.MUTED, (0.08, 0, 0), points=m * circle),
            Marker(
                "rings", -m, Shape.TEXT, style.MUTED, _lettering(1.7), pose=ahead, text=f"{m} m"
            ),
        ]
    return markers


def _lettering(height_m: float) -> tuple[float, float, float]:
    return 0.3 * height_m, 0, height_m  # RViz 2 takes x as the width of a space


def _placed(position: Floats | tuple[float, ...]) -> Pose:
    pose = np.eye(4)
    pose[:3, 3] = position
    return pose


def marker_array(
    markers: list[Marker],
    header: Any,
    types: Callable[[str], Any],
    frame_from_base: Pose | None = None,
    lifetime_s: float = LIFETIME_S,
) -> Any:
    """A MarkerArray that replaces all earlier ones, so a lost message leaves nothing behind.

    `types(name)` gives a message's constructor, which fills in the fields that it is not given.
    """
    point, quaternion, pose, vector = (
        types(f"geometry_msgs/msg/{name}") for name in ("Point", "Quaternion", "Pose", "Vector3")
    )
    marker, rgba = types("visualization_msgs/msg/Marker"), types("std_msgs/msg/ColorRGBA")
    seconds, nanoseconds = divmod(round(lifetime_s * 1e9), 10**9)
    lifetime = types("builtin_interfaces/msg/Duration")(sec=seconds, nanosec=nanoseconds)

    poses = np.reshape([m.pose for m in markers], (-1, 4, 4))
    poses = poses if frame_from_base is None else frame_from_base @ poses
    positions, turns = poses[:, :3, 3].tolist(), quaternion_of(poses).tolist() if markers else []
    messages = [marker(header=header, action=_DELETE_ALL)]
    for m, (x, y, z), (i, j, k, w) in zip(markers, positions, turns, strict=True):
        (red, green, blue), (length, width, height) = m.colour, map(float, m.scale)
        message = marker(
            header=header,
            ns=m.namespace,
            id=m.id,
            type=int(m.shape),
            pose=pose(position=point(x=x, y=y, z=z), orientation=quaternion(x=i, y=j, z=k, w=w)),
            scale=vector(x=length, y=width, z=height),
            color=rgba(r=red / 255, g=green / 255, b=blue / 255, a=m.opacity),
            lifetime=lifetime,
            points=[point(x=x, y=y, z=z) for x, y, z in m.points.tolist()],
            text=m.text,
        )
        messages.append(message)
    return types("visualization_msgs/msg/MarkerArray")(markers=messages)
