"""Every form of bag gives the frames that it was made from."""

import tracemalloc
from dataclasses import asdict, replace
from itertools import islice

import bag_forms as forms
import numpy as np
import pytest
from mcap.writer import CompressionType, IndexType
from ruamel.yaml import YAML
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation
from vehicle import LENS, LIDAR, MOUNTS, MS, RING, ego_pose, make, picture, tf, turn_end_ns

from sparse4d_ros import Perception, open_recording
from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.frames import CameraImage, Frame, Picture
from sparse4d_ros.geometry.poses import pose_from_quaternion, quaternion_of
from sparse4d_ros.recordings.clean_form import mount_links
from sparse4d_ros.sensors.images import decode
from sparse4d_ros.simulation.scenes import generate_scene


@pytest.fixture(scope="module")
def frames():
    """Two keyframes and the five sweeps between them."""
    scene = generate_scene(3, keyframes=[10, 11], sweeps=True)
    return [labelled.frame for labelled in islice(scene, 7)]


def small_frames(count, picture=picture):
    def image(name, stamp_ns):
        return CameraImage(
            name, stamp_ns, picture(stamp_ns), LENS, MOUNTS[name], ego_pose(stamp_ns)
        )

    ends = [turn_end_ns(turn) for turn in range(count)]
    return [
        Frame(end, tuple(image(n, end - RING[n][0] * MS) for n in RING), ego_pose(end), LIDAR)
        for end in ends
    ]


def write_rig(folder, **content):
    YAML().dump(content, folder / "rig.yaml")
    return folder / "rig.yaml"


def lenses_rig(folder, frame):
    def lens(image):
        return {key: value for key, value in asdict(image.intrinsics).items() if value != ()}

    return write_rig(
        folder, cameras={i.name.lower(): {"intrinsics": lens(i)} for i in frame.images}
    )


def urdf_rig(folder, frame):
    joints = [
        f'<joint name="{name}" type="fixed"><parent link="base_link"/>'
        f'<child link="{name.lower()}_link"/><origin xyz="{" ".join(map(str, each.translation))}" '
        f'rpy="{" ".join(map(str, Rotation.from_quat(each.xyzw).as_euler("xyz")))}"/></joint>'
        for name, each in mount_links(frame).items()
    ]
    (folder / "car.urdf").write_text(f'<robot name="car">{"".join(joints)}</robot>')
    return write_rig(folder, urdf="car.urdf")


def by_name(frame):
    return {image.name.upper(): image for image in frame.images}


def assert_same_frames(found, expected, within_m=1e-6, stamps=True):
    found = list(found)
    assert len(found) == len(expected)
    for frame, true_frame in zip(found, expected, strict=True):
        assert by_name(frame).keys() == by_name(true_frame).keys()
        np.testing.assert_allclose(frame.base_from_model, true_frame.base_from_model, 0, 1e-9)
        np.testing.assert_allclose(frame.map_from_base, true_frame.map_from_base, 0, within_m)
        for name, image in by_name(frame).items():
            true = by_name(true_frame)[name]
            assert image.intrinsics == true.intrinsics
            assert image.stamp_ns == true.stamp_ns or not stamps
            assert np.array_equal(decode(image.picture), decode(true.picture))
            np.testing.assert_allclose(image.base_from_camera, true.base_from_camera, 0, 1e-9)
            map_from_base = frame.map_from_fixed @ image.fixed_from_base
            np.testing.assert_allclose(map_from_base, true.fixed_from_base, 0, within_m)


def mcap_of(form, serialize=None):
    return lambda folder, frames: forms.write_mcap(folder / "a.mcap", form(frames), serialize)


def ros1_of(form, **settings):
    return lambda folder, frames: forms.write_ros1(folder / "61.bag", form(frames), **settings)


# How each is written, the rig file that it needs, and the error that its pose rate allows, in m.
CONVERTERS = {
    "WATonomous": (mcap_of(forms.watonomous), None, 0.1),
    "nuscenes2bag as ROS 1": (ros1_of(forms.watonomous), None, 0.1),
    "nuscenes2bag as ros1 MCAP": (mcap_of(forms.watonomous, forms.as_ros1), None, 0.1),
    "nuscenes2mcap": (mcap_of(forms.foxglove, forms.as_protobuf), None, 0.01),
    "clynamen": (ros1_of(forms.clynamen, tf_type="tf/msg/tfMessage"), lenses_rig, 1e-6),
    "Chris7462": (mcap_of(forms.chris), urdf_rig, 1e-6),
}


@pytest.fixture(scope="module")
def boxes_of(tiny_checkpoint):
    perception = Perception(checkpoint=tiny_checkpoint, precision="fp32", score_threshold=0)

    def detect(frames):
        perception.reset()
        results = [perception.step(frame) for frame in islice(frames, 2)]
        return [r.detections.transformed(r.frame.map_from_base).centers for r in results]

    return detect


@pytest.mark.parametrize("converter", CONVERTERS)
def test_each_converters_bag_gives_the_clean_frames_and_boxes(
    converter, frames, boxes_of, tmp_path
):
    write, rig, within_m = CONVERTERS[converter]
    recording = open_recording(write(tmp_path, frames), rig=rig and rig(tmp_path, frames[0]))
    assert_same_frames(recording, frames, within_m)
    for found, expected in zip(boxes_of(recording), boxes_of(frames), strict=True):
        assert np.median(cdist(expected, found).min(axis=1)) < max(2 * within_m, 1e-3)


def test_a_bridge_that_stamps_as_it_sends_gets_each_turns_own_pose_and_restarts(
    frames, boxes_of, tmp_path, tiny_checkpoint
):
    turns = [
        replace(f, images=tuple(replace(i, fixed_from_base=f.fixed_from_base) for i in f.images))
        for f in frames[:3]
    ]
    far = pose_from_quaternion((80, 0, 0), (0, 0, 0, 1)) @ turns[0].fixed_from_base
    images = tuple(replace(image, fixed_from_base=far) for image in turns[0].images)
    turns.append(replace(turns[0], fixed_from_base=far, images=images))
    recording = open_recording(forms.write_mcap(tmp_path / "a.mcap", forms.dataset_bridge(turns)))
    assert_same_frames(recording, turns, stamps=False)
    assert recording.frame_names == ("world", "world", "base_link")
    sent = [replace(turn, stamp_ns=f.stamp_ns) for turn, f in zip(turns, recording, strict=True)]
    for found, expected in zip(boxes_of(recording), boxes_of(sent), strict=True):
        assert np.median(cdist(expected, found).min(axis=1)) < 1e-3
    perception = Perception(checkpoint=tiny_checkpoint)
    assert [perception.step(f).warming_up for f in recording] == [True, False, False, True]


def test_the_nuscenes_rig_finds_its_cameras_under_other_topics(tmp_path):
    frames = small_frames(4)
    rows = [(t, topic.lower(), m) for t, topic, m in forms.clean(frames, prefix="/car")]
    recording = open_recording(forms.write_mcap(tmp_path / "a.mcap", rows), rig="nuscenes")
    assert recording.rig.cameras["CAM_BACK"].topic == "/car/cam_back/image_rect_compressed"
    assert_same_frames(recording, frames)


def test_images_with_stamp_zero_are_refused(tmp_path):
    frames = small_frames(2)
    folder = forms.write_ros2_folder(tmp_path / "61.bag", forms.clynamen_ros2(frames))
    for rig in None, lenses_rig(tmp_path, frames[0]):
        with pytest.raises(InputError, match=r"cam_front \(/cam_front/raw\): .* have stamp 0"):
            open_recording(folder, rig=rig)


@pytest.mark.parametrize(
    ("form", "named"),
    [
        (forms.clynamen, r"cam_back \(/cam_back/raw\): .* no 'intrinsics' or 'calibration_file'"),
        (forms.chris, "from base_link to cam_back_link, and .* no 'extrinsics' or 'urdf'"),
        (lambda frames: forms.clean(frames, poses=False), "to base_link .* no 'odometry_topic'"),
        (
            lambda frames: forms.poses_stamped(frames, "/pose"),
            r"no image topic \(its topics: /pose",
        ),
    ],
)
def test_what_a_bag_lacks_is_named_and_never_guessed(form, named, tmp_path):
    with pytest.raises(InputError, match=named):
        open_recording(forms.write_mcap(tmp_path / "a.mcap", form(small_frames(2))))


def test_extrinsics_may_come_from_the_rig_file(tmp_path):
    def placed(pose):
        return {"translation": pose[:3, 3].tolist(), "rotation": quaternion_of(pose).tolist()}

    frames = small_frames(4)
    rig = write_rig(tmp_path, cameras={n: {"extrinsics": placed(MOUNTS[n])} for n in RING})
    bag = forms.write_mcap(tmp_path / "a.mcap", forms.chris(frames))
    assert_same_frames(open_recording(bag, rig=rig), frames)


def split(folder, rows):
    folder.mkdir()
    size = len(rows) // 11 + 1
    for part in range(11):
        forms.write_mcap(folder / f"drive_{part}.mcap", rows[part * size : (part + 1) * size])
    return folder


def by_topic(folder, rows):
    folder.mkdir()
    forms.write_ros1(folder / "poses.bag", [row for row in rows if "tf" in row[1]])
    forms.write_ros1(folder / "cameras.bag", [row for row in rows if "tf" not in row[1]])
    return folder


def without_metadata(folder):
    (folder / "metadata.yaml").unlink()
    return folder


def with_results_inside(folder):
    forms.write_mcap(
        folder / "out.mcap", [(turn_end_ns(5), "/tf", tf("map", "base_link", 5, LIDAR))]
    )
    return folder


CONTAINERS = {
    "sqlite3": forms.write_ros2_folder,
    "sqlite3 without definitions": lambda *a: forms.strip_definitions(forms.write_ros2_folder(*a)),
    "the file inside": lambda *a: next(forms.write_ros2_folder(*a).glob("*.db3")),
    "its metadata.yaml": lambda *a: forms.write_ros2_folder(*a, "MCAP") / "metadata.yaml",
    "no metadata.yaml": lambda *a: without_metadata(forms.write_ros2_folder(*a)),
    "another file in the folder": lambda *a: with_results_inside(forms.write_ros2_folder(*a)),
    "zstd files": lambda *a: forms.write_ros2_folder(*a, compression="FILE"),
    "zstd MCAP files": lambda *a: forms.write_ros2_folder(*a, "MCAP", "FILE"),
    "zstd messages": lambda *a: without_metadata(
        forms.write_ros2_folder(*a, compression="MESSAGE")
    ),
    "split": split,
    "split by topic": by_topic,
    "lz4": lambda *a: forms.write_mcap(*a, compression=CompressionType.LZ4),
    "no chunks": lambda *a: forms.write_mcap(*a, use_chunking=False),
    "no index": lambda *a: forms.write_mcap(*a, index_types=IndexType.NONE, use_statistics=False),
    "written topic by topic": lambda path, rows: forms.write_mcap(
        path, sorted(rows, key=lambda row: row[1]), chunk_size=1000
    ),
    "logged all at once": lambda path, rows: forms.write_mcap(
        path, [(index, *row[1:]) for index, row in enumerate(rows)]
    ),
    "logged in slow motion": lambda path, rows: forms.write_mcap(
        path, [(20 * (row[0] - rows[0][0]), *row[1:]) for row in rows]
    ),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_reads_the_same(container, tmp_path, monkeypatch):
    frames = small_frames(20)
    folder = tmp_path / "plain"
    folder.mkdir()
    path = CONTAINERS[container](folder / "my drive", forms.clean(frames)).relative_to(folder)
    folder.rename(tmp_path / "day #1, 100% sun?")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert_same_frames(open_recording(f"~/day #1, 100% sun?/{path}"), frames)


@pytest.mark.parametrize("tail", [b"", bytes(4096)])
@pytest.mark.parametrize("settings", [{"chunk_size": 4000}, {"use_chunking": False}])
def test_an_mcap_cut_short_gives_what_is_whole_and_says_where_it_ends(
    settings, tail, tmp_path, caplog
):
    frames = small_frames(24)
    path = forms.write_mcap(tmp_path / "a.mcap", forms.clean(frames), **settings)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10] + tail)
    found = list(open_recording(path))
    assert 10 < len(found) < 23
    assert_same_frames(found[:-1], frames[: len(found) - 1])
    assert "is cut short at byte" in caplog.text and "using its first 1." in caplog.text


@pytest.mark.parametrize(
    "start", [b"", b"hello", b"#ROSBAG V2.0\n", b"SQLite format 3\0", b"\x89MCAP0\r\n"]
)
def test_a_file_that_is_no_bag_is_refused_by_name(start, tmp_path):
    (tmp_path / "a.bag").write_bytes(start and start + 200 * b"x")
    with pytest.raises(InputError, match=r"a\.bag"):
        open_recording(tmp_path / "a.bag")


def changed(rows, topic_part, change):
    return [(t, topic, change(m) if topic_part in topic else m) for t, topic, m in rows]


def test_other_images_in_the_bag_are_not_taken_for_cameras(tmp_path):
    frames = small_frames(4)
    rows = forms.clean(frames)
    for log_ns, topic, image in [row for row in rows if row[1].startswith("/CAM_FRONT/image")]:
        grey = replace(image, encoding="mono8")
        rows += [(log_ns, "/CAM_FRONT/image_mono", grey), (log_ns, "/yolo/result", image)]
        rows += [(log_ns, "/CAM_FRONT/depth/image_raw", replace(image, encoding="16UC1"))]
        rows += [(log_ns, topic.replace("image_rect_compressed", "image_raw"), grey)]
    assert_same_frames(open_recording(forms.write_mcap(tmp_path / "a.mcap", rows)), frames)


@pytest.mark.parametrize(
    ("image", "info"),
    [
        ("/sensing/camera/{}/image_raw/compressed", "/sensing/camera/{}/camera_info"),
        ("/cameras/{}", "/cameras/{}_info"),
        ("/{}", "/{}/camera_info"),
        ("/{}/color/image_raw", "/calibration/{}"),
    ],
)
def test_calibration_is_matched_under_any_naming(image, info, tmp_path):
    frames = small_frames(4)
    lenses = {name: replace(LENS, fx=6.0 + index) for index, name in enumerate(RING)}
    frames = [
        replace(f, images=tuple(replace(i, intrinsics=lenses[i.name]) for i in f.images))
        for f in frames
    ]
    rows = [
        (
            t,
            topic
            if "tf" in topic
            else (info if "info" in topic else image).format(topic.split("/")[1]),
            m,
        )
        for t, topic, m in forms.clean(frames)
    ]
    assert_same_frames(open_recording(forms.write_mcap(tmp_path / "a.mcap", rows)), frames)


def test_video_topics_are_refused_by_name(tmp_path):
    h264 = make.image(Picture(b"\0\0\0\1gB", "compressed"), None)
    rows = changed(
        forms.clean(small_frames(3)),
        "BACK/image",
        lambda m: replace(h264, header=m.header, format="h264"),
    )
    with pytest.raises(InputError, match=r"/CAM_BACK/image_rect_compressed\): it is h264 video"):
        open_recording(forms.write_mcap(tmp_path / "a.mcap", rows))


def test_calibration_sent_once_and_late_serves_from_the_start(tmp_path):
    frames, rows, last = small_frames(60), [], {}
    for row in forms.clean(frames):
        if "info" in row[1] or "static" in row[1]:
            last[row[1]] = (turn_end_ns(59), *row[1:])
        else:
            rows.append(row)
    path = forms.write_mcap(tmp_path / "a.mcap", [*rows, *last.values()])
    assert_same_frames(open_recording(path), frames)


def test_frames_before_localisation_starts_are_dropped_and_counted(tmp_path, caplog):
    frames = small_frames(60)
    rows = [r for r in forms.clean(frames) if r[1] != "/tf" or r[0] > turn_end_ns(39)]
    assert_same_frames(
        open_recording(forms.write_mcap(tmp_path / "a.mcap", rows)), frames[40:], 0.01
    )
    assert "40 frames were dropped: no pose" in caplog.text


def test_a_link_sent_once_on_tf_is_static_and_plain_poses_serve_without_tf(tmp_path):
    frames = small_frames(40)
    start_ns = turn_end_ns(-1)
    rows = [(start_ns, "/tf", tf("base_footprint", "base_link", start_ns, np.eye(4)))]
    for image in (image for frame in frames for image in frame.images):
        pose = tf("map", "base_footprint", image.stamp_ns, image.fixed_from_base)
        rows.append((image.stamp_ns, "/tf", pose))
    for poses in rows, forms.poses_stamped(frames, "/localization/pose"):
        path = forms.write_mcap(tmp_path / "a.mcap", poses + forms.clean(frames, poses=False))
        assert_same_frames(open_recording(path), frames)


def test_two_possible_ego_poses_need_the_rig_to_choose(tmp_path):
    frames = small_frames(4)
    rows = forms.clean(frames, poses=False) + forms.poses_stamped(frames, "/ndt")
    path = forms.write_mcap(tmp_path / "a.mcap", rows + forms.poses_stamped(frames, "/gnss"))
    with pytest.raises(InputError, match=r"/ndt and /gnss could each be it"):
        open_recording(path)
    assert_same_frames(open_recording(path, rig=write_rig(tmp_path, odometry_topic="ndt")), frames)


def test_a_recorded_loop_and_a_long_pause_lose_nothing(tmp_path):
    frames = small_frames(200)
    lap, later = forms.clean(frames[:20]), forms.clean(frames[190:])
    rows = [(t + laps * 2000 * MS, *row) for laps in range(2) for t, *row in lap]
    rows += [(t + 2000 * MS, *row) for t, *row in later]
    found = list(open_recording(forms.write_mcap(tmp_path / "a.mcap", rows)))
    assert_same_frames(found, frames[:20] * 2 + frames[190:])
    assert [frame.sequence for frame in found] == 20 * ["0"] + 30 * ["1"]


@pytest.mark.parametrize("cut", [False, True])
def test_memory_does_not_grow_with_the_bag(cut, tmp_path):
    def padded(stamp_ns):
        return replace(picture(stamp_ns), data=picture(stamp_ns).data * 200)

    peaks = []
    for count in 30, 120:
        rows = forms.clean([replace(f, images=f.images[:2]) for f in small_frames(count, padded)])
        path = forms.write_mcap(tmp_path / "a.mcap", rows, chunk_size=100_000)
        path.write_bytes(path.read_bytes()[: -100 if cut else None])
        recording = open_recording(path)
        tracemalloc.start()
        assert sum(1 for _ in recording) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]
