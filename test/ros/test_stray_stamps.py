"""tf2 keeps ten seconds before a link's newest stamp, wherever that is."""

import pytest
from vehicle import MS, Vehicle, assert_true_poses, tf, turn_end_ns

from sparse4d_ros.geometry.poses import pose_from_quaternion
from sparse4d_ros.ros.node.tf_poses import Tf2Poses


@pytest.mark.parametrize("wrong", [[0], [6], [6, 7, 8]], ids=["first", "one", "three"])
def test_localisation_by_tf2_carries_on_after_stamps_far_in_the_future(wrong):
    vehicle = Vehicle(fixed="odom", poses=Tf2Poses())
    for turn in range(14):
        stamp_ns = turn_end_ns(turn) + 86_400_000 * MS * (turn in wrong)
        map_from_odom = pose_from_quaternion((turn, 0, 0), (0, 0, 0, 1))
        vehicle.assembler.add_transforms(tf("map", "odom", stamp_ns, map_from_odom))
        vehicle.drive([turn])
    assert vehicle.turns == list(range(14))
    assert_true_poses(vehicle.frames)
    assert [frame.map_from_fixed[0, 3] for frame in vehicle.frames[9:]] == list(range(9, 14))
