from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from spoiling import half_size_rig

from sparse4d_ros.errors import InputError
from sparse4d_ros.recordings.nuscenes.dataroot import Dataroot
from sparse4d_ros.recordings.nuscenes.writer import write_dataroot
from sparse4d_ros.sensors.images import decode
from sparse4d_ros.simulation.scenes import CLASSES, generate_scene


@pytest.fixture(scope="module")
def given():
    return list(
        islice(generate_scene(0, keyframes=[4, 5, 6], sweeps=True, rig=half_size_rig()), 14)
    )


@pytest.fixture(scope="module")
def written(given, tmp_path_factory):
    path = tmp_path_factory.mktemp("empty")
    with write_dataroot(path) as writer:
        writer.add_scene("labelled", given)
        writer.add_scene("unlabelled", [labelled.frame for labelled in given[:2]])
    return path


def write(path, frames, name="scene"):
    with write_dataroot(path) as writer:
        writer.add_scene(name, frames)


def test_pictures_stamps_and_poses_come_back(given, written):
    for labelled, frame in zip(
        given, Dataroot(written).frames("labelled", sweeps=True), strict=True
    ):
        assert frame.stamp_ns == labelled.frame.stamp_ns
        assert frame.fixed_from_model == pytest.approx(labelled.frame.fixed_from_model)
        images = {image.name: image for image in frame.images}
        for before in labelled.frame.images:
            after = images[before.name]
            assert (after.stamp_ns, after.intrinsics) == (before.stamp_ns, before.intrinsics)
            assert after.picture.data == before.picture.data
            assert frame.camera_from_base(after) == pytest.approx(
                labelled.frame.camera_from_base(before)
            )


def test_boxes_and_points_come_back(given, written):
    before, after = given[6], Dataroot(written).labelled_frames("labelled", CLASSES)[1]
    assert after.points == pytest.approx(before.points, abs=1e-4)
    assert after.annotations.names == before.annotations.names
    assert after.annotations.corners == pytest.approx(before.annotations.corners)
    assert after.annotations.visible.tolist() == before.annotations.visible.tolist()
    assert np.nanmax(abs(after.annotations.velocities - before.annotations.velocities)) < 0.5


def test_the_devkit_opens_it_and_finds_the_same_boxes(given, written):
    pytest.importorskip("nuscenes")
    from nuscenes import NuScenes
    from nuscenes.eval.detection.utils import category_to_detection_name
    from nuscenes.utils.data_classes import LidarPointCloud

    nusc = NuScenes("v1.0-custom", str(written), verbose=False)
    assert [scene["nbr_samples"] for scene in nusc.scene] == [3, 1]
    sample = nusc.get("sample", nusc.get("sample", nusc.scene[0]["first_sample_token"])["next"])
    _, boxes, _ = nusc.get_sample_data(sample["data"]["LIDAR_TOP"])
    truth = given[6].annotations.transformed(np.linalg.inv(given[6].frame.base_from_model))
    assert [category_to_detection_name(box.name) for box in boxes] == truth.names
    assert np.array([box.center for box in boxes]) == pytest.approx(truth.centers)
    assert np.array([box.wlh for box in boxes]) == pytest.approx(truth.sizes[:, [1, 0, 2]])
    assert np.array([box.rotation_matrix for box in boxes]) == pytest.approx(truth.rotations)
    shapes = [
        LidarPointCloud.from_file(nusc.get_sample_data_path(one["data"]["LIDAR_TOP"])).points.shape
        for one in (sample, nusc.sample[-1])
    ]
    assert shapes == [(4, len(given[6].points)), (4, 0)]
    assert all((written / row["filename"]).is_file() for row in nusc.sample_data)
    following = nusc.get("sample_data", nusc.get("sample_data", sample["data"]["CAM_BACK"])["next"])
    assert (following["is_key_frame"], following["sample_token"]) == (False, sample["next"])


def test_a_frame_without_labels_has_no_boxes_and_no_cloud(written):
    (labelled,) = Dataroot(written).labelled_frames("unlabelled", CLASSES)
    assert (len(labelled.annotations), labelled.points) == (0, None)


def test_raw_pictures_become_jpeg_and_odd_names_stay_inside(tmp_path):
    frame = next(generate_scene(0, jpeg=False)).frame
    image = replace(frame.images[0], name="../../../front")
    write(tmp_path / "out", [replace(frame, images=(image,))], name="../a b")
    (back,) = next(Dataroot(tmp_path / "out").frames("../a b")).images
    assert back.name == image.name
    assert abs(decode(back.picture).astype(int) - decode(image.picture)).mean() < 3
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


@pytest.mark.parametrize("name", [".", "notes.txt"])
def test_nothing_is_overwritten(given, tmp_path, name):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        write(tmp_path / name, given)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_run_that_fails_keeps_its_whole_scenes_under_another_name(given, tmp_path):
    def failing():
        yield given[0]
        raise RuntimeError

    with pytest.raises(RuntimeError):
        write(tmp_path / "out", failing())
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(RuntimeError), write_dataroot(tmp_path / "out") as writer:
        writer.add_scene("whole", given[:1])
        writer.add_scene("cut", failing())
    assert [path.name for path in tmp_path.iterdir()] == ["out.interrupted"]
    assert Dataroot(tmp_path / "out.interrupted").scene_names() == ["whole"]


def test_a_scene_of_sweeps_alone_is_refused(given, tmp_path):
    with pytest.raises(InputError, match="no keyframe"):
        write(tmp_path / "out", given[1:3])
