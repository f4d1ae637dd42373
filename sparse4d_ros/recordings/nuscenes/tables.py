"""nuScenes' JSON tables as compact arrays. The full dataset's are 2.5 GB of text."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sparse4d_ros.errors import InputError

Row: TypeAlias = dict[str, Any]
Table: TypeAlias = np.ndarray  # structured

BLOCK_CHARACTERS = 1 << 20  # also the longest row that can be read
MAX_VELOCITY_STEP_S = 1.5  # the devkit's: a velocity over longer steps is unknown

CAPTURE = np.dtype(
    [
        ("sample", "O"),
        ("calibration", "O"),
        ("filename", "O"),
        ("stamp_ns", "i8"),
        ("is_keyframe", "?"),
        ("size", "i4", 2),
        ("translation", "f8", 3),
        ("wxyz", "f8", 4),
    ]
)
ANNOTATION = np.dtype(
    [
        ("sample", "O"),
        ("category", "O"),
        ("attribute", "O"),
        ("instance", "i8"),
        ("stamp_ns", "i8"),
        ("visible", "?"),
        ("translation", "f8", 3),
        ("wlh", "f8", 3),
        ("wxyz", "f8", 4),
        ("velocity", "f8", 3),
    ]
)


def read_rows(folder: Path, table: str) -> Iterator[Row]:
    """A table's rows, one at a time, so that the file is never in memory whole."""
    path = folder / f"{table}.json"
    if not path.is_file():
        raise InputError(f"{folder} lacks the table {path.name}")
    decode = json.JSONDecoder().raw_decode
    rest = ""
    with path.open(encoding="utf-8-sig") as file:
        while len(rest) <= BLOCK_CHARACTERS and (block := file.read(BLOCK_CHARACTERS)):
            text, end = rest + block, 0
            while True:
                try:
                    row, end = decode(text, text.index("{", end))
                except ValueError:  # the row goes on in the next block
                    break
                yield row
            rest = text[end:]
    if not re.fullmatch(r"\s*\[?\s*\]\s*", rest):
        raise InputError(f"{path} is cut short or is not a list of rows, at: {rest[:60]!r}")


def read_index(folder: Path, table: str) -> dict[str, Row]:
    return {row["token"]: row for row in read_rows(folder, table)}


@contextmanager
def explained(folder: Path, tables: str) -> Iterator[None]:
    """Turn what faulty rows raise into an error that says where to look."""
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{folder}: no field or token {error}, needed for {tables}") from None
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(f"{folder}: unusable value in {tables}: {error}") from None


def read_captures(folder: Path, calibrations: set[str], sweeps: bool) -> Table:
    """The files of the given calibrated sensors, each with its ego pose."""
    rows_of_pose = defaultdict(list)

    def wanted() -> Iterator[tuple[Any, ...]]:
        rows = (
            row
            for row in read_rows(folder, "sample_data")
            if (sweeps or row["is_key_frame"]) and row["calibrated_sensor_token"] in calibrations
        )
        for index, row in enumerate(rows):
            rows_of_pose[row["ego_pose_token"]].append(index)
            yield (
                sys.intern(row["sample_token"]),
                sys.intern(row["calibrated_sensor_token"]),
                row["filename"],
                stamp_ns_of(row),
                row["is_key_frame"],
                (row.get("width", 0), row.get("height", 0)),
                np.nan,
                np.nan,
            )

    with explained(folder, "sample_data and ego_pose"):
        captures: Table = np.fromiter(wanted(), CAPTURE)
        translations, rotations = captures["translation"], captures["wxyz"]
        for pose in read_rows(folder, "ego_pose"):
            for index in rows_of_pose.pop(pose["token"], ()):
                translations[index], rotations[index] = pose["translation"], pose["rotation"]
        if rows_of_pose:
            raise KeyError(next(iter(rows_of_pose)))
    return captures


def read_annotations(folder: Path, sample_stamps_ns: dict[str, int]) -> Table:
    with explained(folder, "sample_annotation, instance, category and attribute"):
        categories, attributes = read_index(folder, "category"), read_index(folder, "attribute")
        instances = {
            row["token"]: (number, categories[row["category_token"]]["name"])
            for number, row in enumerate(read_rows(folder, "instance"))
        }

        def columns(row: Row) -> tuple[Any, ...]:
            instance, category = instances[row["instance_token"]]
            attribute_tokens = row["attribute_tokens"]
            return (
                sys.intern(row["sample_token"]),
                category,
                attributes[attribute_tokens[0]]["name"] if attribute_tokens else "",
                instance,
                sample_stamps_ns[row["sample_token"]],
                row["num_lidar_pts"] + row["num_radar_pts"] != 0,
                row["translation"],
                row["size"],
                row["rotation"],
                np.nan,
            )

        boxes: Table = np.fromiter(map(columns, read_rows(folder, "sample_annotation")), ANNOTATION)
    boxes["velocity"] = _velocities(boxes)
    return boxes


def stamp_ns_of(row: Row) -> int:
    return int(row["timestamp"]) * 1000


def rows_by_sample(table: Table) -> dict[str, Table]:
    rows = defaultdict(list)
    for index, sample in enumerate(table["sample"]):
        rows[sample].append(index)
    return {sample: table[indices] for sample, indices in rows.items()}


def _velocities(boxes: Table) -> NDArray[np.float64]:
    """Differences between each box's neighbours in time, as the devkit's `box_velocity` takes."""
    order = np.lexsort((boxes["stamp_ns"], boxes["instance"]))
    linked = np.diff(boxes["instance"][order]) == 0
    before, after = np.arange(len(boxes)), np.arange(len(boxes))
    before[order[1:][linked]], after[order[:-1][linked]] = order[:-1][linked], order[1:][linked]
    steps = (before != np.arange(len(boxes))).astype(int) + (after != np.arange(len(boxes)))
    span_s = (boxes["stamp_ns"][after] - boxes["stamp_ns"][before]) / 1e9
    span_s[(span_s == 0) | (span_s > steps * MAX_VELOCITY_STEP_S)] = np.nan
    moved = boxes["translation"][after] - boxes["translation"][before]
    return np.asarray(moved / span_s[:, None])
