"""nuScenes' detection and tracking result formats: boxes in the map frame, by sample."""

import json
import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, TypeAlias

import numpy as np

from sparse4d_ros.files import head_of, written_in_parts
from sparse4d_ros.geometry.boxes import Boxes
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.results import Detections, Tracks
from sparse4d_ros.recordings.nuscenes.categories import UNTRACKED_CLASSES, attribute_of
from sparse4d_ros.recordings.nuscenes.conventions import box_columns

Record: TypeAlias = dict[str, Any]
Task: TypeAlias = Literal["detection", "tracking"]

INPUTS = "camera", "lidar", "radar", "map", "external"
DECIMALS = 6
# No JSON library spaces it like this, so it marks the files that are ours.
_OUR_OPENING = re.compile(rb'{"meta":{"use_camera": [^}]*},"results":{\n')


class ResultFile:
    """Writes each frame's records as they come, a frame to a line.

    The devkit reads only `results`, and refuses tracks of three classes there. Those go under
    `other_results`, and what was wrong with a frame under `warnings`. Both wait in `spool`.
    """

    def __init__(self, path: Path, spool: Path, sensors: Collection[str]) -> None:
        self._path = path
        self._sections = {"results": path, **{n: spool / n for n in ("other_results", "warnings")}}
        meta = {f"use_{name}": name in sensors for name in INPUTS}
        path.write_text(f'{{"meta":{json.dumps(meta)},"results":{{')
        # Where each section ends: at the start, and after each whole frame.
        self._ends = [{"results": path.stat().st_size}]
        self._lap, self._last_ns = 1, -1

    @property
    def is_readable(self) -> bool:
        return len(self._ends) > 1

    def add(self, frame: Frame, records: list[Record], warnings: Record | None = None) -> None:
        key = key_of(frame)
        self._lap += frame.stamp_ns <= self._last_ns
        self._last_ns = frame.stamp_ns
        if self._lap > 1 and not frame.token:  # a reader would keep only one of two equal keys
            key = f"{key}-lap{self._lap}"
            records = [record | {"sample_token": key} for record in records]
        entries = {
            "results": [r for r in records if r.get("tracking_name") not in UNTRACKED_CLASSES],
            "other_results": [r for r in records if r.get("tracking_name") in UNTRACKED_CLASSES],
            "warnings": warnings,
        }
        ends = dict(self._ends[-1])
        for section, entry in entries.items():
            if entry or section == "results":
                comma = "," if ends.get(section) != self._ends[0].get(section) else ""
                line = f"{comma}\n{json.dumps(key)}:{json.dumps(entry, separators=(',', ':'))}"
                with self._sections[section].open("a") as file:
                    ends[section] = ends.get(section, 0) + file.write(line)
        self._ends.append(ends)

    def finish(self) -> None:
        try:
            self._join_sections()
        except OSError:  # on a full disk, the last frames make room for the ending
            del self._ends[max(len(self._ends) * 9 // 10, 1) :]
            if self.is_readable:
                self.finish()
            raise

    def _join_sections(self) -> None:
        for section, end in self._ends[-1].items():
            os.truncate(self._sections[section], end)
        with self._path.open("a") as file:
            for section in list(self._ends[-1])[1:]:
                file.write(f'\n}},"{section}":{{')
                with self._sections[section].open() as spooled:
                    shutil.copyfileobj(spooled, file)
            file.write("\n}}\n")


@contextmanager
def result_file(
    path: Path, task: Task, sensors: Collection[str] = ("camera",)
) -> Iterator[ResultFile]:
    with TemporaryDirectory(prefix="sparse4d-") as spool:
        start = partial(ResultFile, spool=Path(spool), sensors=sensors)
        with written_in_parts(path, start, partial(is_result_file, task=task)) as file:
            yield file


def is_result_file(path: Path, task: Task) -> bool:
    head = head_of(path, 1 << 20)
    other_task = b'"tracking_id"' if task == "detection" else b'"detection_name"'
    return bool(_OUR_OPENING.match(head)) and other_task not in head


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
    ]


def _box_records(boxes: Boxes, frame: Frame) -> list[Record]:
    columns = box_columns(boxes.transformed(frame.map_from_base))
    rows = zip(*(column.round(DECIMALS).tolist() for column in columns.values()), strict=True)
    return [{"sample_token": key_of(frame), **dict(zip(columns, row, strict=True))} for row in rows]
