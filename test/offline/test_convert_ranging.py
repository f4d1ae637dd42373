"""`convert` carries lidar and radar, and names whatever it leaves out."""

import bag_forms as forms
import numpy as np
import pytest
from commands import read_bag, sparse4d
from mcap.reader import make_reader
from mcap.writer import Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from vehicle import MS, make

from sparse4d_ros import open_recording
from sparse4d_ros.geometry.poses import interpolate, invert, pose_from_quaternion, transform_points
from sparse4d_ros.messages.standard_topics import link
from sparse4d_ros.recordings.bags.message_types import bag_types
from sparse4d_ros.recordings.nuscenes.dataroot import Dataroot, read_cloud

MOUNT = pose_from_quaternion((1.2, 0.1, 2.0), (0, 0, 0.6, 0.8))
POSTS = np.array([[10.0, 3, 1], [-5, 20, 0.5]])  # from the vehicle's first place


def cloud(stamp_ns, frame_id, points):
    """Velodyne's unaligned layout, with two rays that have no return."""
    layout = np.dtype(
        [*((n, "f4") for n in ("x", "y", "z", "intensity")), ("ring", "u2"), ("time", "f4")]
    )
    rows = np.array([(*p, 40, 7, 0) for p in (*points, (0, 0, 0), (np.nan,) * 3)], layout)
    field = bag_types("sensor_msgs/msg/PointField")
    fields = [
        field(name=name, offset=offset, datatype=4 if name == "ring" else 7, count=1)
        for name, (_, offset) in layout.fields.items()
    ]
    sizes = {"height": 1, "width": len(rows), "point_step": 22, "row_step": rows.nbytes}
    header, kind = make.header(stamp_ns, frame_id), bag_types("sensor_msgs/msg/PointCloud2")
    return kind(header=header, fields=fields, data=rows.view(np.uint8), **sizes)


def with_radar_scan(path, stamp_ns):
    """Of a type that only the bag itself defines."""
    name, store = "radar_msgs/msg/RadarScan", get_typestore(Stores.ROS2_JAZZY)
    store.register(get_types_from_msg("float32 range", "radar_msgs/msg/RadarReturn"))
    store.register(get_types_from_msg("std_msgs/Header header\nRadarReturn[] returns", name))
    scan = store.types[name](
        make.header(stamp_ns, "bumper"), [store.types["radar_msgs/msg/RadarReturn"](12.5)]
    )
    with path.with_name("radar.mcap").open("wb") as file:
        writer = Writer(file)
        writer.start(profile="ros2")
        schema = writer.register_schema(name, "ros2msg", store.generate_msgdef(name, 2)[0].encode())
        channel = writer.register_channel("/radar", "cdr", schema)
        writer.add_message(channel, stamp_ns, bytes(store.serialize_cdr(scan, name)), stamp_ns)
        writer.finish()
    return path.parent


@pytest.fixture(scope="module")
def posts(frames):
    return transform_points(frames[0].fixed_from_base, POSTS)


@pytest.fixture(scope="module")
def rows(frames, posts):
    """The lidar turns 30 ms before each frame, and a bumper lidar has fewer points."""
    rows, first_ns = forms.clean(frames), frames[0].stamp_ns
    mounts = [link("base_link", "velodyne", 0, MOUNT), link("base_link", "bumper", 0, np.eye(4))]
    rows.append((rows[0][0], "/tf_static", make.tf_message(mounts)))
    for frame, other in zip(frames, [frames[1], *frames], strict=False):
        stamp_ns = frame.stamp_ns - 30 * MS
        fraction = -30 * MS / (other.stamp_ns - frame.stamp_ns)
        pose = interpolate(frame.fixed_from_base, other.fixed_from_base, fraction) @ MOUNT
        points = transform_points(invert(pose), posts)
        rows.append((frame.stamp_ns, "/points", cloud(stamp_ns, "velodyne", points)))
    rows.append((first_ns, "/bumper", cloud(7, "bumper", POSTS[:1])))  # on a clock of its own
    rows.append((first_ns, "/imu", bag_types("sensor_msgs/msg/Imu")()))
    return rows


@pytest.fixture(scope="module")
def drive(rows, frames, tmp_path_factory):
    path = forms.write_mcap(tmp_path_factory.mktemp("drive") / "a.mcap", rows)
    return with_radar_scan(path, frames[0].stamp_ns)


def test_a_clean_bag_keeps_every_cloud_and_scan_with_its_mount(drive, rows, tmp_path):
    report = sparse4d("convert", drive, tmp_path / "clean.mcap")
    assert report.endswith("keep the original:\n  /imu (1 of 1 messages)\n")
    after = read_bag(tmp_path / "clean.mcap")
    for topic in "/points", "/bumper":
        found = [forms.as_cdr(message)[-1] for message in after[topic]]
        assert found == [forms.as_cdr(message)[-1] for _, name, message in rows if name == topic]
    assert after["/radar"][0].returns[0].range == 12.5
    clean = open_recording(tmp_path / "clean.mcap")
    assert len(list(clean)) == 7
    np.testing.assert_allclose(clean.assembler.mounts.base_from("velodyne"), MOUNT, atol=1e-9)
    with (tmp_path / "clean.mcap").open("rb") as file:
        statistics = make_reader(file).get_summary().statistics
    assert statistics.message_end_time - statistics.message_start_time < 6000 * MS


def test_a_dataroot_gets_the_densest_lidar_at_its_keyframes(drive, posts, tmp_path):
    report = sparse4d("convert", drive, tmp_path / "root")
    assert report.split("original:\n")[1].split("\n")[:-1] == [
        "  /bumper (1 of 1 messages)",
        "  /imu (1 of 1 messages)",
        "  /points (5 of 7 messages)",
        "  /radar (1 of 1 messages)",
    ]
    dataroot = Dataroot(tmp_path / "root")
    keyframes = dataroot.labelled_frames(dataroot.scene_names()[0], ["car"])
    found = [transform_points(each.frame.map_from_base, each.points) for each in keyframes]
    np.testing.assert_allclose(found, [posts, posts], atol=0.01)
    for file in (tmp_path / "root/samples/LIDAR_TOP").iterdir():
        assert read_cloud(file)[:, 3:].tolist() == [[40, 7]] * 2


def test_a_dataroots_radars_and_missing_clouds_are_named(nuscenes, tmp_path):
    report = sparse4d("convert", nuscenes / "boston", tmp_path / "a.mcap")
    assert "LIDAR_TOP (2 of 2 turns" in report and "RADAR_FRONT" in report
