"""`sparse4d check`: its table, pictures, rig file and verdict."""

from dataclasses import replace

import bag_forms as forms
import cv2
import numpy as np
import pytest
from commands import sparse4d
from spoiling import errors_deg, half_size_rig, miscalibrated, with_pose

from sparse4d_ros import open_recording
from sparse4d_ros.checkpoints.model_files import load_spec
from sparse4d_ros.geometry.frames import Picture
from sparse4d_ros.geometry.poses import pose_from_quaternion
from sparse4d_ros.sensors.jpeg import as_jpeg
from sparse4d_ros.sensors.rig import load_rig
from sparse4d_ros.simulation.scenes import generate_scene
from sparse4d_ros.views.view import fit_view


@pytest.fixture(scope="module")
def drive():
    scene = generate_scene(7, 1, keyframes=range(14, 28), rig=half_size_rig())
    return [each.frame for each in scene]


def check(frames, folder, *options, status=0):
    """The report, of a bag whose model frame is virtual."""
    folder.mkdir(exist_ok=True)
    (stamp_ns, topic, static), *rows = forms.clean(frames)
    rows.append((stamp_ns, topic, replace(static, transforms=static.transforms[:-1])))
    bag = forms.write_mcap(folder / "a.mcap", rows)
    return sparse4d("check", bag, "--model", "demo", "-o", folder, *options, status=status)


def with_pictures(frame, **pictures):
    images = (replace(i, picture=pictures.get(i.name, i.picture)) for i in frame.images)
    return replace(frame, images=tuple(images))


def black(frame):
    noise = np.random.default_rng(frame.stamp_ns).integers(9, size=(225, 400, 3), dtype=np.uint8)
    return with_pictures(frame, CAM_FRONT=as_jpeg(Picture.from_rgb(noise)))


def swapped(frame):
    pictures = {image.name: image.picture for image in frame.images}
    return with_pictures(frame, CAM_FRONT=pictures["CAM_BACK"], CAM_BACK=pictures["CAM_FRONT"])


def test_check_reports_draws_and_writes_a_rig_file_that_works(frames, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = forms.foxglove(frames)
    rows = [row for row in rows if "cam_back/" not in row[1] or row[0] != frames[-1].stamp_ns]
    path = forms.write_mcap(tmp_path / "drive.mcap", rows, forms.as_protobuf)
    report = sparse4d("check", path, "--model", "demo")
    row = next(line for line in report.splitlines() if line.startswith("cam_front ")).split()
    assert row[1:5] == ["12.0", "-36", "7/7", "800x450"]
    assert "6/7" in report and "7 of 7 exposures" in report
    assert report.endswith(
        "no fault found, but the vehicle drove too little for its calibration to be checked.\n"
    )

    rig = load_rig(tmp_path / "drive-check/rig.yaml")
    assert rig.cameras["cam_front"].topic == "/cam_front/image_rect_compressed"
    assert rig.model_frame == "lidar_top" and len(list(open_recording(path, rig=rig))) == 7
    picture = cv2.imread(str(tmp_path / "drive-check/cam_front.png"))
    assert picture.shape == (192, 576, 3)
    redness = np.median(picture[:, 200:400, 2].astype(int) - picture[:, 200:400, 1], axis=1)
    front = next(image for image in frames[0].images if image.name == "CAM_FRONT")
    lens = fit_view(front.intrinsics, front.base_from_camera, load_spec("demo").input).intrinsics
    _, up_y, up_z = front.base_from_camera[2, :3]
    assert redness.argmax() == pytest.approx(lens.cy - lens.fy * up_z / up_y, abs=1.5)
    sparse4d("check", path)
    assert (tmp_path / "drive-check-2/rig.yaml").exists()


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda frame, _: swapped(frame), "is it swapped with CAM_BACK"),
        (
            lambda frame, first: with_pose(frame, lambda _: first.fixed_from_base),
            "pose stands still",
        ),
    ],
)
def test_a_rig_that_its_pictures_contradict_fails(drive, tmp_path, spoil, words):
    report = check([spoil(frame, drive[0]) for frame in drive[:8]], tmp_path, status=1)
    verdict = report.splitlines()[-1]
    assert verdict.startswith("Verdict: this rig gives wrong boxes: ") and words in verdict


def test_a_camera_that_is_off_fails_until_the_corrected_rig_file_is_used(drive, tmp_path):
    tilted = [miscalibrated(frame, "CAM_FRONT", (2, 0, 0)) for frame in drive]
    report = check(tilted, tmp_path, status=1)
    assert "CAM_FRONT is 2." in report or "CAM_FRONT is 1.9" in report
    corrected = next(iter(open_recording(tmp_path / "a.mcap", rig=tmp_path / "rig.yaml")))
    in_order = (
        replace(f, images=sorted(f.images, key=lambda i: i.name)) for f in (corrected, drive[0])
    )
    assert errors_deg(*in_order).max() < 0.3
    report = check(tilted, tmp_path / "again", "--rig", tmp_path / "rig.yaml")
    assert report.endswith("Verdict: no fault found.\n")


def test_a_wrong_ground_is_corrected_too(drive, tmp_path):
    (tmp_path / "given.yaml").write_text("ground_z: -0.35")
    assert "ground_z is 0." in check(drive, tmp_path, "--rig", tmp_path / "given.yaml", status=1)
    assert load_rig(tmp_path / "rig.yaml").ground_z == pytest.approx(0, abs=0.1)


def test_a_blind_camera_fails_unless_it_soon_clears(drive, tmp_path):
    assert "wrong boxes: CAM_FRONT: it is covered" in check(
        [*map(black, drive[:3])], tmp_path / "all", status=1
    )
    report = check([black(f) if n in (0, 1) else f for n, f in enumerate(drive)], tmp_path)
    assert "% of the recording, CAM_FRONT: " in report and "covered" in report


def test_another_rig_is_drawn_as_the_trained_views_and_its_limits_are_named(frames, tmp_path):
    raised = pose_from_quaternion((0, 0, 1), (0, 0, 0, 1)) @ frames[0].images[0].base_from_camera
    alone = [replace(f, images=(replace(f.images[0], base_from_camera=raised),)) for f in frames]
    report = check(alone, tmp_path)
    assert "The view front is made from CAM_FRONT." in report
    assert "no camera covers the views back" in report
    assert "the cameras are 2.5 m high and demo was trained at 1.5 m" in report
    assert len(list(tmp_path.glob("*.png"))) == 6
