"""What goes wrong with a lidar, done to its scans."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from sparse4d_ros.geometry.poses import make_pose


def fogged(scan, visibility_m=15.0, false_share=0.15):
    """Far returns are lost, and some beams end at a droplet."""
    rng, points = np.random.default_rng(scan.stamp_ns), scan.records.copy()
    ranges_m = np.sqrt(points["x"] ** 2 + points["y"] ** 2 + points["z"] ** 2)
    droplets_m = 1 + rng.exponential(4, len(points))
    is_false = (rng.random(len(points)) < false_share) & (droplets_m < ranges_m)
    for axis in "xyz":
        points[axis] *= np.where(is_false, droplets_m / ranges_m, 1)
    gets_back = ranges_m < visibility_m * rng.uniform(0.5, 1.5, len(points))
    return replace(scan, records=points[is_false | gets_back])


def misaligned(scan, yaw_deg=0.0, pitch_deg=0.0, forward_m=0.0):
    mount = scan.base_from_sensor
    turn = Rotation.from_euler("ZY", (yaw_deg, pitch_deg), degrees=True)
    turn = turn * Rotation.from_matrix(mount[:3, :3])
    return replace(scan, base_from_sensor=make_pose(mount[:3, 3] + (forward_m, 0, 0), turn))


def dead(scan):
    """Its driver still sends clouds."""
    return replace(scan, records=np.zeros_like(scan.records))
