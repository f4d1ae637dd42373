"""A bag's cameras, calibration and poses are found, or what is missing is named."""

from dataclasses import replace

import bag_forms as forms
import numpy as np
import pytest
from bag_frames import assert_same_frames, small_frames, write_rig
from vehicle import LENS, MOUNTS, RING, assert_true_poses, ego_pose, make, tf, turn_end_ns

from sparse4d_ros import open_recording
from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.frames import Picture
from sparse4d_ros.geometry.poses import pose_from_quaternion, quaternion_of


def test_the_nuscenes_rig_finds_its_cameras_under_other_topics(tmp_path):
    frames = small_frames(4)
    rows = [(t, topic.lower(), m) for t, topic, m in forms.clean(frames, prefix="/car")]
    recording = open_recording(forms.write_mcap(tmp_path / "a.mcap", rows), rig="nuscenes")
    assert recording.rig.cameras["CAM_BACK"].topic == "/car/cam_back/image_rect_compressed"
    assert_same_frames(recording, frames)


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


def test_video_of_another_codec_is_refused_by_name(tmp_path):
    packet = make.image(Picture(b"\0\0\0\1gB", "compressed"), None)
    rows = changed(
        forms.clean(small_frames(3)),
        "BACK/image",
        lambda m: replace(packet, header=m.header, format="vp9"),
    )
    with pytest.raises(InputError, match=r"/CAM_BACK/image_rect_compressed\): it is vp9 video"):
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


def test_pose_stamps_far_in_the_future_are_ignored_and_counted(tmp_path, caplog):
    frames, day_ns = small_frames(30), 86_400 * 10**9
    rows = forms.clean(frames, poses=False)
    for index, frame in enumerate(frames):
        for ns in (image.stamp_ns for image in frame.images):
            rows.append((ns, "/tf", tf("odom", "base_link", ns, ego_pose(ns))))
        map_from_odom = pose_from_quaternion((index, 0, 0), (0, 0, 0, 1))
        rows.append((ns, "/tf", tf("map", "odom", ns, map_from_odom)))
        if index == 9:
            for link in ("map", "odom"), ("odom", "base_link"):
                rows.append((ns, "/tf", tf(*link, ns + day_ns, np.eye(4))))
    found = list(open_recording(forms.write_mcap(tmp_path / "a.mcap", rows)))
    assert [frame.map_from_fixed[0, 3] for frame in found] == list(range(30))
    assert_true_poses(found)
    assert "1 poses of map -> odom in TF were ignored" in caplog.text
    assert "1 poses of odom -> base_link in TF were ignored" in caplog.text
