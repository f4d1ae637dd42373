"""Calibration as users have it gives the right geometry, or is refused with its cause."""

import json
import shutil
from dataclasses import astuple, replace

import bag_forms as forms
import cv2
import numpy as np
import pytest
from bag_frames import assert_same_frames, small_frames, write_rig
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner
from vehicle import LENS, MOUNTS, RIG, RING, Vehicle, make, tf

from sparse4d_ros import open_recording
from sparse4d_ros.cli.main import app
from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.poses import invert, make_pose, quaternion_of
from sparse4d_ros.recordings.nuscenes.dataroot import Dataroot
from sparse4d_ros.sensors.cameras.camera_info import LensCalibration
from sparse4d_ros.sensors.cameras.feed import CameraState
from sparse4d_ros.sensors.plausibility import check_lens, check_rig
from sparse4d_ros.sensors.rig import Camera, Placement, Rig, load_rig

HD = Intrinsics(1280, 720, 900, 910, 650, 350, "plumb_bob", (-0.2, 0.05, 0.001, 0.0, 0.0))
DOUBLE = replace(HD, width=2560, height=1440, fx=1800, fy=1820, cx=1300.5, cy=700.5)


def assert_same_lens(found, expected):
    assert astuple(found)[:6] == pytest.approx(astuple(expected)[:6])
    assert astuple(found)[6:] == astuple(expected)[6:]


def lens_of(stated, size=(1280, 720), **changes):
    info = replace(make.camera_info(stated, None), **changes)
    return LensCalibration.from_message(info).intrinsics(False, size)


BINNED = {"binning_x": 2, "binning_y": 2}


@pytest.mark.parametrize(
    ("k", "changes"),
    [
        pytest.param(DOUBLE, {}, id="resized"),
        pytest.param(DOUBLE, BINNED, id="binned as the standard has it"),
        pytest.param(HD, BINNED, id="binning stated twice"),
        pytest.param(HD, BINNED | {"width": 2560, "height": 1440}, id="binned K, full size"),
        pytest.param(DOUBLE, BINNED | {"width": 1280, "height": 720}, id="full K, binned size"),
        pytest.param(HD, {"width": 2560, "height": 1440}, id="a stale size"),
        pytest.param(HD, {"width": 0, "height": 0}, id="no size"),
    ],
)
def test_camera_info_for_another_size_of_the_picture_is_scaled(k, changes):
    assert_same_lens(lens_of(k, **changes), HD)


@pytest.mark.parametrize(
    ("changes", "size", "cause"),
    [
        ({}, (640, 480), "are 640x480, but its calibration is for 1280x720.*'intrinsics'"),
        ({"width": 1920, "height": 1080}, (1920, 1080), r"principal point, \(650, 350\)"),
        ({"width": 720, "height": 1280}, (720, 1280), "principal point"),
        ({"cx": 0, "cy": 0}, None, "principal point"),
        ({"fx": 4.2, "fy": 4.2}, None, "focal lengths of 4.2 and 4.2 .* in pixels"),
        ({"fx": 0.7, "fy": 1.26, "cx": 0.5, "cy": 0.5}, None, "in pixels"),
        ({"fy": 91}, None, "focal lengths of 900 and 91"),
        ({"distortion": (-20, 5, 0, 0, 0)}, None, "no lens has the distortion"),
    ],
)
def test_a_lens_that_no_camera_has_is_refused(changes, size, cause):
    with pytest.raises(InputError, match=cause):
        lens_of(replace(HD, **changes), size)


def test_unusual_real_lenses_pass():
    check_lens(Intrinsics(1920, 886, 2070, 2070, 975, 240))  # the sky cut off
    check_lens(Intrinsics(960, 640, 302, 320, 497, 331, "equidistant", (-0.04, 0.02, -0.03, 0.01)))
    check_lens(Intrinsics(1550, 2048, 1780, 1780, 777, 1013, "plumb_bob", (-0.4, 0.2, 0, 0, 0)))
    check_lens(Intrinsics(1920, 1080, 9000, 9000, 960, 540, "plumb_bob", (2.0, 30, 0, 0, 0)))
    Camera(intrinsics=replace(HD, cx=200, cy=100), cropped=True)


def test_the_real_nuscenes_rigs_pass(nuscenes):
    dataroot = Dataroot(nuscenes / "minival-tables")
    for scene in dataroot.scene_names():
        captures = [capture for capture in dataroot.captures(scene) if capture.intrinsics]
        cameras = {each.channel: (each.intrinsics, each.base_from_sensor) for each in captures}
        assert len(cameras) == 6
        check_rig(cameras)


def placed(pose, translation):
    return make_pose(translation, Rotation.from_matrix(pose[:3, :3]))


BACK = MOUNTS["CAM_BACK"]
WRONG_MOUNTS = {
    "millimetres": (placed(BACK, (30, 0, 1540)), "1540 m from the base frame; .* in metres"),
    "feet above the roof": (placed(BACK, (0, 0, 9)), "9.00 m above the road"),
    "inverted": (invert(MOUNTS["CAM_FRONT"]), "-1.70 m above the road"),
    "a placeholder": (np.eye(4), "0.00 m above the road"),
    "z backward, as in OpenGL": (BACK @ np.diag([1, -1, -1, 1]), "opposite way to what its name"),
    "slanted": (Placement((0, 0, 1.5), rpy_deg=(45, 0, 180)).pose, "slants by 45 degrees"),
}


@pytest.mark.parametrize("kind", WRONG_MOUNTS)
def test_a_mount_that_no_rig_has_is_left_out_live_and_refused_in_a_bag(kind, tmp_path):
    pose, cause = WRONG_MOUNTS[kind]
    vehicle = Vehicle(mounts=MOUNTS | {"CAM_BACK": pose}).drive(range(4))
    assert vehicle.missing == dict.fromkeys(range(4), ("CAM_BACK",))
    assert vehicle.report("CAM_BACK").state is CameraState.MISCONFIGURED
    frames = [
        replace(f, images=tuple(replace(i, base_from_camera=pose) for i in f.images[4:5]))
        for f in small_frames(2)
    ]
    with pytest.raises(InputError, match=f"CAM_BACK .*{cause}"):
        open_recording(forms.write_mcap(tmp_path / "a.mcap", forms.clean(frames)))


def test_one_frame_for_all_cameras_is_refused_until_the_rig_names_their_frames(tmp_path):
    frames, header = small_frames(4), make.header
    rows = [
        (t, topic, m if "tf" in topic else replace(m, header=header(t, "camera")))
        for t, topic, m in forms.clean(frames)
    ]
    rows.append((rows[0][0], "/tf_static", tf("base_link", "camera", 0, MOUNTS["CAM_FRONT"])))
    bag = forms.write_mcap(tmp_path / "a.mcap", rows)
    for command in ["check", "-o", str(tmp_path / "out")], ["run", "--model", "demo"]:
        done = CliRunner().invoke(app, [*command, str(bag)])
        assert done.exit_code != 0
        assert "its own 'frame'" in str(done.exception) + done.output
    rig = write_rig(tmp_path, cameras={name: {"frame": name} for name in RING})
    assert_same_frames(open_recording(bag, rig=rig), frames)

    cameras = {name: replace(camera, frame="CAM_FRONT") for name, camera in RIG.cameras.items()}
    vehicle = Vehicle(Rig(cameras)).drive(range(15))
    assert not vehicle.frames and "the very pose of CAM_FRONT, " in vehicle.problem


def test_a_stereo_pair_that_shares_a_frame_is_set_apart_by_its_baseline():
    cameras = {n: replace(RIG.cameras[n], frame="CAM_FRONT") for n in list(RING)[1:3]}
    vehicle, right = Vehicle(Rig(cameras)), make.camera_info(LENS, make.header(0, ""))
    right.p[3] = -0.12 * LENS.fx
    vehicle.assembler.add_camera_info("CAM_FRONT_RIGHT", right)
    places = [image.base_from_camera[:3, 3] for image in vehicle.drive(range(5)).frames[0].images]
    np.testing.assert_allclose(places, [(1.7, 0, 1.54), (1.7, -0.12, 1.54)], atol=1e-9)


def at(*yaws, place=(1, 0, 1.5)):
    return {
        f"camera{index}": {"extrinsics": {"translation": list(place), "rpy_deg": [0, 0, yaw]}}
        for index, yaw in enumerate(yaws)
    }


@pytest.mark.parametrize(
    ("rig", "cause"),
    [
        ({"ground_z": -350}, "'ground_z' puts the road -350 m .* in metres"),
        ({"cameras": at(0, place=(1700, 0, 1510))}, "camera0: .*2274 m .* in metres"),
        ({"cameras": at(0, place=(170, 0, 151))}, "camera0: .* in metres"),
        ({"cameras": at(0, 1.57, 3.14)}, "camera0, camera1, camera2 seems to be in radians"),
    ],
)
def test_a_rig_file_in_other_units_is_refused(rig, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        load_rig(write_rig(tmp_path, **rig))


def test_a_ring_whose_quaternions_have_w_first_is_refused():
    quaternions = {name: tuple(np.roll(quaternion_of(pose), 1)) for name, pose in MOUNTS.items()}
    poses = {name: Placement(RING[name][1], quaternions[name]).pose for name in RING}
    with pytest.raises(InputError, match=r"CAM_FRONT_RIGHT: .* a quaternion x, y, z, w"):
        check_rig({name: (LENS, pose) for name, pose in poses.items()})
    assert "x, y, z, w" in Vehicle(mounts=poses).drive(range(5)).report("CAM_BACK_RIGHT").detail


def test_a_dataroot_in_millimetres_is_refused(nuscenes, tmp_path):
    tables = shutil.copytree(
        nuscenes / "boston/v1.0-mini", tmp_path / "v1.0-mini", copy_function=shutil.copyfile
    )
    sensors = json.loads((tables / "calibrated_sensor.json").read_text())
    sensors = [row | {"translation": [1000 * x for x in row["translation"]]} for row in sensors]
    (tables / "calibrated_sensor.json").write_text(json.dumps(sensors))
    with pytest.raises(InputError, match=r"CAM_FRONT: it is 22\d\d m from the base frame"):
        list(open_recording(tmp_path))


@pytest.mark.parametrize("pitch_deg", [0, 60])
@pytest.mark.parametrize("source", ["tf", "urdf"])
def test_camera_frames_with_x_forward_are_turned(source, pitch_deg, tmp_path):
    angles = {name: (0, pitch_deg, yaw) for name, (*_, yaw) in RING.items()}
    if source == "tf":
        turns = {n: Rotation.from_euler("xyz", rpy, degrees=True) for n, rpy in angles.items()}
        vehicle = Vehicle(mounts={name: make_pose(RING[name][1], turns[name]) for name in RING})
    else:
        joint = (
            '<joint type="fixed"><parent link="base_link"/><child link="{}"/>'
            '<origin xyz="{} {} {}" rpy="{} {} {}"/></joint>'
        )
        joints = (joint.format(n, *RING[n][1], *np.radians(angles[n])) for n in RING)
        (tmp_path / "car.urdf").write_text(f"<robot>{''.join(joints)}</robot>")
        vehicle = Vehicle(replace(RIG, urdf=str(tmp_path / "car.urdf")), mounts={})
    images = vehicle.drive(range(5)).frames[0].images
    assert len(images) == 6
    for image in images:
        optical = Placement(RING[image.name][1], rpy_deg=angles[image.name]).pose
        np.testing.assert_allclose(image.base_from_camera, optical, atol=1e-9)


def opencv_text(suffix, **values):
    file = cv2.FileStorage(suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    for key, value in values.items():
        file.write(key, np.array(value) if isinstance(value, tuple) else value)
    return file.releaseAndGetString()


FISHEYE = Intrinsics(1280, 720, 400, 410, 650, 350, "equidistant", (-0.04, 0.02, -0.03, 0.01))
USUAL = {"image_width": 2560, "image_height": 1440, "camera_matrix": DOUBLE.matrix}
USUAL |= {"distortion_coefficients": HD.distortion, "calibration_time": "today"}
CHAIN = """\
cam0:
  camera_model: pinhole
  intrinsics: [900, 910, 650, 350]
  distortion_model: radtan
  distortion_coeffs: [-0.2, 0.05, 1.0e-3, 0]
  resolution: [1280, 720]
  rostopic: /a/image_raw
cam1:
  T_cn_cnm1:
    - [1, 0, 0, -0.1]
  camera_model: pinhole
  intrinsics: [400, 410, 650, 350]
  distortion_model: equidistant
  distortion_coeffs: [-0.04, 0.02, -0.03, 0.01]
  resolution: [1280, 720]
  rostopic: /b/image_raw
"""


def read(folder, text, name="a", topic="/a/image_raw/compressed"):
    (folder / "lens.yaml").write_bytes(text.encode())
    rig = write_rig(folder, cameras={name: {"topic": topic, "calibration_file": "lens.yaml"}})
    return load_rig(rig).cameras[name].stated_lens(name).intrinsics(False, (1280, 720))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((opencv_text(suffix, **USUAL), HD) for suffix in (".yaml", ".xml", ".json")),
        ("\ufeff" + opencv_text(".yaml", **USUAL).replace("\n", "\r\n"), HD),
        (opencv_text(".yaml", **USUAL).partition("\n")[2], HD),
        (opencv_text(".yaml", cameraMatrix=HD.matrix, distCoeffs=HD.distortion), HD),
        (opencv_text(".yaml", K=FISHEYE.matrix, D=FISHEYE.distortion), FISHEYE),
        (CHAIN, replace(HD, distortion=HD.distortion[:4])),
        ("%YAML:1.0\n" + CHAIN, replace(HD, distortion=HD.distortion[:4])),
    ],
    ids=range(9),
)
def test_opencv_and_kalibr_files_are_read(text, expected, tmp_path):
    assert_same_lens(read(tmp_path, text), expected)


def test_a_kalibr_camera_is_chosen_by_its_topic_or_else_its_name(tmp_path):
    assert read(tmp_path, CHAIN, "cam0", "b/image_raw") == FISHEYE
    assert read(tmp_path, CHAIN, "cam1", "/c/image_raw") == FISHEYE


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CHAIN.replace("/a/", "/c/"), "it has cam0, cam1; .*'rostopic'"),
        (CHAIN.replace("pinhole", "ds"), "Kalibr's 'ds' model is not supported"),
        (CHAIN.replace("resolution", "size"), "the key 'resolution' is missing"),
        (opencv_text(".yaml", K=HD.matrix, D=HD.distortion[:4]), "add 'distortion_model"),
        (opencv_text(".yaml", K=HD.matrix, lens_dist=HD.distortion), "'distortion_coefficients'"),
        (opencv_text(".yaml", H=HD.matrix), "needs a 'camera_matrix'"),
        (opencv_text(".yaml", **USUAL)[:150], "OpenCV cannot read"),
    ],
    ids=range(7),
)
def test_a_calibration_file_that_leaves_doubt_is_refused_by_name(text, cause, tmp_path):
    with pytest.raises(InputError, match=rf"lens\.yaml.*{cause}|{cause} .*lens\.yaml"):
        read(tmp_path, text)
