"""A winding main road with side streets.

Road coordinates are `along` the centre line and `left` of it, in metres. Traffic keeps right.
"""

import numpy as np
from numpy.typing import ArrayLike

from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.simulation.meshes import Finish, Material, Mesh

LANE_M = 3.5
MEDIAN_M = 0.6  # half of the strip between the two directions
SIDE_STREET_M = 6.2  # from its centre line to its kerb
SIDE_STREET_LENGTH_M = 130.0
PAVEMENT_M = 3.2
START_M, END_M = -240.0, 440.0


class Road:
    def __init__(self, rng: np.random.Generator) -> None:
        lanes = 1 if rng.random() < 0.4 else 2
        # Distances from the centre line, the same on both sides.
        self.lanes = MEDIAN_M + LANE_M * (np.arange(lanes) + 0.5)
        self.edge = MEDIAN_M + LANE_M * lanes
        self.cycle_lane = self.edge + 0.9
        self.parking = self.edge + 3.3
        self.kerb = self.edge + 4.8
        self.verge = self.kerb + PAVEMENT_M

        junctions = START_M + np.cumsum(rng.uniform(70, 120, 10))
        self.junctions = junctions[junctions < END_M - 20]
        self._along = np.arange(START_M - 200, END_M + 200, 0.5)
        self._headings = rng.uniform(-np.pi, np.pi) + self._bends(rng)
        steps = 0.5 * np.exp(1j * self._headings)
        self._centre = np.cumsum(steps) - steps / 2
        self._centre += complex(*rng.uniform(900, 1100, 2)) - self._centre[self._along == 0]
        self._normals = 2j * steps

    def _bends(self, rng: np.random.Generator) -> Floats:
        """One bend to a block, so junctions are square. The road never turns back on itself."""
        headings, heading = np.zeros_like(self._along), 0.0
        for start, end in zip(self.junctions[:-1] + 12, self.junctions[1:] - 12, strict=True):
            sharpest = min((end - start) / 65, 1.1)
            turn = np.clip(heading + rng.uniform(-1.3, 1.3), -0.9, 0.9) - heading
            turn = np.clip(turn, -sharpest, sharpest)
            headings += turn * ease((self._along - start) / (end - start))
            heading += turn
        return headings

    def point(self, along: Floats | float, left: Floats | float) -> np.ndarray:
        """Places on the map, as x + iy."""
        centre = np.interp(along, self._along, self._centre)
        return np.asarray(centre + left * np.interp(along, self._along, self._normals))

    def heading(self, along: float) -> float:
        return float(np.interp(along, self._along, self._headings))

    def to_side_street(self, point: complex) -> float:
        """The distance from a place on the map to the nearest side street's centre line."""
        origins = self.point(self.junctions, 0)
        offsets = (point - origins) / (self.point(self.junctions, 1) - origins)
        return float(np.abs(offsets.imag).min())

    def surface(self, rng: np.random.Generator) -> Mesh:
        mesh = Mesh()
        asphalt = _ground(rng.uniform(0.3, 0.44) * np.array([1, 1.01, 1.05]))
        paving = _ground(rng.uniform(0.56, 0.68) * np.array([1, 0.97, rng.uniform(0.86, 0.98)]))
        kerb, gutter, white = _ground([0.76] * 3), _ground([0.22] * 3), _ground([0.9] * 3)
        cycling = _ground(np.array(asphalt[:3]) * rng.choice([(1.3, 0.9, 0.85), (0.85, 1.15, 1)]))
        middle = white if rng.random() < 0.5 else _ground([0.9, 0.74, 0.25])

        def paint(along: tuple, left: tuple, material: Material) -> None:
            back, front, right, port = np.broadcast_arrays(*along, *left)
            corners = self.point(
                np.stack([back, front, front, back], -1), np.stack([right, right, port, port], -1)
            )
            mesh.add(np.stack([corners.real, corners.imag, 0 * corners.real], -1), material)

        def both_sides(along: tuple, near: ArrayLike, far: ArrayLike, material: Material) -> None:
            paint(along, (near, far), material)
            paint(along, (np.negative(far), np.negative(near)), material)

        starts = np.arange(START_M, END_M, 2.5)
        whole = (starts, starts + 2.5)
        clear = starts[np.abs(starts[:, None] + 1.25 - self.junctions).min(1) > 12]
        blocks, junctions = (clear, clear + 2.5), self.junctions[:, None]
        outward = np.arange(self.kerb, SIDE_STREET_LENGTH_M, 6.0)

        both_sides(whole, self.kerb, self.verge, paving)
        both_sides(
            (starts, starts + 0.05), self.kerb, self.verge, _ground(np.array(paving[:3]) * 0.8)
        )
        both_sides(whole, self.kerb, self.kerb + 0.3, kerb)
        both_sides(whole, self.kerb - 0.12, self.kerb, gutter)
        for margin, material, gap in ((2.5, paving, 0.3), (0.3, kerb, 0), (0, asphalt, -0.2)):
            half = SIDE_STREET_M + margin
            both_sides((junctions - half, junctions + half), outward + gap, outward + 6.3, material)
        paint(whole, (0.12 - self.kerb, self.kerb - 0.12), asphalt)
        both_sides(blocks, self.edge, self.edge + 1.8, cycling)
        both_sides(blocks, self.edge - 0.07, self.edge + 0.07, white)
        both_sides(blocks, MEDIAN_M - 0.14, MEDIAN_M, middle)
        dashes = clear[clear % 7.5 == 0]
        for divider in self.lanes[1:] - LANE_M / 2:
            both_sides((dashes, dashes + 2.5), divider - 0.07, divider + 0.07, white)
        both_sides((junctions - 0.07, junctions + 0.07), outward + 3, outward + 5.5, white)
        stripes = np.arange(0.3, self.kerb - 0.8, 1.2)
        for crossing in (junctions - 9, junctions + 9):
            both_sides((crossing - 1.5, crossing + 1.5), stripes, stripes + 0.6, white)
        return mesh


def ease(fraction: Floats) -> Floats:
    """From 0 to 1, starting and ending gently."""
    return 0.5 - 0.5 * np.cos(np.pi * np.clip(fraction, 0, 1))


def _ground(colour: ArrayLike) -> Material:
    red, green, blue = np.asarray(colour)
    return Material(red, green, blue, Finish.GROUND)
