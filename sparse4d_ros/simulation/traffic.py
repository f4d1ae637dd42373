"""Who goes where. Whole journeys are proposed one by one, and kept if they touch no earlier one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import cycle
from typing import TypeAlias

import numpy as np
from numba import njit

from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.simulation.catalogue import BODIES, Body, palette_for
from sparse4d_ros.simulation.roads import LANE_M, SIDE_STREET_M, Road, ease

STEP_S = 0.1
TIMES_S = np.arange(-5, 206) * STEP_S
MAX_ROAD_USERS = 250  # the renderer keeps an ID in one byte
EGO_SIZE = (4.4, 1.9)
EGO_AXLE_M = 1.3  # the base frame is on the ground, this far behind the middle
SURROUNDINGS_M = 65.0  # peopled ahead of the ego and behind it

# From distance travelled to road coordinates.
Route: TypeAlias = Callable[[Floats], tuple[Floats, Floats | float]]


@dataclass(frozen=True, eq=False)
class RoadUser:
    name: str
    mesh: str
    body: Body
    scale: Floats  # (3,)
    palette: Floats  # (3, 3)
    journey: Floats  # (T, 4): x, y, yaw and distance travelled, at TIMES_S


class Traffic:
    def __init__(self, rng: np.random.Generator, road: Road) -> None:
        self._rng, self._road = rng, road
        self.users: list[RoadUser] = []
        self.driveways: list[Floats] = []  # x, y, yaw
        self._journeys = np.empty((MAX_ROAD_USERS + 1, len(TIMES_S), 4))
        self._footprints = np.empty((MAX_ROAD_USERS + 1, 2))

        self._ego_along = self._travel(3, 10, stops=0.15)
        self._ego_lane = -rng.choice(road.lanes)
        self.ego = self._follow(self._lane(self._ego_lane, 1, changes=0.35), self._ego_along)
        self._journeys[0], self._footprints[0] = self.ego, _with_room(*EGO_SIZE)

        self._park_large_vehicles()
        self._cross_junctions()
        self._fill_lanes()
        self._fill_cycle_lanes()
        self._set_out_cones()
        self._park()
        self._fill_pavements()

    def _park_large_vehicles(self) -> None:
        """A bus and a truck beside the ego's way, whatever chance brings besides."""
        for name in ("bus", "truck"):
            passed = self._ego_along[self._rng.integers(50, 160)]
            for along in passed + self._rng.uniform(-25, 25, 50):
                if self._park_at_kerb(name, along):
                    break

    def _cross_junctions(self) -> None:
        rng, vehicles = self._rng, self._deal(car=3, truck=2, bus=2, bicycle=1)
        for junction in self._road.junctions:
            passing = np.flatnonzero(np.abs(self._ego_along - junction) < 45)
            for _ in range(6 if len(passing) else 0):
                travel = self._travel(2.5, 5.5, stops=0.1)
                route = self._turn(junction, int(rng.integers(4)), int(rng.choice([-1, 1])))
                self._add(next(vehicles), route, travel - travel[rng.choice(passing)])
            for _ in range(3 if len(passing) else 0):
                crossing = junction + rng.choice([-9, 9]) + rng.uniform(-1, 1)
                travel = self._travel(1.0, 1.7) * rng.choice([-1, 1])
                travel += rng.uniform(-8, 8) - travel[rng.choice(passing)]
                self._add("pedestrian", *_across(crossing, travel))

    def _fill_lanes(self) -> None:
        vehicles = self._deal(car=4, truck=2, bus=3)
        for left in (*-self._road.lanes, *self._road.lanes):
            way = -np.sign(left)
            flow = self._ego_along if left == self._ego_lane else self._travel(3, 10, stops=0.12)
            for start in self._starts(way * flow, spacing_m=14 * (1 + len(self._road.lanes) / 2)):
                travel = way * start + flow * self._rng.uniform(0.92, 1.08)
                self._add(next(vehicles), self._lane(left, way, changes=0.15), travel)

    def _fill_cycle_lanes(self) -> None:
        for way in (-1, 1):
            flow = self._travel(2.5, 5.5, stops=0.05)
            for start in self._starts(way * flow, spacing_m=30):
                travel = way * start + flow * self._rng.uniform(0.85, 1.15)
                self._add("bicycle", self._lane(-way * self._road.cycle_lane, way), travel)

    def _set_out_cones(self) -> None:
        rng, road = self._rng, self._road
        for start in self._starts(0.0, spacing_m=34):
            left = rng.choice([0, 0, -1, -1, 1]) * (road.parking - 0.7)
            slant = np.sign(left) * rng.uniform(0, 0.45)
            for i, along in enumerate(start + np.arange(rng.integers(3, 6)) * rng.uniform(2.5, 4)):
                if self._between_junctions(along, 11):
                    self._stand("traffic_cone", along, left + slant * i, 0.0)

    def _park(self) -> None:
        rng, road, vehicles = self._rng, self._road, self._deal(car=8, truck=2)
        for along in self._starts(0.0, spacing_m=15):
            self._park_at_kerb(next(vehicles), along)
        for along in self._starts(0.0, spacing_m=45):
            left = rng.choice([-1, 1]) * (road.verge + 3.3)
            turned = rng.uniform(-np.pi, np.pi)
            if self._between_junctions(along, 14) and self._stand("car", along, left, turned):
                self.driveways.append(
                    np.array([*self.users[-1].journey[0, :2], road.heading(along)])
                )
        for junction in road.junctions[np.abs(road.junctions - self._ego_along.mean()) < 120]:
            side, out = rng.choice([-1, 1], 2)
            along, left = (
                junction + side * (SIDE_STREET_M - 1.3),
                out * (road.verge + rng.uniform(5, 20)),
            )
            self._stand(next(vehicles), along, left, side * np.pi / 2)

    def _fill_pavements(self) -> None:
        rng = self._rng
        for start in self._starts(0.0, spacing_m=8.5):
            left, way = rng.choice([-1, 1], 2) * (self._road.kerb + rng.uniform(0.7, 2.6), 1)
            if rng.random() < 0.12 and self._between_junctions(start, 8):
                self._stand("pedestrian", start, left, rng.uniform(-np.pi, np.pi))
            else:
                travel = self._travel(0.9, 1.7, stops=0.05)
                self._add("pedestrian", self._lane(left, way), way * start + travel - travel.mean())

    def _park_at_kerb(self, name: str, along: float) -> bool:
        side = self._rng.choice([-1, 1])
        turned = np.pi * (side > 0) + self._rng.normal(0, 0.02)
        clear = self._between_junctions(along, 17)
        return clear and self._stand(name, along, side * self._road.parking, turned)

    def _between_junctions(self, along: float, margin_m: float) -> bool:
        return bool(np.abs(self._road.junctions - along).min() > margin_m)

    def _deal(self, **shares: int) -> Iterator[str]:
        """Class names from a shuffled deck, so that none is scarce by chance."""
        deck = [name for name, share in shares.items() for _ in range(share)]
        return cycle(self._rng.permutation(deck).tolist())

    def _starts(self, flow: Floats | float, spacing_m: float) -> Floats:
        """Starting places for things that move with `flow`, over all that the ego will meet."""
        met = self._ego_along - flow
        slots = np.arange(met.min() - SURROUNDINGS_M, met.max() + SURROUNDINGS_M, spacing_m)
        return slots + self._rng.uniform(-0.5, 0.5, len(slots)) * spacing_m

    def _travel(self, slowest: float, fastest: float, stops: float = 0.0) -> Floats:
        """Distance over time, easing to a new speed every 5 s. `stops` is the chance of a halt."""
        speeds = self._rng.uniform(slowest, fastest, 7) * (self._rng.random(7) >= stops)
        leg, fraction = np.divmod((TIMES_S - TIMES_S[0]) / 5 + self._rng.random(), 1)
        before, after = speeds[leg.astype(int)], speeds[leg.astype(int) + 1]
        return np.cumsum(before + (after - before) * ease(1.15 * fraction)) * STEP_S

    def _lane(self, left: float, way: float, changes: float = 0.0) -> Route:
        """Along the main road. `changes` is the chance of moving to the neighbouring lane."""
        rng, lanes = self._rng, self._road.lanes
        shift = np.sign(left) * (lanes.sum() - 2 * abs(left)) * (rng.random() < changes)
        left, after_m = left + rng.uniform(-0.15, 0.15), rng.uniform(0, 80)
        return lambda m: (way * m, left + shift * ease((m - m[0] - after_m) / 35))

    def _turn(self, junction: float, quarter: int, side: int) -> Route:
        """Through a junction, arriving on one of its four arms, to the left (1) or right (-1)."""
        main = self._road.lanes[0 if side > 0 else -1]
        lane_in, lane_out = (LANE_M / 2, main) if quarter % 2 else (main, LANE_M / 2)
        radius = 8.0

        def route(metres: Floats) -> tuple[Floats, Floats]:
            angle = np.clip(metres / radius, 0, np.pi / 2)
            straight = metres - radius * angle
            ahead = side * lane_out - radius * (1 - np.sin(angle)) + np.minimum(straight, 0)
            aside = side * (radius * (1 - np.cos(angle)) + np.maximum(straight, 0)) - lane_in
            place = (ahead + 1j * aside) * 1j**quarter
            return junction + place.real, place.imag

        return route

    def _follow(self, route: Route, travel: Floats) -> Floats:
        # Looking a little behind and ahead gives a heading even at a standstill.
        behind, ahead = self._road.point(*route(np.add.outer(travel, (-0.5, 0.5)))).T
        middle, yaws = (behind + ahead) / 2, np.unwrap(np.angle(ahead - behind))
        return np.stack([middle.real, middle.imag, yaws, travel - travel[0]], axis=1)

    def _add(self, name: str, route: Route, travel: Floats) -> bool:
        return self._admit(name, self._follow(route, travel))

    def _stand(self, name: str, along: float, left: float, turned: float) -> bool:
        place = complex(self._road.point(along, left))
        row = (place.real, place.imag, self._road.heading(along) + turned, 0.0)
        return self._admit(name, np.full((len(TIMES_S), 4), row))

    def _admit(self, name: str, journey: Floats) -> bool:
        rng, count = self._rng, len(self.users) + 1
        mesh, body = list(BODIES[name].items())[rng.integers(len(BODIES[name]))]
        scale = rng.uniform(0.97, 1.03) * rng.uniform(0.98, 1.02, 3)
        footprint = _with_room(*(scale * body.size)[:2])
        if count > MAX_ROAD_USERS or _collides(
            journey, footprint, self._journeys[:count], self._footprints[:count]
        ):
            return False
        self._journeys[count], self._footprints[count] = journey, footprint
        self.users.append(RoadUser(name, mesh, body, scale, palette_for(rng, name), journey))
        return True


def _across(along: float, left: Floats) -> tuple[Route, Floats]:
    way = np.sign(left[-1] - left[0])
    return lambda metres: (np.full_like(metres, along), way * metres), way * left


def _with_room(length: float, width: float) -> Floats:
    """Half the length and width of the ground that something keeps to itself."""
    return np.array([length / 2 + min(0.3 * length, 1.2), width / 2 + 0.12])


@njit(cache=True, nogil=True)
def _collides(journey: Floats, half: Floats, others: Floats, halves: Floats) -> bool:
    for other in range(len(others)):
        reach = np.hypot(half[0], half[1]) + np.hypot(halves[other, 0], halves[other, 1])
        for step in range(len(journey)):
            dx = others[other, step, 0] - journey[step, 0]
            dy = others[other, step, 1] - journey[step, 1]
            if dx * dx + dy * dy > reach * reach:
                continue
            yaw, other_yaw = journey[step, 2], others[other, step, 2]
            if not (
                _apart(dx, dy, yaw, half, other_yaw, halves[other])
                or _apart(dx, dy, other_yaw, halves[other], yaw, half)
            ):
                return True
    return False


@njit(cache=True, nogil=True)
def _apart(dx: float, dy: float, yaw: float, half: Floats, other_yaw: float, other: Floats) -> bool:
    """Whether one of the first rectangle's axes separates the two."""
    cos, sin = abs(np.cos(other_yaw - yaw)), abs(np.sin(other_yaw - yaw))
    ahead, aside = dx * np.cos(yaw) + dy * np.sin(yaw), dy * np.cos(yaw) - dx * np.sin(yaw)
    return bool(
        abs(ahead) > half[0] + cos * other[0] + sin * other[1]
        or abs(aside) > half[1] + sin * other[0] + cos * other[1]
    )
