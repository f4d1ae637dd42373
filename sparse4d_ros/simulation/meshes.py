"""Low-polygon shapes. A mesh is a list of flat convex quads, anticlockwise seen from outside."""

from enum import IntEnum
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from sparse4d_ros.geometry.poses import Floats

Span: TypeAlias = tuple[float, float]


class Finish(IntEnum):
    GROUND = 0  # lies on the ground, over whatever was drawn before it
    SHADE = 1  # darkens the ground
    MATT = 2
    GLOSS = 3
    TRIM = 4  # from here on: laid on another surface, so casting no shadow
    GLASS = 5
    LAMP = 6


class Material(NamedTuple):
    red: float
    green: float
    blue: float
    finish: Finish = Finish.MATT
    paint: int = 0  # 1 to 3: tinted by that colour of each copy's own palette


class Sides(NamedTuple):
    """A block's upright faces, each starting at its bottom left as seen from outside."""

    front: Floats
    left: Floats
    back: Floats
    right: Floats


class Mesh:
    """Grows part by part, with x forward, y left and the ground at z = 0."""

    def __init__(self) -> None:
        self._quads: list[Floats] = []
        self._materials: list[Floats] = []

    def arrays(self) -> tuple[Floats, Floats]:
        """The quads, (Q, 4, 3), and their materials, (Q, 5)."""
        return np.concatenate(self._quads), np.concatenate(self._materials)

    def add(self, quads: ArrayLike, material: Material) -> None:
        self._quads.append(np.reshape(quads, (-1, 4, 3)))
        self._materials.append(np.full((len(self._quads[-1]), 5), material, float))

    def patch(self, x: Span, half_width: float, material: Material) -> None:
        self.add(_rectangle(x, half_width, 0.0), material)

    def block(
        self,
        x: Span,
        half_width: float,
        z: Span,
        material: Material,
        inset: tuple[float, float, float] = (0, 0, 0),
    ) -> Sides:
        """A box whose top is drawn in by `inset` at the back, at the front and at the sides."""
        top = _rectangle((x[0] + inset[0], x[1] - inset[1]), half_width - inset[2], z[1])
        return Sides(*self.loft(np.stack([_rectangle(x, half_width, z[0]), top]), material))

    def panel(
        self, face: Floats, across: Span, up: Span, material: Material, lift: int = 1
    ) -> None:
        """Cover a part of a face, given in fractions of it. A higher `lift` lies on top."""
        u = np.array([across[0], across[1], across[1], across[0]])[:, None]
        v = np.array([up[0], up[0], up[1], up[1]])[:, None]
        low, high = face[0] + u * (face[1] - face[0]), face[3] + u * (face[2] - face[3])
        normal = np.cross(face[2] - face[0], face[3] - face[1])
        self.add(low + v * (high - low) + 0.012 * lift * normal / np.linalg.norm(normal), material)

    def pair(self, face: Floats, across: Span, up: Span, material: Material) -> None:
        """A panel and its mirror image."""
        self.panel(face, across, up, material)
        self.panel(face, (1 - across[1], 1 - across[0]), up, material)

    def rod(
        self, start: ArrayLike, end: ArrayLike, radii: Span, material: Material, sides: int = 4
    ) -> None:
        ends = np.array([start, end], float)
        axis = (ends[1] - ends[0]) / np.linalg.norm(ends[1] - ends[0])
        first = np.cross(axis, (0, 1, 0) if abs(axis[1]) < 0.9 else (1, 0, 0))
        first /= np.linalg.norm(first)
        circle = _circle(sides)[:, :2] @ np.stack([first, np.cross(axis, first)])
        self.loft(ends[:, None] + np.reshape(radii, (2, 1, 1)) * circle, material)

    def ball(self, center: ArrayLike, radii: ArrayLike, material: Material, sides: int = 6) -> None:
        latitudes = np.linspace(-1.15, 1.15, sides // 2 + 1)[:, None, None]
        rings = np.cos(latitudes) * _circle(sides) + np.sin(latitudes) * np.array([0, 0, 1.09])
        self.loft(rings * radii + center, material)

    def loft(self, rings: Floats, material: Material) -> Floats:
        """Skin and cap rings of an even number of points, (R, N, 3). Returns the skin."""
        following = np.roll(rings, -1, axis=1)
        skin = np.stack([rings[:-1], following[:-1], following[1:], rings[1:]], axis=2)
        count = rings.shape[1]
        cap = [(i, i + 1, count - 2 - i, count - 1 - i) for i in range(count // 2 - 1)]
        for quads in (skin, rings[-1][cap], rings[0][::-1][cap]):
            self.add(quads, material)
        return skin.reshape(-1, 4, 3)


def _rectangle(x: Span, half_width: float, z: float) -> Floats:
    corners = ((1, -1), (1, 1), (0, 1), (0, -1))
    return np.array([(x[end], side * half_width, z) for end, side in corners])


def _circle(sides: int) -> Floats:
    angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    return np.stack([np.cos(angles), np.sin(angles), np.zeros(sides)], axis=1)
