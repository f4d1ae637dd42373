"""`run` and `convert` on a recording, as users type them."""

import json
from dataclasses import replace
from functools import partial

import bag_forms as forms
import cv2
import numpy as np
import pytest
import torch
from commands import read_bag, sparse4d
from end_to_end import assert_matches_authors, read_boxes
from small_models import save_spec
from spoiling import restamped

from sparse4d_ros import Perception, open_recording
from sparse4d_ros.checkpoints.model_files import load_spec
from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.frames import Picture
from sparse4d_ros.geometry.poses import invert, pose_from_quaternion, transform_points
from sparse4d_ros.recordings.nuscenes.dataroot import Dataroot, read_cloud
from sparse4d_ros.sensors.assembler import Assembler
from sparse4d_ros.sensors.rig import load_rig
from sparse4d_ros.views.inputs import ViewMaker


@pytest.mark.parametrize("as_bag", [False, True])
def test_real_frames_give_the_authors_boxes(nuscenes, seeded_checkpoint, as_bag, tmp_path):
    recording, boxes = nuscenes / "boston", tmp_path / "boxes.json"
    if as_bag:
        sparse4d("convert", recording, recording := tmp_path / "boston.mcap")
    options = "--checkpoint", seeded_checkpoint, "--score-threshold", 0
    sparse4d("run", recording, *options, "--detections", boxes)
    assert [len(scores) for _, scores in read_boxes(boxes)] == [300, 300]
    assert_matches_authors(nuscenes, read_boxes(boxes))


def test_a_converted_dataroot_holds_everything_under_the_nuscenes_rigs_names(
    bag, dataroot, labelled
):
    messages, rig = read_bag(bag), load_rig("nuscenes")
    for name, camera in rig.cameras.items():
        assert len(messages[camera.topic]) == len(messages[camera.camera_info_topic]) == 7
        first = next(image for image in labelled[0].frame.images if image.name == name)
        assert messages[camera.topic][0].data.tobytes() == bytes(first.picture.data)
    [static] = messages["/tf_static"]
    assert {link.child_frame_id for link in static.transforms} == {*rig.cameras, "LIDAR_TOP"}
    cloud = read_cloud(min((dataroot / "samples/LIDAR_TOP").iterdir()))
    assert messages["/LIDAR_TOP"][0].data.tobytes() == cloud.tobytes()
    cubes = [
        m.pose.position for m in messages["/markers/annotations"][0].markers if m.ns == "boxes"
    ]
    truth = labelled[0].annotations
    np.testing.assert_allclose(
        sorted(c.x for c in cubes), np.sort(truth.centers[truth.visible, 0]), atol=1e-3
    )
    for found, true in zip(open_recording(bag), open_recording(dataroot, sweeps=True), strict=True):
        for name in rig.cameras:
            ours, theirs = (next(i for i in f.images if i.name == name) for f in (found, true))
            np.testing.assert_allclose(ours.fixed_from_base, theirs.fixed_from_base, atol=1e-9)


def test_the_four_outputs_tell_the_same_story(bag, frames, tiny_checkpoint, tmp_path):
    names = {"detections": "d.json", "tracks": "t.json", "bag": "new/r.mcap", "video": "v.mp4"}
    options = [part for kind, name in names.items() for part in (f"--{kind}", tmp_path / name)]
    sparse4d("run", bag, "--checkpoint", tiny_checkpoint, "--score-threshold", 0, *options)
    results = json.loads((tmp_path / "d.json").read_text())["results"]
    assert list(results) == [str(frame.stamp_ns // 1000 * 1000) for frame in frames]
    assert list(json.loads((tmp_path / "t.json").read_text())["results"]) == list(results)
    messages = read_bag(tmp_path / "new/r.mcap")
    assert [tracks.status for tracks in messages["/sparse4d/tracks"]] == [1, 0, 0, 0, 0, 0, 0]
    best, record = messages["/sparse4d/detections"][-1].detections[0], results.popitem()[1][0]
    at, label = best.bbox.center.position, best.results[0].hypothesis
    in_map = transform_points(frames[-1].map_from_base, np.array([at.x, at.y, at.z]))
    np.testing.assert_allclose(in_map, record["translation"], atol=1e-4)
    assert (label.class_id, best.bbox.size.x) == (
        record["detection_name"],
        pytest.approx(record["size"][1], abs=1e-5),
    )
    assert cv2.VideoCapture(str(tmp_path / "v.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 7
    assert not list(tmp_path.rglob(".*"))


def test_a_damaged_image_degrades_its_frame_and_a_blind_frame_gives_no_result(
    frames, tiny_checkpoint, tmp_path
):
    def damaged(frame, count):
        cut = [
            replace(i, picture=Picture(i.picture.data[:5000], "compressed")) for i in frame.images
        ]
        return replace(frame, images=(*cut[:count], *frame.images[count:]))

    rows = forms.clean([frames[0], damaged(frames[1], 1), damaged(frames[2], 6), frames[3]])
    path = forms.write_mcap(tmp_path / "a.mcap", rows)
    outputs = "--bag", tmp_path / "r.mcap", "--tracks", tmp_path / "t.json"
    summary = sparse4d("run", path, "--checkpoint", tiny_checkpoint, *outputs)
    assert f"warning: 1 frames went without CAM_FRONT, from stamp {frames[1].stamp_ns}" in summary
    assert f"warning: 1 frames have no result, from stamp {frames[2].stamp_ns}" in summary
    warnings = json.loads((tmp_path / "t.json").read_text())["warnings"]
    left_out = {stamp: list(found["left_out"]) for stamp, found in warnings.items()}
    assert left_out == {str(frames[1].stamp_ns): ["CAM_FRONT"]}
    tracks = read_bag(tmp_path / "r.mcap")["/sparse4d/tracks"]
    assert [(t.status, t.cameras_missing) for t in tracks] == [(1, []), (2, ["CAM_FRONT"]), (0, [])]


@pytest.mark.parametrize(
    ("window", "expected"),
    [
        ({"start": 0.25}, [3, 4, 5, 6, 0, 1]),
        ({"start": 0.2, "end": 0.3}, [2, 3]),
        ({"start": 0.55}, [0, 1]),
    ],
)
def test_a_window_counts_seconds_through_the_laps(frames, tmp_path, window, expected):
    again = [(log_ns + 10**10, *row) for log_ns, *row in forms.clean(frames[:2])]
    path = forms.write_mcap(tmp_path / "a.mcap", forms.clean(frames) + again)
    stamps = [frame.stamp_ns for frame in open_recording(path)]
    assert [stamps.index(frame.stamp_ns) for frame in open_recording(path, **window)] == expected


def test_images_long_before_a_window_are_not_even_unpacked(frames, tmp_path, monkeypatch):
    one = replace(frames[0], images=frames[0].images[:2])
    stamps = [one.stamp_ns + n * 500_000_000 for n in range(50)]
    path = forms.write_mcap(tmp_path / "a.mcap", forms.clean([restamped(one, t) for t in stamps]))
    (tmp_path / "rig.yaml").write_text("allow_repeated_pictures: true")
    opened = partial(open_recording, path, rig=tmp_path / "rig.yaml")
    whole = [frame.stamp_ns for frame in opened()]
    add_image, added = Assembler.add_image, []
    monkeypatch.setattr(Assembler, "add_image", lambda *a: added.append(a) or add_image(*a))
    assert [frame.stamp_ns for frame in opened(start=20.2, end=21.2)] == whole[41:43]
    assert len(added) <= 2 * 26
    with pytest.raises(InputError, match=r"ends at 24\.5 s"):
        list(opened(start=100))


def test_a_run_decodes_only_its_window(bag, frames, tiny_checkpoint, tmp_path, monkeypatch):
    prepare, stamps = Perception.prepare, []
    monkeypatch.setattr(
        Perception, "prepare", lambda p, f: stamps.append(f.stamp_ns) or prepare(p, f)
    )
    command = "run", bag, "--checkpoint", tiny_checkpoint, "--tracks", tmp_path / "t.json"
    sparse4d(*command, "--start", 0.2, "--end", 0.3)
    assert stamps == [frame.stamp_ns for frame in frames[2:4]]
    assert list(json.loads((tmp_path / "t.json").read_text())["results"]) == [*map(str, stamps)]
    with pytest.raises(InputError, match=r"ends at 0\.5 s"):
        sparse4d(*command, "--start", 9)
    with pytest.raises(InputError, match="must end after it starts"):
        sparse4d(*command, "--start", 2, "--end", 1)


def test_faults_and_tracked_cones_are_in_the_summary_and_the_file(bag, tmp_path, monkeypatch):
    step, counts = Perception.step, []

    def with_a_fault(*arguments):
        result = step(*arguments)
        counts.append(len(result.tracks))
        return replace(result, faults=(f"the pose is {len(counts)}.5 m off",) * (len(counts) > 2))

    monkeypatch.setattr(Perception, "step", with_a_fault)
    path = tmp_path / "t.json"
    summary = sparse4d("run", bag, "--model", "demo", "--end", 0.3, "--tracks", path)
    written = json.loads(path.read_text())
    cars, cones = (sum(map(len, written[key].values())) for key in ("results", "other_results"))
    assert cars + cones == sum(counts) and f"\n{cones} boxes of cones" in summary
    assert "warning: 2 frames are unreliable" in summary
    faults = [frame["faults"] for frame in written["warnings"].values()]
    assert faults == [["the pose is 3.5 m off"], ["the pose is 4.5 m off"]]


def test_eval_scores_a_rigs_cameras_alone_and_replaces_its_earlier_scores(dataroot, tmp_path):
    (tmp_path / "rig.yaml").write_text("cameras: {CAM_FRONT: }")
    scores, path = [], tmp_path / "scores.json"
    for rig in (), ("--rig", tmp_path / "rig.yaml"):
        sparse4d("eval", dataroot, "--model", "demo", "--json", path, *rig)
        scores.append(json.loads(path.read_text())["mAP"])
    assert scores[0] > 0.6 and 0 < scores[1] < scores[0] / 2


def own_rig(frames, distortion):
    """As if seen through other lenses, from a vehicle whose base frame is at its axle."""
    axle = pose_from_quaternion((0, 0, 0.35), (0, 0, 0, 1))

    def image(each):
        return replace(
            each,
            intrinsics=replace(each.intrinsics, **distortion),
            base_from_camera=invert(axle) @ each.base_from_camera,
            fixed_from_base=each.fixed_from_base @ axle,
        )

    rows = forms.clean([replace(f, images=tuple(map(image, f.images[:2]))) for f in frames])
    static = rows[0][2]
    rows[0] = (*rows[0][:2], replace(static, transforms=static.transforms[:-1]))
    return [(t, topic.replace("rect_compressed", "raw/compressed"), m) for t, topic, m in rows]


@pytest.mark.parametrize(
    "distortion",
    [
        {},
        {"distortion": (-0.25, 0.08, 0, 0, 0)},
        {"distortion": (0.05, 0, 0, 0), "distortion_model": "equidistant", "fx": 900, "fy": 900},
    ],
)
def test_a_bag_and_its_dataroot_give_the_network_the_same_input(frames, distortion, tmp_path):
    path = forms.write_mcap(tmp_path / "own.mcap", own_rig(frames, distortion))
    (tmp_path / "rig.yaml").write_text("ground_z: -0.35")
    spec = load_spec("sparse4dv3_r50")
    spec = replace(spec, input=replace(spec.input, rig=None))  # each camera gives its own view
    model = save_spec(spec, tmp_path / "model.yaml")
    sparse4d("convert", path, tmp_path / "own", "--rig", tmp_path / "rig.yaml", "--model", model)
    sparse4d("convert", path, tmp_path / "clean.mcap", "--rig", tmp_path / "rig.yaml")
    assert len(Dataroot(tmp_path / "own").sample_tokens("own-0001")) == 2
    maker = ViewMaker(spec.input, torch.device("cpu"))
    *_, live = open_recording(path, rig=tmp_path / "rig.yaml")
    for converted in tmp_path / "own", tmp_path / "clean.mcap":
        *earlier, frame = open_recording(converted, sweeps=True)
        assert len(earlier) == 6
        np.testing.assert_allclose(frame.fixed_from_model, live.fixed_from_model, atol=1e-6)
        ours, theirs = (
            maker.of(replace(f, images=tuple(sorted(f.images, key=lambda i: i.name))))
            for f in (frame, live)
        )
        np.testing.assert_allclose(ours.projections, theirs.projections, atol=0.05)
        assert (ours.images.float() - theirs.images.float()).abs().mean() < 1.5


def test_for_virtual_cameras_a_dataroot_keeps_a_fisheyes_whole_width(frames, tmp_path):
    fisheye = {"distortion": (0, 0, 0, 0), "distortion_model": "equidistant", "fx": 400, "fy": 400}
    path = forms.write_mcap(tmp_path / "own.mcap", own_rig(frames, fisheye))
    (tmp_path / "rig.yaml").write_text("ground_z: -0.35")
    sparse4d("convert", path, tmp_path / "own", "--rig", tmp_path / "rig.yaml")
    lens = next(iter(open_recording(tmp_path / "own"))).images[0].intrinsics
    field = np.arctan(lens.cx / lens.fx) + np.arctan((lens.width - lens.cx) / lens.fx)
    assert field == pytest.approx(800 / 400, abs=0.005) and not lens.is_distorted


def test_a_rig_chooses_among_a_dataroots_cameras(dataroot, tmp_path):
    (tmp_path / "rig.yaml").write_text("cameras: {cam_front: , CAM_BACK: , roof: }")
    for frame in open_recording(dataroot, rig=tmp_path / "rig.yaml"):
        assert [image.name for image in frame.images] == ["CAM_FRONT", "CAM_BACK"]
        assert frame.missing == ("roof",)
