import json
import pickle
import shutil

import numpy as np
import pytest

from sparse4d_ros.errors import InputError
from sparse4d_ros.recordings.nuscenes import tables as dataroot_tables
from sparse4d_ros.recordings.nuscenes.categories import DETECTION_CLASSES, label_of
from sparse4d_ros.recordings.nuscenes.dataroot import Dataroot
from sparse4d_ros.recordings.nuscenes.splits import scenes_of_split

AUTHORS_ORDER = ["FRONT", "FRONT_RIGHT", "FRONT_LEFT", "BACK", "BACK_LEFT", "BACK_RIGHT"]


@pytest.fixture
def boston(nuscenes, tmp_path):
    """A copy that a test may damage."""
    copy = shutil.copytree(nuscenes / "boston", tmp_path / "a b", copy_function=shutil.copyfile)
    for folder in [copy, *copy.rglob("*/")]:
        folder.chmod(0o755)
    return copy


def edit(root, table, change):
    path = root / "v1.0-mini" / f"{table}.json"
    path.write_text(json.dumps(change(json.loads(path.read_text()))))


def test_boston_has_the_stamps_poses_and_projections_of_the_authors_loader(nuscenes):
    theirs = np.load(nuscenes / "boston.inputs.npz")
    resize_and_crop = np.array([[0.44, 0, 0], [0, 0.44, -140], [0, 0, 1]])
    frames = list(Dataroot(nuscenes / "boston").frames("scene-0103"))
    assert [frame.stamp_ns / 1e9 for frame in frames] == pytest.approx(theirs["stamps"], abs=1e-6)
    for frame, pose, projections in zip(
        frames, theirs["poses"], theirs["projections"], strict=True
    ):
        np.testing.assert_allclose(frame.fixed_from_model, pose, atol=1e-6)
        images = {image.name: image for image in frame.images}
        for name, projection in zip(AUTHORS_ORDER, projections, strict=True):
            image = images[f"CAM_{name}"]
            camera_from_model = frame.camera_from_base(image) @ frame.base_from_model
            ours = resize_and_crop @ image.intrinsics.matrix @ camera_from_model[:3]
            np.testing.assert_allclose(ours, projection[:3], atol=2e-3)


def test_boxes_and_velocities_are_the_devkits(nuscenes):
    pytest.importorskip("nuscenes")
    from nuscenes import NuScenes
    from nuscenes.eval.detection.utils import category_to_detection_name

    devkit = NuScenes("v1.0-mini", str(nuscenes / "minival-tables"), verbose=False)
    dataroot = Dataroot(nuscenes / "minival-tables")
    for sample in devkit.sample:
        theirs = [devkit.get_box(token) for token in sample["anns"]]
        theirs = [box for box in theirs if category_to_detection_name(box.name)]
        ours = dataroot.annotations(sample["token"])
        assert ours.names == [category_to_detection_name(box.name) for box in theirs]
        velocities = [devkit.box_velocity(box.token) for box in theirs]
        np.testing.assert_allclose(ours.velocities, velocities, atol=1e-4)
        np.testing.assert_allclose(ours.corners[:, 7], [box.corners()[:, 0] for box in theirs])


def test_singapores_lidar_points_fall_inside_its_boxes(nuscenes):
    dataroot = pickle.loads(pickle.dumps(Dataroot(nuscenes / "singapore")))
    (labelled,) = dataroot.labelled_frames("scene-0061", ["truck"])
    truck = labelled.annotations[np.linalg.norm(labelled.annotations.centers, axis=1).argsort()]
    inside = np.abs((labelled.points - truck.centers[0]) @ truck.rotations[0]) < truck.sizes[0] / 2
    assert inside.all(axis=1).sum() == pytest.approx(495, rel=0.1)


def test_without_lidar_files_there_are_no_points(nuscenes):
    frames = Dataroot(nuscenes / "boston").labelled_frames("scene-0103", DETECTION_CLASSES)
    assert (len(frames), len(frames[1:]), frames[-1].points) == (2, 1, None)
    assert sum(len(labelled.annotations) for labelled in frames) == 53


@pytest.mark.parametrize(
    ("category", "label"),
    [
        ("vehicle.bus.bendy", 0),
        ("forklift", 1),
        ("vehicle.Forklift", 1),
        ("human.pedestrian.adult", 2),
        ("human.pedestrian.child", 3),
        ("human.pedestrian.stroller", -1),
    ],
)
def test_categories_match_classes_by_name(category, label):
    assert label_of(category, ("bus", "Forklift", "pedestrian", "child")) == label


def test_val_is_the_default_only_on_nuscenes(nuscenes, boston):
    both = ["scene-0103", "scene-0916"]
    assert Dataroot(nuscenes / "minival-tables").scene_names(default_split="val") == both
    with pytest.raises(InputError, match="split 'train'; try --split all"):
        Dataroot(boston).scene_names(default_split="train")
    edit(boston, "log", lambda rows: [row | {"location": "our-yard"} for row in rows])
    assert Dataroot(boston).scene_names(default_split="train") == ["scene-0103"]


def test_the_official_splits_are_the_devkits(tmp_path):
    for split, scenes in (
        pytest.importorskip("nuscenes.utils.splits").create_splits_scenes().items()
    ):
        assert sorted(scenes_of_split(tmp_path, split, is_nuscenes=True)) == sorted(scenes)


def test_a_dataroot_may_list_its_own_splits(boston):
    (boston / "v1.0-mini" / "splits.json").write_text('{"night": ["scene-0103"]}')
    assert Dataroot(boston).scene_names("night") == ["scene-0103"]


def test_misspelt_names_get_the_nearest(boston):
    with pytest.raises(InputError, match="did you mean 'scene-0103'"):
        Dataroot(boston).scene_names(scenes=["0103"])
    with pytest.raises(InputError, match=r"did you mean 'v1\.0-mini'"):
        Dataroot(boston, "mini")


def test_the_folder_of_tables_opens_its_dataroot(boston):
    assert Dataroot(boston / "v1.0-mini").path == boston


def test_a_lost_image_is_named_and_left_out(boston, caplog):
    lost = min((boston / "samples" / "CAM_BACK").iterdir())
    lost.unlink()
    frames = list(Dataroot(boston).frames("scene-0103"))
    assert [(len(frame.images), frame.missing) for frame in frames] == [(5, ("CAM_BACK",)), (6, ())]
    assert str(lost) in caplog.text


def test_tables_without_images_are_refused(nuscenes):
    with pytest.raises(InputError, match="images of scene-0103 are missing"):
        next(Dataroot(nuscenes / "minival-tables").frames("scene-0103"))


@pytest.mark.parametrize(
    ("table", "change", "message"),
    [
        ("ego_pose", lambda rows: rows[1:], "no field or token 'fdddd75e"),
        ("ego_pose", lambda rows: [r | {"rotation": [1, 0]} for r in rows], "unusable value"),
        ("sample_data", lambda rows: {"rows": rows}, "not a list of rows|no field"),
    ],
)
def test_a_damaged_table_is_named(boston, table, change, message):
    edit(boston, table, change)
    with pytest.raises(InputError, match=message):
        next(Dataroot(boston).frames("scene-0103"))


def test_rows_are_read_across_blocks_and_a_cut_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(dataroot_tables, "BLOCK_CHARACTERS", 64)
    rows = [{"token": f'}},{{"é{index}', "more": [{"a": index}]} for index in range(50)]
    text = json.dumps(rows, ensure_ascii=False)
    (tmp_path / "table.json").write_text(text, encoding="utf-8-sig")
    assert list(dataroot_tables.read_rows(tmp_path, "table")) == rows
    (tmp_path / "table.json").write_text(text[:-1], encoding="utf-8")
    with pytest.raises(InputError, match="cut short"):
        list(dataroot_tables.read_rows(tmp_path, "table"))


@pytest.mark.parametrize("lidar", ["absent", "facing forward"])
def test_without_nuscenes_lidar_a_virtual_model_frame_stands_in(boston, lidar):
    real = next(Dataroot(boston).frames("scene-0103"))
    if lidar == "absent":
        edit(boston, "sample_data", lambda rows: [r for r in rows if r["fileformat"] == "jpg"])
    else:
        edit(boston, "calibrated_sensor", lambda r: [r[0] | {"rotation": [1, 0, 0, 0]}, *r[1:]])
    frame = next(Dataroot(boston).frames("scene-0103"))
    np.testing.assert_allclose(frame.base_from_model, real.base_from_model, atol=0.06)
    assert (frame.token, frame.stamp_ns) == (real.token, pytest.approx(real.stamp_ns, abs=1e6))


def test_sweeps_are_grouped_by_turn_between_the_keyframes(boston):
    later_us = [100_000, 150_000, 250_000, 350_000, 400_000]

    def with_sweeps(rows):
        first = [row for row in rows if row["prev"] == ""]
        sweeps = [
            row | {"timestamp": row["timestamp"] + delay, "is_key_frame": False}
            for delay in later_us
            for row in first
            if not (delay == 150_000 and "CAM_FRONT_LEFT" in row["filename"])
        ]
        return sweeps[::-1] + rows

    edit(boston, "sample_data", with_sweeps)
    dataroot = Dataroot(boston)
    frames = list(dataroot.frames("scene-0103", sweeps=True))
    assert [frame.token is not None for frame in frames] == [True, *[False] * 5, True]
    assert [frame.missing for frame in frames] == [(), (), ("CAM_FRONT_LEFT",), (), (), (), ()]
    first = {image.name: image.stamp_ns for image in frames[0].images}
    for frame, delay in zip(frames[1:6], later_us, strict=True):
        assert {image.stamp_ns - first[image.name] for image in frame.images} == {1000 * delay}
    assert (dataroot.frame_count("scene-0103", True), len(dataroot.captures("scene-0103"))) == (
        7,
        14,
    )
