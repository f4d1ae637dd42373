"""What road users and scenery look like. Sizes are in metres."""

from itertools import pairwise

import numpy as np

from sparse4d_ros.simulation.meshes import Finish, Material, Mesh, Sides

PAINT = Material(1, 1, 1, Finish.GLOSS, paint=1)
FIRST = Material(1, 1, 1, paint=1)
SECOND = Material(1, 1, 1, paint=2)
THIRD = Material(1, 1, 1, paint=3)
STRIPE = Material(1, 1, 1, Finish.TRIM, paint=1)
RUBBER = Material(0.09, 0.09, 0.1)
PLASTIC = Material(0.11, 0.11, 0.12, Finish.TRIM)
STEEL = Material(0.62, 0.64, 0.67)
WHITE = Material(0.95, 0.95, 0.93)
PLATE = Material(0.95, 0.8, 0.2, Finish.TRIM)
WINDOW = Material(0.08, 0.12, 0.16, Finish.GLASS)
WINDSCREEN = Material(0.2, 0.34, 0.44, Finish.GLASS)
HEADLAMP = Material(1, 0.98, 0.85, Finish.LAMP)
TAIL_LAMP = Material(0.95, 0.08, 0.06, Finish.LAMP)
SIGN = Material(1, 0.68, 0.1, Finish.LAMP)
ORANGE = Material(1, 0.38, 0.06)
HAIR = Material(0.13, 0.08, 0.05)
PACK = Material(0.16, 0.13, 0.12)
BARK = Material(0.33, 0.25, 0.18)
SHADE = Material(0, 0, 0, Finish.SHADE)


def car(length: float, height: float, boot: float, rear_slope: float) -> Mesh:
    mesh, end, waist = Mesh(), length / 2, 0.6 * height
    mesh.block((0.12 - end, end - 0.12), 0.86, (0.2, 0.36), RUBBER, (-0.12, -0.12, -0.04))
    body = mesh.block((-end, end), 0.91, (0.36, waist - 0.1), PAINT, (0.03, 0.08, 0))
    mesh.block((0.03 - end, end - 0.08), 0.91, (waist - 0.1, waist), PAINT, (0.08, 0.55, 0.07))
    cabin = mesh.block(
        (boot - end, end - 1.1), 0.84, (waist, height), PAINT, (rear_slope, 0.8, 0.18)
    )
    mesh.panel(cabin.front, (0.05, 0.95), (0.06, 0.93), WINDSCREEN)
    mesh.panel(cabin.back, (0.1, 0.9), (0.18, 0.88), WINDOW)
    for side in (cabin.left, cabin.right):
        mesh.pair(side, (0.06, 0.48), (0.08, 0.86), WINDOW)
    _lamps(mesh, body, (0.45, 0.98))
    _wheels(mesh, (0.85 - end, end - 0.85), 0.93, 0.34)
    mesh.patch((0.05 - end, end - 0.05), 0.92, SHADE)
    return mesh


def truck(length: float, height: float) -> Mesh:
    mesh, end = Mesh(), length / 2
    mesh.block((0.1 - end, end - 0.1), 1.0, (0.4, 1.0), RUBBER)
    nose = mesh.block((end - 1.85, end), 1.12, (0.45, 1.45), PAINT)
    cab = mesh.block((end - 1.85, end), 1.12, (1.45, 2.45), PAINT, (0, 0.35, 0.08))
    cargo = mesh.block((-end, end - 2.0), 1.2, (1.0, height), SECOND)
    bumper = mesh.block((-end, 0.15 - end), 1.15, (0.5, 1.0), RUBBER)
    mesh.panel(cab.front, (0.05, 0.95), (0.08, 0.88), WINDSCREEN)
    mesh.panel(cab.left, (0.08, 0.62), (0.1, 0.82), WINDOW)
    mesh.panel(cab.right, (0.38, 0.92), (0.1, 0.82), WINDOW)
    for side in (cargo.left, cargo.right):
        mesh.panel(side, (0.06, 0.94), (0.2, 0.36), STRIPE)
    mesh.panel(cargo.back, (0.49, 0.51), (0.03, 0.97), PLASTIC)
    _lamps(mesh, nose._replace(back=bumper.back), (0.25, 0.75))
    _wheels(mesh, (1.5 - end, end - 1.1), 1.18, 0.47)
    mesh.patch((-end, end), 1.15, SHADE)
    return mesh


def bus() -> Mesh:
    mesh = Mesh()
    skirt = mesh.block((-5.5, 5.5), 1.27, (0.32, 1.3), PAINT)
    saloon = mesh.block((-5.5, 5.5), 1.27, (1.3, 2.95), PAINT, (0.05, 0.2, 0.04))
    mesh.block((-5.45, 5.3), 1.23, (2.95, 3.2), WHITE, (0.2, 0.3, 0.2))
    mesh.panel(saloon.front, (0.04, 0.96), (0, 0.74), WINDSCREEN)
    mesh.panel(saloon.front, (0.15, 0.85), (0.8, 0.95), SIGN)
    mesh.panel(saloon.back, (0.15, 0.85), (0.45, 0.85), WINDOW)
    for side in (saloon.left, saloon.right):
        for start, stop in pairwise(np.linspace(0.02, 0.99, 8)):
            mesh.panel(side, (start, stop - 0.012), (0.1, 0.82), WINDOW)
    for door in (0.436, 0.851):
        mesh.panel(skirt.right, (door, door + 0.125), (0.08, 1), WINDOW)
    _lamps(mesh, skirt, (0.3, 0.75))
    _wheels(mesh, (-2.9, 3.1), 1.3, 0.5)
    mesh.patch((-5.5, 5.5), 1.27, SHADE)
    return mesh


def _lamps(mesh: Mesh, body: Sides, up: tuple[float, float]) -> None:
    mesh.pair(body.front, (0.02, 0.25), up, HEADLAMP)
    mesh.panel(body.front, (0.3, 0.7), (0.15, up[1] - 0.1), PLASTIC)
    mesh.pair(body.back, (0.02, 0.27), up, TAIL_LAMP)
    mesh.panel(body.back, (0.38, 0.62), (0.2, 0.45), PLATE)


def _wheels(mesh: Mesh, axles: tuple[float, float], half_track: float, radius: float) -> None:
    for x in axles:
        for side in (-1, 1):
            inner, outer, hub = ((x, side * (half_track + y), radius) for y in (-0.26, 0, 0.015))
            mesh.rod(inner, outer, (radius, radius), RUBBER, sides=12)
            mesh.rod(outer, hub, (0.6 * radius, 0.5 * radius), STEEL, sides=8)


def pedestrian(swing: float) -> Mesh:
    """`swing`, from -1 to 1, is how far the left foot is ahead."""
    mesh = Mesh()
    for side in (-1, 1):
        step = 0.27 * swing * side
        mesh.rod((step, 0.11 * side, 0.06), (0, 0.1 * side, 0.92), (0.085, 0.125), SECOND)
        mesh.rod(
            (step - 0.07, 0.11 * side, 0.05), (step + 0.17, 0.11 * side, 0.05), (0.07, 0.06), RUBBER
        )
        hand = (0.04 - 0.7 * step, 0.29 * side, 0.86)
        mesh.rod(hand, (0, 0.26 * side, 1.43), (0.055, 0.075), FIRST)
        mesh.ball(hand, 0.055, THIRD, sides=4)
    torso = mesh.block((-0.12, 0.12), 0.19, (0.88, 1.48), FIRST, (0, 0, -0.04))
    mesh.panel(torso.front, (0.28, 0.72), (0.1, 1), WHITE._replace(finish=Finish.TRIM))
    mesh.block((-0.3, -0.12), 0.16, (1.0, 1.42), PACK, (0.05, 0, 0.02))
    _head(mesh, 0.02, 1.6, HAIR)
    mesh.patch((-0.2, 0.2), 0.24, SHADE)
    return mesh


def cyclist(crank: float) -> Mesh:
    mesh = Mesh()
    for x in (-0.54, 0.54):
        angles = np.linspace(0, 2 * np.pi, 11)
        for start, end in pairwise(
            (x + 0.31 * np.cos(a), 0, 0.35 + 0.31 * np.sin(a)) for a in angles
        ):
            mesh.rod(start, end, (0.05, 0.05), RUBBER)
    saddle, stem, pedals = (-0.24, 0, 0.95), (0.4, 0, 1.0), (-0.08, 0, 0.3)
    rear, front = (-0.54, 0, 0.35), (0.54, 0, 0.35)
    for start, end in pairwise((saddle, rear, pedals, saddle, stem, pedals)):
        mesh.rod(start, end, (0.035, 0.035), FIRST)
    mesh.rod(stem, front, (0.035, 0.035), STEEL)
    for side in (-1, 1):
        forward, up = 0.16 * side * np.cos(crank), 0.16 * side * np.sin(crank)
        knee = (0.1 + 0.3 * forward, 0.15 * side, 0.74 + 0.7 * up)
        mesh.rod((-0.24, 0.1 * side, 1.0), knee, (0.11, 0.085), SECOND)
        mesh.rod(knee, (forward - 0.08, 0.15 * side, 0.3 + up), (0.075, 0.06), THIRD)
        mesh.rod((0.05, 0.2 * side, 1.4), (0.42, 0.27 * side, 1.03), (0.07, 0.05), FIRST)
    mesh.rod((-0.24, 0, 0.98), (0.06, 0, 1.46), (0.19, 0.23), FIRST, sides=6)
    _head(mesh, 0.17, 1.59, WHITE)
    mesh.ball((0.52, 0, 0.93), 0.09, HEADLAMP, sides=4)
    mesh.ball((-0.62, 0, 0.78), 0.09, TAIL_LAMP, sides=4)
    mesh.patch((-0.7, 0.7), 0.12, SHADE)
    return mesh


def _head(mesh: Mesh, x: float, z: float, cover: Material) -> None:
    mesh.ball((x + 0.015, 0, z), (0.115, 0.105, 0.125), THIRD)
    mesh.ball((x - 0.04, 0, z + 0.03), (0.125, 0.12, 0.12), cover)


def cone() -> Mesh:
    mesh = Mesh()
    mesh.block((-0.23, 0.23), 0.23, (0, 0.05), ORANGE)
    for (low, high), material in zip(
        pairwise((0.05, 0.36, 0.54, 0.8)), (ORANGE, WHITE, ORANGE), strict=True
    ):
        mesh.rod((0, 0, low), (0, 0, high), (0.2 - 0.2 * low, 0.2 - 0.2 * high), material, sides=8)
    mesh.patch((-0.26, 0.26), 0.26, SHADE)
    return mesh


def tree(variant: int) -> Mesh:
    mesh, rng = Mesh(), np.random.default_rng(variant)
    mesh.rod((0, 0, 0), (0, 0, 4), (0.2, 0.12), BARK, sides=6)
    mesh.ball((0, 0, 5.4), (1.7, 1.7, 1.8), FIRST, sides=8)
    for angle in rng.uniform(0, 1, 4) + np.arange(4) * np.pi / 2:
        center = (1.2 * np.cos(angle), 1.2 * np.sin(angle), rng.uniform(4.2, 5.2))
        radius, shade = rng.uniform(1, 1.4), rng.uniform(0.75, 1.2)
        mesh.ball(center, radius, Material(shade, shade, shade, paint=1))
    return mesh


def building(floors: int, bays: int) -> Mesh:
    """10 m deep, with 3 m to a floor and to a bay."""
    mesh, end, height = Mesh(), 1.5 * bays, 3.0 * floors + 0.5
    walls = mesh.block((-end, end), 5, (0, height), FIRST)
    roof = (2.6, (1.5, 1.5, 5.2)) if floors < 3 else (0.4, (0, 0, 0))
    mesh.block((-end - 0.3, end + 0.3), 5.3, (height, height + roof[0]), SECOND, roof[1])
    for wall, count in zip(walls, (3, bays, 3, bays), strict=True):
        mesh.panel(wall, (0, 1), (0, 0.5 / height), Material(0.7, 0.7, 0.7, Finish.TRIM, 1), lift=4)
        for bay, floor in np.ndindex(count, floors):
            across = ((bay + 0.27) / count, (bay + 0.73) / count)
            up = ((3 * floor + 1.3) / height, (3 * floor + 2.8) / height)
            mesh.panel(wall, across, up, Material(0.2, 0.26, 0.32, Finish.GLASS), lift=4)
    return mesh


def street_lamp() -> Mesh:
    mesh = Mesh()
    mesh.rod((0, 0, 0), (0, 0, 7), (0.1, 0.06), STEEL)
    mesh.rod((0, 0, 7), (1.6, 0, 7.4), (0.06, 0.06), STEEL)
    mesh.block((1.4, 2.2), 0.15, (7.3, 7.45), WHITE)
    return mesh


def driveway() -> Mesh:
    mesh = Mesh()
    mesh.patch((-3.4, 3.4), 3.4, Material(0.52, 0.5, 0.47, Finish.GROUND))
    return mesh
