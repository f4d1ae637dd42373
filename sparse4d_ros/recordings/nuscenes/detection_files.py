"""Reads any detector's boxes from a file in nuScenes' detection result format."""

import gzip
import json
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from sparse4d_ros.errors import InputError
from sparse4d_ros.files import head_of
from sparse4d_ros.geometry.results import Detections
from sparse4d_ros.recordings.nuscenes.conventions import rotations_from, sizes_from

MAX_BYTES = 2 << 30
MAX_BOXES = 2000  # in a sample
HEADING_CONFIDENCE = 0.9  # the format has none


def read_detections(path: Path) -> dict[str, Detections]:
    """By sample token, in the map frame. A velocity that is left out or NaN becomes zero."""
    try:
        with (gzip.open if head_of(path, 2) == b"\x1f\x8b" else open)(path, "rb") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise InputError(f"{path} holds over 2 GB; split it by scene")
        results = json.loads(text)["results"]
        classes = sorted({box["detection_name"] for boxes in results.values() for box in boxes})
        return {
            token: _detections(boxes, tuple(classes), f"{path}: sample {token}")
            for token, boxes in results.items()
        }
    except InputError:
        raise
    except KeyError as key:
        raise InputError(f"{path} is not a nuScenes detection file: it lacks {key}") from None
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path} is not a nuScenes detection file: {error}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is cut short or damaged: {error}") from None


def _detections(boxes: list[dict[str, Any]], classes: tuple[str, ...], where: str) -> Detections:
    if len(boxes) > MAX_BOXES:
        raise InputError(f"{where} has {len(boxes)} boxes, and the limit is {MAX_BOXES}")

    def column(key: str, *shape: int) -> np.ndarray:
        values = np.array([box[key] for box in boxes], float).reshape(len(boxes), *shape)
        if not np.isfinite(values).all():
            raise InputError(f"{where} has a {key} that is not finite")
        return values

    velocities = np.zeros((len(boxes), 3))
    for velocity, box in zip(velocities, boxes, strict=True):
        velocity[:2] = np.array(box.get("velocity") or (0, 0), float)[:2]
    scores = column("detection_score")
    return Detections(
        centers=column("translation", 3),
        sizes=sizes_from(column("size", 3)),
        rotations=rotations_from(column("rotation", 4)),
        velocities=np.nan_to_num(velocities, posinf=0, neginf=0),
        labels=np.array([classes.index(box["detection_name"]) for box in boxes], np.int64),
        ids=np.arange(len(boxes)),
        classes=classes,
        scores=scores,
        probabilities=scores,
        heading_confidences=np.full(len(boxes), HEADING_CONFIDENCE),
    )
