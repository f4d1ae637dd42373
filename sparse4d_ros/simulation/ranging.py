"""The generated vehicle's lidar and radars, which are placed and named like nuScenes'."""

import numpy as np
from numpy.lib.recfunctions import unstructured_to_structured
from scipy.spatial.transform import Rotation

from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import Pose, invert, make_pose
from sparse4d_ros.geometry.scans import Scan
from sparse4d_ros.simulation.catalogue import COPY, catalogue
from sparse4d_ros.simulation.raycasting import cast_rays
from sparse4d_ros.simulation.world import World

REACH_M = 80.0
BEAMS, COLUMNS, ELEVATIONS_DEG = 32, 1080, (-30.67, 10.67)
LIDAR_NOISE_M, LOST_SHARE = 0.02, 0.03
OWN_BODY_AHEAD_M = 1.3

# Forward and left in m, and yaw in degrees.
RADARS = {
    "RADAR_FRONT": (3.41, 0.0, 0),
    "RADAR_FRONT_LEFT": (2.42, 0.8, 88),
    "RADAR_FRONT_RIGHT": (2.42, -0.8, -90),
    "RADAR_BACK_LEFT": (-0.56, 0.63, 174),
    "RADAR_BACK_RIGHT": (-0.56, -0.62, -176),
}
RADAR_HEIGHT_M, HALF_VIEW_RAD = 0.55, np.radians(60)
RESOLUTION = 1.0, np.radians(6)  # in range and azimuth: one return comes from each such cell
RADAR_NOISE = 0.1, np.radians(0.7), 0.1  # in range, azimuth and m/s
DETECTED_SHARE, CLUTTER = 0.8, 15


def lidar_scan(
    world: World,
    frame: Frame,
    time_s: float,
    rng: np.random.Generator,
    beams: int = BEAMS,
    columns: int = COLUMNS,
) -> Scan:
    """A whole turn as of one instant, as a dataroot holds it. It sees the vehicle's own roof."""
    map_from_sensor, ego = frame.fixed_from_model, frame.fixed_from_base
    own = np.zeros(1, COPY)
    own["mesh"], own["scale"] = catalogue().index["hatchback"], 1.0
    own["place"] = *(ego[:2, 3] + OWN_BODY_AHEAD_M * ego[:2, 0]), np.arctan2(ego[1, 0], ego[0, 0])
    copies = np.concatenate([world.scenery, world.road_users(time_s), own])
    elevations = np.radians(np.linspace(*ELEVATIONS_DEG, beams))
    rays, solid_m, _ = cast_rays(copies, map_from_sensor, elevations, columns, REACH_M)
    ground_m = map_from_sensor[2, 3] / np.maximum(-rays @ map_from_sensor[2, :3], 1e-9)
    ranges_m = np.minimum(solid_m, ground_m) + rng.normal(0, LIDAR_NOISE_M, solid_m.shape)
    hit = (ranges_m < REACH_M) & (rng.random(solid_m.shape) > LOST_SHARE)
    intensities = np.where(solid_m < ground_m, 40, 10)[hit]
    values = np.column_stack([rays[hit] * ranges_m[hit, None], intensities, np.nonzero(hit)[1]])
    points = _records(values, "x y z intensity ring")
    return Scan("LIDAR_TOP", "lidar", frame.stamp_ns, points, frame.base_from_model, ego)


def radar_scans(
    world: World, frame: Frame, time_s: float, rng: np.random.Generator
) -> tuple[Scan, ...]:
    base_from_ego, scans = invert(frame.fixed_from_base) @ world.map_from_ego(time_s), []
    for name, (x, y, yaw) in RADARS.items():
        turn = Rotation.from_euler("z", yaw, degrees=True)
        mount = make_pose((x, y, RADAR_HEIGHT_M + round(base_from_ego[2, 3], 6)), turn)
        points = _radar_returns(world, frame.fixed_from_base @ mount, time_s, rng)
        scans.append(Scan(name, "radar", frame.stamp_ns, points, mount, frame.fixed_from_base))
    return tuple(scans)


def _radar_returns(
    world: World, map_from_sensor: Pose, time_s: float, rng: np.random.Generator
) -> np.ndarray:
    users = world.road_users(time_s)
    copies = np.concatenate([world.scenery, users])
    rays, ranges_m, owners = cast_rays(copies, map_from_sensor, np.radians([0, 1.0]), 1440, REACH_M)
    azimuths = np.arctan2(rays[..., 1], rays[..., 0])
    hit = np.isfinite(ranges_m) & (abs(azimuths) < HALF_VIEW_RAD)
    velocities = np.zeros((len(users) + 1, 3))  # by owner; scenery's is first
    velocities[1:] = world.boxes(time_s, np.ones(len(velocities), bool)).velocities
    speeds = (velocities[owners[hit]] @ map_from_sensor[:3, :3] * rays[hit]).sum(axis=1)
    echoes = rng.permutation(np.column_stack([ranges_m[hit], azimuths[hit], speeds]))
    echoes = echoes[np.unique(echoes[:, :2] // RESOLUTION, axis=0, return_index=True)[1]]
    echoes = echoes[rng.random(len(echoes)) < DETECTED_SHARE]
    clutter = rng.uniform((2, -HALF_VIEW_RAD, -5), (REACH_M, HALF_VIEW_RAD, 5), (CLUTTER, 3))
    clutter[::2, 2] = 0  # from the road
    range_m, azimuth, speed = rng.normal(np.concatenate([echoes, clutter]), RADAR_NOISE).T
    x, y = np.cos(azimuth), np.sin(azimuth)
    values = np.column_stack([range_m * x, range_m * y, 0 * x, speed * x, speed * y])
    return _records(values, "x y z vx_comp vy_comp")


def _records(values: np.ndarray, names: str) -> np.ndarray:
    return np.asarray(unstructured_to_structured(values.astype(np.float32), names=names.split()))
