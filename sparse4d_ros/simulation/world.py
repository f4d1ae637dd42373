"""One scene's world, and where everything in it is at any moment."""

import numpy as np
from scipy.spatial.transform import Rotation

from sparse4d_ros.geometry.annotations import Annotations
from sparse4d_ros.geometry.poses import Floats, Pose, make_pose, yaw_rotations
from sparse4d_ros.simulation.catalogue import CLASSES, COPY, GAIT_POSES, catalogue
from sparse4d_ros.simulation.rendering import Renderer
from sparse4d_ros.simulation.roads import Road
from sparse4d_ros.simulation.scenery import place_scenery, random_weather
from sparse4d_ros.simulation.traffic import EGO_AXLE_M, STEP_S, TIMES_S, Traffic


class World:
    def __init__(self, rng: np.random.Generator) -> None:
        road = Road(rng)
        traffic = Traffic(rng, road)
        self.scenery = place_scenery(rng, road, traffic.driveways)
        self.renderer = Renderer(road.surface(rng), self.scenery, random_weather(rng))
        self._ego = _ego_motion(rng, traffic.ego)

        users = traffic.users
        self._journeys = np.stack([user.journey for user in users], axis=1)  # (T, N, 4)
        self._velocities = np.gradient(self._journeys[..., :2], STEP_S, axis=0)
        self._sizes = np.array([user.scale * user.body.size for user in users])
        self._labels = np.array([CLASSES.index(user.name) for user in users])
        self._strides_m = np.array([user.body.stride_m or np.inf for user in users])
        self._copies: np.ndarray = np.array(
            [
                (catalogue().index[user.mesh], i + 1, np.zeros(3), user.scale, user.palette)
                for i, user in enumerate(users)
            ],
            COPY,
        )

    def map_from_ego(self, time_s: float) -> Pose:
        """The ego's frame is on the ground, under the rear axle."""
        x, y, *angles = _at(self._ego, time_s)
        return make_pose((x, y, 0), Rotation.from_euler("ZYX", angles))

    def road_users(self, time_s: float) -> np.ndarray:
        """As the renderer takes them."""
        now, copies = _at(self._journeys, time_s), self._copies.copy()
        copies["place"] = now[:, :3]
        copies["mesh"] += (now[:, 3] / self._strides_m * GAIT_POSES).astype(int) % GAIT_POSES
        return copies

    def boxes(self, time_s: float, visible_by_id: np.ndarray) -> Annotations:
        """Every road user, on the map."""
        now, ids = _at(self._journeys, time_s), self._copies["owner"]
        return Annotations(
            centers=np.column_stack([now[:, :2], self._sizes[:, 2] / 2]),
            sizes=self._sizes,
            rotations=yaw_rotations(now[:, 2]),
            velocities=np.column_stack([_at(self._velocities, time_s), np.zeros(len(now))]),
            labels=self._labels,
            ids=ids,
            classes=CLASSES,
            visible=visible_by_id[ids],
        )


def _ego_motion(rng: np.random.Generator, journey: Floats) -> Floats:
    """x, y, yaw, pitch and roll. The body dives when braking, leans in bends and rides bumps."""
    x, y, yaw, travelled = journey.T
    speed = np.gradient(travelled, STEP_S)
    bumps = np.sin(travelled[:, None] / rng.uniform(1.5, 3, 2) + rng.uniform(0, 6, 2))
    pitch = -0.003 * np.gradient(speed, STEP_S) + 0.003 * bumps[:, 0]
    roll = 0.004 * speed * np.gradient(yaw, STEP_S) + 0.002 * bumps[:, 1]
    x, y = x - EGO_AXLE_M * np.cos(yaw), y - EGO_AXLE_M * np.sin(yaw)
    return np.stack([x, y, yaw, pitch, roll], axis=1)


def _at(samples: Floats, time_s: float) -> Floats:
    step, fraction = divmod((time_s - TIMES_S[0]) / STEP_S, 1)
    return np.asarray(samples[int(step)] * (1 - fraction) + samples[int(step) + 1] * fraction)
