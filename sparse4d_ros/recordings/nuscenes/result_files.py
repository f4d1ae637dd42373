"""nuScenes' detection and tracking result formats: boxes in the map frame, by sample."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO, TypeAlias

import numpy as np

from sparse4d_ros.files import written_whole
from sparse4d_ros.geometry.boxes import Boxes
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.results import Detections, Tracks
from sparse4d_ros.recordings.nuscenes.categories import UNTRACKED_CLASSES, attribute_of
from sparse4d_ros.recordings.nuscenes.conventions import box_columns

Record: TypeAlias = dict[str, Any]

META = {
    "use_camera": True,
    "use_lidar": False,
    "use_radar": False,
    "use_map": False,
    "use_external": False,
}
DECIMALS = 6


class ResultFile:
    """Writes each frame's records as they come, a frame to a line."""

    def __init__(self, text: TextIO) -> None:
        self._text = text
        self._separator = "\n"
        self._lap, self._last_ns = 1, -1

    def add(self, frame: Frame, records: list[Record]) -> None:
        key = key_of(frame)
        self._lap += frame.stamp_ns <= self._last_ns
        self._last_ns = frame.stamp_ns
        if self._lap > 1 and not frame.token:  # a reader would keep only one of two equal keys
            key = f"{key}-lap{self._lap}"
            records = [record | {"sample_token": key} for record in records]
        boxes = json.dumps(records, separators=(",", ":"))
        self._text.write(f"{self._separator}{json.dumps(key)}:{boxes}")
        self._separator = ",\n"


@contextmanager
def result_file(path: Path) -> Iterator[ResultFile]:
    with written_whole(path) as partial, partial.open("w", encoding="utf-8") as text:
        text.write(f'{{"meta":{json.dumps(META)},"results":{{')
        yield ResultFile(text)
        text.write("\n}}\n")


def key_of(frame: Frame) -> str:
    return frame.token or str(frame.stamp_ns)


def detection_records(detections: Detections, frame: Frame) -> list[Record]:
    return [
        record
        | {
            "detection_name": name,
            "detection_score": round(score, DECIMALS),
            "attribute_name": attribute_of(name, np.hypot(*record["velocity"])),
        }
        for record, name, score in zip(
            _box_records(detections, frame),
            detections.names,
            detections.scores.tolist(),
            strict=True,
        )
    ]


def tracking_records(tracks: Tracks | Detections, frame: Frame) -> list[Record]:
    """Without the three classes that nuScenes does not track: its tools refuse a file with them."""
    return [
        record
        | {"tracking_id": str(id_), "tracking_name": name, "tracking_score": round(score, DECIMALS)}
        for record, id_, name, score in zip(
            _box_records(tracks, frame),
            tracks.ids.tolist(),
            tracks.names,
            tracks.scores.tolist(),
            strict=True,
        )
        if name not in UNTRACKED_CLASSES
    ]


def _box_records(boxes: Boxes, frame: Frame) -> list[Record]:
    columns = box_columns(boxes.transformed(frame.map_from_base))
    rows = zip(*(column.round(DECIMALS).tolist() for column in columns.values()), strict=True)
    return [{"sample_token": key_of(frame), **dict(zip(columns, row, strict=True))} for row in rows]
