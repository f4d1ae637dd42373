import json

import numpy as np
import pytest
from full_disk import files_limited_to
from made_up_boxes import box, detections_of, frame_at

from sparse4d_ros.recordings.nuscenes.result_files import (
    detection_records,
    result_file,
    tracking_records,
)


def test_a_box_is_written_in_the_map_frame_with_nuscenes_conventions():
    map_from_fixed = frame_at(0, x=100).fixed_from_base
    frame = frame_at(1.5, 5, 5, 1.0, map_from_fixed=map_from_fixed)
    found = detections_of([box(7, 10, 20, vy=3, yaw=np.pi / 2, probability=0.5)], frame)
    assert detection_records(found, frame) == [
        {
            "sample_token": "1500000000",
            "translation": [110, 20, 0.8],
            "size": [1.9, 4.5, 1.6],
            "rotation": [0.707107, 0, 0, 0.707107],
            "velocity": [0, 3],
            "detection_name": "car",
            "detection_score": 0.4,
            "attribute_name": "vehicle.moving",
        }
    ]


def test_attributes_follow_speed_and():
    frame = frame_at(0)
    kinds = [("car", 0.19), ("pedestrian", 0.21), ("pedestrian", 0), ("traffic_cone", 1)]
    found = detections_of([box(n, 9, n, v, name=name) for n, (name, v) in enumerate(kinds)], frame)
    attributes = [record["attribute_name"] for record in detection_records(found, frame)]
    assert attributes == ["vehicle.parked", "pedestrian.moving", "pedestrian.standing", ""]


def tracks_at(frame):
    kinds = "car", "traffic_cone", "pedestrian"
    boxes = [box(n, 9, n, name=name) for n, name in enumerate(kinds)]
    return tracking_records(detections_of(boxes, frame), frame)


def test_cones_and_warnings_stand_beside_what_the_devkit_reads(tmp_path):
    with result_file(tmp_path / "t.json", "tracking") as file:
        file.add(frame_at(0, token="a"), tracks_at(frame_at(0))[:1])
        for second, token in (1, "b"), (2, "c"):
            file.add(frame_at(second, token=token), tracks_at(frame_at(0)), {"faults": [token]})
    written = json.loads((tmp_path / "t.json").read_text())
    ids = {
        section: {
            key: [one["tracking_id"] for one in rows] for key, rows in written[section].items()
        }
        for section in ("results", "other_results")
    }
    assert ids["results"] == {"a": ["0"], "b": ["0", "2"], "c": ["0", "2"]}
    assert ids["other_results"] == {"b": ["1"], "c": ["1"]}
    assert written["warnings"] == {"b": {"faults": ["b"]}, "c": {"faults": ["c"]}}


@pytest.mark.parametrize("frames", [45, 1000])  # it fills up at the ending, or before
def test_a_full_disk_keeps_the_frames_that_fit_and_names_the_file(tmp_path, frames):
    path, records = tmp_path / "t.json", tracks_at(frame_at(0))
    with (
        pytest.raises(OSError, match=f"too large: '{path}'"),
        files_limited_to(25_000),
        result_file(path, "tracking") as file,
    ):
        for second in range(frames):
            file.add(frame_at(second), records)
    [kept] = tmp_path.iterdir()
    written = json.loads(kept.read_text())
    assert (kept.name, list(written["other_results"])) == (
        "t.interrupted.json",
        list(written["results"]),
    )
    assert kept.stat().st_size > 21_000


def test_a_file_lists_empty_frames_too_and_appears_only_when_whole(tmp_path):
    path, frame = tmp_path / "boxes.json", frame_at(0, token="a")
    with result_file(path, "detection") as file:
        file.add(frame, detection_records(detections_of([], frame), frame))
        file.add(frame_at(1), [])
    with pytest.raises(KeyboardInterrupt), result_file(path, "detection"):
        raise KeyboardInterrupt
    assert json.loads(path.read_text())["results"] == {"a": [], "1000000000": []}
    assert list(tmp_path.iterdir()) == [path]


def test_stamps_that_loop_lose_no_frame(tmp_path):
    with result_file(tmp_path / "boxes.json", "detection") as file:
        for frame in map(frame_at, [1, 2, 1, 2]):
            file.add(frame, detection_records(detections_of([box(7, 10, 20)], frame), frame))
    results = json.loads((tmp_path / "boxes.json").read_text())["results"]
    assert list(results) == ["1000000000", "2000000000", "1000000000-lap2", "2000000000-lap2"]
    assert [boxes[0]["sample_token"] for boxes in results.values()] == list(results)
