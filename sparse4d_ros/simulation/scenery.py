"""What stands beside the road, and the light that falls on it."""

from typing import NamedTuple

import numpy as np

from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.simulation.catalogue import (
    BUILDINGS,
    COPY,
    TREES,
    catalogue,
    colours,
    random_palette,
)
from sparse4d_ros.simulation.roads import END_M, SIDE_STREET_M, START_M, Road

_WALLS = colours("d9c7a8 b5705a e6e0d2 9fa8b0 c99a6b a9b8a6 8c6a5c d8b8a8")
_ROOFS = colours("8a4a3a 55585f 6f6258")
_LEAVES = colours("4f8238 3f7236 6a9440 5a8a4a 8a9a3c")


class Weather(NamedTuple):
    sun: Floats  # a unit vector toward it
    sunlight: Floats  # colours from here on
    skylight: Floats
    zenith: Floats
    haze: Floats
    grass: Floats
    shadow: float  # how much of the ground's light a shadow takes
    visibility_m: float
    clouds: float  # 0 to 1
    noise: float  # the sensor's, in grey levels


def random_weather(rng: np.random.Generator) -> Weather:
    azimuth, elevation = rng.uniform(0, 2 * np.pi), rng.uniform(0.45, 1.15)
    evening = (1.15 - elevation) / 0.7 * rng.random()
    overcast, exposure = rng.random() ** 2.5, rng.uniform(0.94, 1.1)

    def blend(noon: str, dusk: str, grey: str) -> Floats:
        clear = colours(noon)[0] * (1 - evening) + colours(dusk)[0] * evening
        return exposure * (clear * (1 - overcast) + colours(grey)[0] * overcast)

    return Weather(
        sun=np.array([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)]) * np.cos(elevation),
        sunlight=blend("7c7666", "a48454", "2c2c2a"),
        skylight=blend("b0b6c4", "aaaaba", "d0d2d6"),
        zenith=blend("3f7fdc", "5578be", "98a4b4"),
        haze=blend("cfe0f0", "f0d8bc", "ccd0d6"),
        grass=random_palette(rng, (colours("5b8440 668a42 748c4a 527a42"),))[0],
        shadow=0.42 - 0.32 * overcast,
        visibility_m=rng.uniform(350, 700) * (1 - 0.4 * overcast),
        clouds=0.25 + 0.5 * rng.random() + 0.25 * overcast,
        noise=rng.uniform(0.8, 3.0),
    )


def place_scenery(rng: np.random.Generator, road: Road, driveways: list[Floats]) -> np.ndarray:
    """Buildings, trees and lamps, clear of every street, pavement and driveway."""
    index, white = catalogue().index, np.ones((3, 3))
    copies = [(index["driveway"], 0, place, np.ones(3), white) for place in driveways]
    taken = np.array([complex(x, y) for x, y, _ in driveways])

    def put(
        mesh: str, along: float, left: float, turned: float, radius: float, palette: Floats
    ) -> None:
        point = complex(road.point(along, left))
        if road.to_side_street(point) > SIDE_STREET_M + 2.5 + radius and np.all(
            np.abs(taken - point) > 4
        ):
            place = np.array([point.real, point.imag, road.heading(along) + turned])
            copies.append((index[mesh], 0, place, np.full(3, rng.uniform(0.85, 1.15)), palette))

    def row(spacing_m: float) -> Floats:
        slots = np.arange(START_M + 60, END_M - 60, spacing_m)
        return slots + rng.uniform(-0.2, 0.2, len(slots)) * spacing_m

    buildings, trees = list(BUILDINGS), list(TREES)
    for side in (-1, 1):
        for along in row(rng.uniform(19, 30)):
            mesh, left = buildings[rng.integers(len(buildings))], road.verge + rng.uniform(14, 19)
            put(mesh, along, side * left, 0, 10, random_palette(rng, (_WALLS, _ROOFS)))
        for spacing_m, near, far in ((rng.uniform(13, 28), 2, 6), (18, 28, 45), (14, 45, 75)):
            for along in row(spacing_m):
                mesh, left = trees[rng.integers(len(trees))], road.verge + rng.uniform(near, far)
                put(mesh, along, side * left, rng.uniform(0, 6), 1, random_palette(rng, (_LEAVES,)))
        for along in row(40):
            put("street lamp", along, side * (road.verge + 0.3), -side * np.pi / 2, 0, white)
    return np.array(copies, COPY)
