import numpy as np
import pytest

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.sensors.rig import load_rig, save_rig

RIG = """\
ground_z: -0.5
cameras:
  front:
    topic: /front/image_raw/compressed
    time_offset: 0.001
    intrinsics: {width: 640, height: 480, fx: 500.0, fy: 500.0, cx: 320.0, cy: 240.0}
    extrinsics: {translation: [2.0, 0.0, 1.0], rpy_deg: [0.0, 30.0, 90.0]}
"""
CALIBRATION = """\
image_width: 640
image_height: 480
camera_name: 0
camera_matrix: {rows: 3, cols: 3, data: [500., 0., 320., 0., 510., 240., 0., 0., 1.]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.2, 1e-2, 0, 0, 0]}
rectification_matrix: {rows: 3, cols: 3, data: [1, 0, 0, 0, 1, 0, 0, 0, 1]}
projection_matrix: {rows: 3, cols: 4, data: [450, 0, 322, 0, 0, 460, 238, 0, 0, 0, 1, 0]}
"""


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, encoding="utf-8"):
        (tmp_path / "rig.yaml").write_bytes(text.encode(encoding))
        return load_rig(tmp_path / "rig.yaml")

    return write_and_load


def test_rpy_turns_the_housing_and_gives_an_optical_frame(load):
    right, _, forward, position = load(RIG).cameras["front"].extrinsics.pose[:3].T
    np.testing.assert_allclose(forward, (0, np.sqrt(0.75), -0.5), atol=1e-12)
    np.testing.assert_allclose(right, (1, 0, 0), atol=1e-12)
    assert position.tolist() == [2, 0, 1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_any_editors_file_reads_the_same(load, encoding):
    typed = RIG.replace("0.001", "1e-3").replace(".0,", ",").replace("\n", " \r\n")
    assert load(typed, encoding) == load(RIG)


def test_a_saved_rig_reads_back(load, tmp_path):
    save_rig(load(RIG), tmp_path / "saved.yaml")
    assert load_rig(tmp_path / "saved.yaml") == load(RIG)


@pytest.mark.parametrize(
    ("topic", "expected"),
    [
        ("image_raw", Intrinsics(640, 480, 500, 510, 320, 240, "plumb_bob", (-0.2, 0.01, 0, 0, 0))),
        ("image_rect_color/compressed", Intrinsics(640, 480, 450, 460, 322, 238)),
    ],
)
def test_ros_calibration_files_are_read_from_beside_the_rig(load, tmp_path, topic, expected):
    (tmp_path / "ost.yaml").write_text(CALIBRATION)
    camera = load(f"cameras: {{a: {{topic: /a/{topic}, calibration_file: ost.yaml}}}}").cameras["a"]
    assert camera.stated_lens("a").intrinsics(camera.is_rectified) == expected
    assert camera.camera_info_topic is None


def test_camera_info_lies_beside_the_images(load):
    rig = load("cameras: {a: {topic: /a/image_raw/compressed}, b: {topic: b/image}, 3: }")
    assert [c.camera_info_topic for c in rig.cameras.values()][:2] == [
        "/a/camera_info",
        "b/camera_info",
    ]
    assert list(rig.cameras) == ["a", "b", "3"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            RIG.replace("time_offset", "time_ofset"),
            "front: unknown key 'time_ofset'.*'time_offset'",
        ),
        (RIG.replace("fx: 500.0", "fx: 0"), "front: .*focal lengths above zero"),
        (RIG.replace("-0.5", "-0,5"), "ground_z: expected a number, found '-0,5'"),
        (RIG.replace("rpy_deg: [0.0,", "rotation: [0, 0,"), "not a unit quaternion"),
        (RIG.replace("fx:", "distortion: [0.1], fx:"), "4 or 5 or 8 coefficients, not 1"),
        (RIG + "  front: {}\n", "duplicate key"),
        ("cameras: {a: {topic: /x}, b: {topic: /x}}", "two cameras have the topic /x"),
        ("cameras: {a: {calibration_file: lost.yaml}}", "lost.yaml, which does not exist"),
        (f"cameras: {dict.fromkeys(range(17), 'x')}".replace("'x'", "{}"), "more than the 16"),
        ("", "expected keys with values"),
    ],
)
def test_a_mistake_is_named(load, text, cause):
    with pytest.raises(InputError, match=cause):
        load(text)


def test_shipped_rigs_load_by_name():
    assert load_rig("nuscenes").cameras["CAM_BACK"].camera_info_topic == "/CAM_BACK/camera_info"
    assert load_rig("example").ground_z == -0.35
    with pytest.raises(InputError, match="did you mean 'nuscenes'"):
        load_rig("nuscene")
