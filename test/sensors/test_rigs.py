"""Rigs unlike nuScenes', from their messages to the network's input."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from bag_forms import odometry
from scipy.spatial.transform import Rotation
from vehicle import (
    LENS,
    LIDAR,
    MOUNTS,
    MS,
    RIG,
    RING,
    Vehicle,
    assert_true_poses,
    ego_pose,
    make,
    tf,
    turn_end_ns,
)

from sparse4d_ros import Perception
from sparse4d_ros.checkpoints.model_files import load_spec
from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.frames import Picture
from sparse4d_ros.geometry.lenses import pixels_of
from sparse4d_ros.geometry.poses import invert, make_pose, transform_points
from sparse4d_ros.sensors.cameras.feed import CameraState
from sparse4d_ros.sensors.rig import Camera, Placement, Rig, load_rig, save_rig
from sparse4d_ros.views.inputs import ViewMaker

SPEC = replace(load_spec("sparse4dv3_r50").input, rig=None)  # each camera gives its own view


def shift(x=0.0, y=0.0, z=0.0, yaw_deg=0.0):
    return make_pose((x, y, z), Rotation.from_euler("z", yaw_deg, degrees=True))


def lowered(poses, by_m):
    return {name: shift(z=-by_m) @ pose for name, pose in poses.items()}


def model_frame_of(vehicle):
    return vehicle.drive(range(5)).frames[-1].base_from_model


def test_without_a_lidar_frame_the_virtual_one_is_where_nuscenes_has_its_own():
    base_from_model = model_frame_of(Vehicle())
    np.testing.assert_allclose(base_from_model, LIDAR, atol=1e-9)
    ahead = transform_points(base_from_model, np.array([0, 20.0, -1.84]))
    np.testing.assert_allclose(ahead, (20.95, 0, 0), atol=1e-9)


def test_the_virtual_frame_follows_the_cameras_and_stays_put_when_one_dies():
    vehicle = Vehicle(mounts={name: shift(x=3, y=0.4) @ pose for name, pose in MOUNTS.items()})
    for frame in vehicle.drive(range(3)).drive(range(3, 9), without=["CAM_BACK"]).frames:
        np.testing.assert_allclose(frame.base_from_model, shift(x=3, y=0.4) @ LIDAR, atol=1e-9)


@pytest.mark.parametrize("height_m", [0.35, 1.6])
def test_a_base_frame_above_the_road_takes_the_ground_from_the_rig_or_base_footprint(height_m):
    mounts, expected = lowered(MOUNTS, height_m), shift(z=-height_m) @ LIDAR
    stated = Vehicle(replace(RIG, ground_z=-height_m), mounts)
    with_footprint = Vehicle(mounts=mounts | {"base_footprint": shift(z=-height_m)})
    for vehicle in stated, with_footprint:
        np.testing.assert_allclose(model_frame_of(vehicle), expected, atol=1e-9)


def test_a_base_frame_level_with_the_cameras_needs_the_grounds_height():
    vehicle = Vehicle(mounts=lowered(MOUNTS, 1.6)).drive(range(15))
    assert not vehicle.frames and "'ground_z'" in vehicle.problem


@pytest.mark.parametrize("name", ["LIDAR_TOP", "lidar_top", "Lidar_Top"])
def test_nuscenes_lidar_frame_is_the_model_frame_in_any_letter_case(name):
    lidar = shift(x=0.04, yaw_deg=1) @ LIDAR
    for rig in RIG, replace(RIG, model_frame="LIDAR_TOP"):
        np.testing.assert_allclose(
            model_frame_of(Vehicle(rig, MOUNTS | {name: lidar})), lidar, atol=1e-9
        )


@pytest.mark.parametrize(
    ("pose", "reason"),
    [
        (shift(x=1, z=1.84), "axes are 90 degrees from"),
        (shift(z=-1) @ LIDAR, "0.84 m above the ground"),
    ],
)
def test_a_model_frame_unlike_nuscenes_is_refused_if_named_and_else_passed_over(pose, reason):
    mounts = MOUNTS | {"lidar_top": pose}
    vehicle = Vehicle(replace(RIG, model_frame="lidar_top"), mounts).drive(range(15))
    assert not vehicle.frames and reason in vehicle.problem
    np.testing.assert_allclose(model_frame_of(Vehicle(mounts=mounts)), LIDAR, atol=1e-9)


def test_a_known_delay_is_taken_off_one_cameras_stamps():
    late = replace(RIG.cameras["CAM_FRONT"], time_offset=-0.12)
    vehicle = Vehicle(Rig(RIG.cameras | {"CAM_FRONT": late}))
    assert vehicle.drive(range(9), shift_ms={"CAM_FRONT": 120}).turns == list(range(9))
    assert not vehicle.missing
    assert_true_poses(vehicle.frames)


def test_odometry_of_another_frame_on_the_vehicle_gives_the_base_frames_pose():
    imu = shift(x=1.2, z=0.5, yaw_deg=180)
    vehicle = Vehicle(replace(RIG, odometry_topic="/odom"), MOUNTS | {"imu": imu})
    vehicle.send_pose = lambda stamp_ns: vehicle.assembler.add_odometry(
        odometry(stamp_ns, ego_pose(stamp_ns) @ imu, "odom", "imu")
    )
    assert vehicle.drive(range(4)).turns == list(range(4))
    assert_true_poses(vehicle.frames)


def test_odometry_of_a_frame_that_tf_does_not_know_is_the_vehicles_pose_and_that_is_said(caplog):
    vehicle = Vehicle(replace(RIG, odometry_topic="/odom"))
    vehicle.send_pose = lambda stamp_ns: vehicle.assembler.add_odometry(
        odometry(stamp_ns, ego_pose(stamp_ns), "map", "odom_link")
    )
    assert vehicle.drive(range(6)).turns == list(range(6))
    assert_true_poses(vehicle.frames)
    assert caplog.text.count("child frame, odom_link, which is taken to be base_link") == 1

    late = shift(x=1.2)  # TF learns of it after all: the poses jump, so the memory must not last
    vehicle.assembler.add_transforms(tf("base_link", "odom_link", 0, late), static=True)
    last = vehicle.drive([6]).frames[-1]
    assert_true_poses([last], pose=lambda stamp_ns: ego_pose(stamp_ns) @ invert(late))
    assert last.sequence != vehicle.frames[0].sequence


def test_leading_slashes_and_utm_coordinates_give_the_same_boxes(tiny_checkpoint):
    perception = Perception(checkpoint=tiny_checkpoint, precision="fp32", score_threshold=0)
    utm = Vehicle(mounts={f"/{name}": pose for name, pose in MOUNTS.items()}, fixed="/map")
    utm.ego_pose = lambda stamp_ns: shift(691_000, 5_334_000, 520) @ ego_pose(stamp_ns)
    centers = []
    for vehicle in Vehicle(), utm:
        perception.reset()
        results = [perception.step(frame) for frame in vehicle.drive(range(3)).frames]
        centers.append(np.sort(results[-1].detections.centers, axis=0))
    assert len(centers[0]) > 10
    np.testing.assert_allclose(*centers, atol=1e-3)


@pytest.mark.parametrize("count", [1, 4, 8])
def test_any_number_of_cameras_runs(count, tiny_checkpoint):
    yaws = {f"camera{index}": 360 * index / count for index in range(count)}
    placed = {name: Placement((1, 0, 1.5), rpy_deg=(0, 0, yaw)) for name, yaw in yaws.items()}
    vehicle = Vehicle(
        Rig({n: Camera(f"/{n}/image", extrinsics=at) for n, at in placed.items()}), {}
    )
    for turn in range(2):
        vehicle.send_pose(turn_end_ns(turn))
        for name in yaws:
            vehicle.send_image(name, turn_end_ns(turn))
    perception = Perception(checkpoint=tiny_checkpoint)
    assert [perception.step(frame).cameras for frame in vehicle.frames] == 2 * [tuple(yaws)]


def test_camera_info_may_trail_the_first_images_and_carry_any_stamp():
    vehicle = Vehicle(lens=None).drive([0])
    for name in RING:
        vehicle.assembler.add_camera_info(
            name, make.camera_info(LENS, make.header(12345 * MS, name))
        )
    assert vehicle.drive(range(1, 20)).turns == list(range(20)) and not vehicle.missing


@pytest.mark.parametrize(
    ("info", "mount", "cause"),
    [
        ({"k": np.zeros(9), "p": np.zeros(12)}, MOUNTS["CAM_BACK"], "K is all zeros"),
        (
            {"width": 9, "height": 5},
            MOUNTS["CAM_BACK"],
            "are 8x6, but its calibration is for 9x5",
        ),
        (
            {"distortion_model": "mei", "d": np.ones(4)},
            MOUNTS["CAM_BACK"],
            "distortion model 'mei'",
        ),
        ({}, shift(z=1.5) @ np.diag([1, -1, -1, 1]), "its frame must be optical"),
    ],
)
def test_wrong_calibration_names_the_camera_and_the_cause(info, mount, cause):
    vehicle = Vehicle(mounts=MOUNTS | {"CAM_BACK": mount})
    message = make.camera_info(LENS, make.header(0, "CAM_BACK"))
    vehicle.assembler.add_camera_info("CAM_BACK", replace(message, **info))
    assert vehicle.drive(range(3)).missing == dict.fromkeys(range(3), ("CAM_BACK",))
    report = vehicle.report("CAM_BACK")
    assert report.state is CameraState.MISCONFIGURED
    assert report.detail.startswith("CAM_BACK") and cause in report.detail


def lens(width, height, focal, *distortion):
    return Intrinsics(
        width, height, focal, focal * 1.01, width / 2 + 9, height / 2 - 6, *distortion
    )


def photograph(intrinsics, point_in_camera):
    """A small white disc on black."""
    pixel = pixels_of(intrinsics, point_in_camera[None, :2] / point_in_camera[2])[0]
    canvas = np.zeros((intrinsics.height, intrinsics.width, 3), np.uint8)
    center, radius = np.round(16 * pixel).astype(int).tolist(), round(intrinsics.fx / 8)
    return cv2.circle(canvas, center, radius, (255, 255, 255), -1, cv2.LINE_AA, 4)


def assert_lands_within_a_pixel(rgb, info, point, mount, topic="/front/image_raw"):
    """`point` is in the base frame. Returns the projection of the model frame."""
    vehicle = Vehicle(Rig({"front": Camera(topic)}), {"front": mount}, lens=None)
    vehicle.assembler.add_camera_info("front", info)
    vehicle.send_pose(turn_end_ns(0))
    vehicle.send_image(
        "front",
        turn_end_ns(0),
        **vars(make.image(Picture.from_rgb(rgb), make.header(turn_end_ns(0), "front"))),
    )
    [frame] = vehicle.frames
    inputs = ViewMaker(SPEC, torch.device("cpu")).of(frame)
    moments = cv2.moments(inputs.images[0, 0, ..., 0].numpy())
    seen = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5
    projection = inputs.projections[0, 0].numpy() @ invert(frame.base_from_model)
    x, y, depth = projection @ (*point, 1)
    assert np.hypot(*(seen - (x / depth, y / depth))) < 1
    return projection


BARREL = "plumb_bob", (-0.3, 0.1, 0.002, -0.001, 0.0)
RATIONAL = "rational_polynomial", (0.6, 0.1, 0.001, 0.001, 0.002, 0.95, 0.2, 0.02)
POINT = np.array([12.0, 4.5, 0.2])


@pytest.mark.parametrize("pitch_deg", [0, 12])
@pytest.mark.parametrize(
    "intrinsics",
    [
        lens(1920, 1080, 1400),
        lens(1280, 720, 500),
        lens(2880, 1860, 3000),
        lens(1600, 900, 1000, *BARREL),
        lens(1920, 1080, 1000, *RATIONAL),
        lens(1280, 720, 420, "equidistant", (0.05, -0.01, 0.003, 0.0)),
        lens(1280, 720, 420, "equidistant", (0.0, 0.0, 0.0, 0.0)),
    ],
    ids=lambda lens: f"{lens.width} {lens.distortion_model} {lens.distortion[:1]}",
)
def test_any_camera_is_resampled_to_the_trained_focal_length_and_horizon(intrinsics, pitch_deg):
    mount = Placement((1.7, 0, 1.5), rpy_deg=(0, pitch_deg, 0)).pose
    x, y, z = in_camera = transform_points(invert(mount), POINT)
    if intrinsics.distortion == (0, 0, 0, 0):  # worked out here, since it is easily taken for none
        bent = np.arctan2(np.hypot(x, y), z) / np.hypot(x, y)
        rgb = photograph(
            replace(intrinsics, distortion_model="plumb_bob"), np.array([x * bent, y * bent, 1])
        )
    else:
        rgb = photograph(intrinsics, in_camera)
    info = make.camera_info(intrinsics, make.header(0, "front"))
    projection = assert_lands_within_a_pixel(rgb, info, POINT, mount)
    focal_px = (projection @ mount)[1, 1]
    assert SPEC.focal_px[0] - 1 <= focal_px <= SPEC.focal_px[1] + 1
    assert SPEC.horizon_row[0] <= projection[1, 0] / projection[2, 0] <= SPEC.horizon_row[1]


def test_binning_and_roi_are_taken_into_account():
    full, mount = lens(2880, 1860, 2000, *BARREL), MOUNTS["CAM_FRONT"]
    window = photograph(full, transform_points(invert(mount), POINT))[500:1700, 200:2600]
    info = make.camera_info(full, make.header(0, "front"))
    roi = replace(info.roi, x_offset=200, y_offset=500, width=2400, height=1200)
    binned = cv2.resize(window, (1200, 600), interpolation=cv2.INTER_AREA)
    assert_lands_within_a_pixel(
        binned, replace(info, binning_x=2, binning_y=2, roi=roi), POINT, mount
    )


def test_a_rectified_image_goes_by_p_and_r_and_is_not_undistorted_twice():
    rectified, mount = lens(1600, 900, 900), MOUNTS["CAM_FRONT"]
    turn = Rotation.from_euler("xy", (1, 2), degrees=True).as_matrix()
    rgb = photograph(rectified, turn @ transform_points(invert(mount), POINT))
    info = make.camera_info(lens(1600, 900, 1000, *BARREL), make.header(0, "front"))
    info = replace(info, r=turn.ravel(), p=make.camera_info(rectified, None).p)
    assert_lands_within_a_pixel(rgb, info, POINT, mount, topic="/front/image_rect_color")


def test_the_outline_of_the_own_body_goes_from_the_rig_file_to_the_frame(tmp_path):
    bonnet = (0, 40), (64, 40), (32, 30)
    save_rig(Rig({"CAM_FRONT": Camera("/front/image_raw", body=bonnet)}), tmp_path / "rig.yaml")
    vehicle = Vehicle(load_rig(tmp_path / "rig.yaml"))
    assert vehicle.drive(range(3)).frames[-1].images[0].body == bonnet
