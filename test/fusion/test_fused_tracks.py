"""The demo model's boxes on a generated street, with each other kind of sensor."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from ranging_faults import dead, fogged, misaligned

from sparse4d_ros.drawing.overview import draw_overview
from sparse4d_ros.evaluation.scorer import Scorer
from sparse4d_ros.geometry.boxes import UNKNOWN
from sparse4d_ros.geometry.frames import Picture
from sparse4d_ros.geometry.results import TrackState
from sparse4d_ros.geometry.scans import Scan
from sparse4d_ros.messages.objects import OBJECT
from sparse4d_ros.sensors.jpeg import as_jpeg


def with_only(frame, kind, spoil=lambda scan: scan):
    return replace(frame, scans=tuple(spoil(scan) for scan in frame.scans if scan.kind == kind))


@pytest.fixture(scope="module")
def track(street, perception):
    """The network runs once. `scans_of` gives each labelled frame the scans to fuse."""
    perception.reset()
    detected = [perception.detect(perception.prepare(each.frame)) for each in street]

    def track(scans_of, change=lambda boxes: boxes):
        perception.reset(restart_ids=True)
        for each, one in zip(street, detected, strict=True):
            prepared = replace(one.prepared, frame=scans_of(each))
            yield perception.track(
                replace(one, prepared=prepared, detections=change(one.detections))
            )

    return track


@pytest.fixture(scope="module")
def score(street, track):
    def score(scans_of):
        results = list(track(scans_of))
        scorer = Scorer(results[0].tracks.classes, 35)
        for each, result in zip(street, results, strict=True):
            scorer.add(result.frame, result.detections, result.tracks, each.annotations)
        return scorer.tracking_scores("tracks"), results

    return score


@pytest.fixture(scope="module")
def alone(score):
    return score(lambda each: with_only(each.frame, None))[0]


def test_lidar_sharpens_the_tracks_and_the_scenery_makes_few(score, alone):
    fused, results = score(lambda each: with_only(each.frame, "lidar"))
    assert fused["position_error"] < 0.55 * alone["position_error"]
    assert fused["AMOTA"] >= alone["AMOTA"]
    assert max(result.tracks.names.count("unknown") for result in results) <= 3
    reports = results[-1].sensors
    assert reports["LIDAR_TOP"].weight > 0.8
    assert [report.share for report in reports.values()] == pytest.approx([0.5, 0.5], abs=0.12)


def test_radar_sharpens_places_and_velocities(score, alone):
    fused, results = score(lambda each: with_only(each.frame, "radar"))
    assert fused["position_error"] < 0.85 * alone["position_error"]
    assert fused["velocity_error"] < 0.85 * alone["velocity_error"]
    assert all("unknown" not in result.tracks.names for result in results)
    assert not any(report.problem for result in results for report in result.sensors.values())


def test_another_detectors_boxes_sharpen_the_tracks(score, alone):
    def with_boxes(each):
        frame, truth = each.frame, each.annotations[each.annotations.visible]
        values = np.column_stack([truth.centers, truth.sizes, truth.yaws])
        rows = [(*row, 0.9, name) for row, name in zip(values, truth.names, strict=True)]
        boxes = np.array([*rows, (np.nan, *rows[0][1:])], OBJECT)
        scan = Scan("other", "objects", frame.stamp_ns, boxes, np.eye(4), frame.fixed_from_base)
        return replace(frame, scans=(scan,))

    fused, _ = score(with_boxes)
    assert fused["position_error"] < 0.4 * alone["position_error"]
    assert fused["AMOTA"] >= alone["AMOTA"]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (fogged, "fog"),
        (dead, "no return"),
        (partial(misaligned, yaw_deg=2), "check its mount"),
        (partial(misaligned, forward_m=0.6), "check its mount"),
    ],
    ids=["fogged", "dead", "turned", "shifted"],
)
def test_a_failing_lidar_is_named_and_does_no_harm(score, alone, spoil, cause):
    fused, results = score(lambda each: with_only(each.frame, "lidar", spoil))
    assert fused["position_error"] <= alone["position_error"] + 0.005
    assert fused["AMOTA"] >= alone["AMOTA"] - 0.005
    assert cause in results[-1].sensors["LIDAR_TOP"].problem


def test_what_the_cameras_overlook_is_published_as_unknown(street, track):
    def without_people(boxes):
        return boxes[boxes.labels != boxes.classes.index("pedestrian")]

    apart_m, results = [], track(lambda each: with_only(each.frame, "lidar"), without_people)
    for each, result in zip(street, results, strict=True):
        unknown, truth = result.tracks[result.tracks.labels == UNKNOWN], each.annotations
        is_near = truth.visible & (np.hypot(*truth.centers[:, :2].T) < 20)
        people = truth.centers[is_near & (np.array(truth.names) == "pedestrian")]
        apart = np.linalg.norm(people[:, None] - unknown.centers, axis=2)
        apart_m += apart.min(axis=1, initial=9).tolist()
    assert len(apart_m) > 10 and np.percentile(apart_m, 80) < 0.5


def blinded(frame, cameras):
    black = as_jpeg(Picture.from_rgb(np.zeros((450, 800, 3), np.uint8)))
    images = (replace(i, picture=black) if i.name in cameras else i for i in frame.images)
    return replace(frame, images=tuple(images))


def unplugged(frame, cameras):
    return replace(frame, images=(), missing=tuple(cameras))


@pytest.mark.parametrize(
    ("fault", "count"), [(blinded, 1), (blinded, 6), (unplugged, 6)], ids=["one", "all", "gone"]
)
def test_cameras_that_are_blind_for_3_s_lose_no_track_that_the_lidar_sees(
    street, perception, fault, count
):
    perception.reset()
    frames = [with_only(each.frame, "lidar") for each in street[:10]]
    cameras = [image.name for image in frames[0].images[:count]]
    frames[4:] = [fault(frame, cameras) for frame in frames[4:]]
    results = [perception.step(frame) for frame in frames]

    def track_ids(index):
        tracks, truth = results[index].tracks, street[index].annotations
        tracks = tracks[(tracks.states == TrackState.CONFIRMED) & (tracks.labels != UNKNOWN)]
        apart_m = np.linalg.norm(truth.centers[:, None] - tracks.centers, axis=2)
        pairs = zip(truth.ids, tracks.ids[apart_m.argmin(axis=1)], apart_m.min(axis=1), strict=True)
        return {object_id: track_id for object_id, track_id, off_m in pairs if off_m < 1}

    truths = (each.annotations for each in street[3:10])
    in_sight = [{*t.ids[t.visible & (np.hypot(*t.centers[:, :2].T) < 30)]} for t in truths]
    before, after = track_ids(3), track_ids(9)
    kept = sorted(set(before).intersection(*in_sight))
    assert len(kept) >= 4 and [after.get(one) for one in kept] == [before[one] for one in kept]
    assert set(results[-1].left_out) == set(cameras)
    assert draw_overview(frames[-1], results[-1].tracks).any()
