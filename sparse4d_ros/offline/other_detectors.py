"""The tracker alone, on the boxes that other detectors found in a dataroot."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import invert
from sparse4d_ros.geometry.results import Detections, Tracks
from sparse4d_ros.recordings.nuscenes.dataroot import Dataroot
from sparse4d_ros.recordings.nuscenes.detection_files import read_detections
from sparse4d_ros.tracking.box_errors import LIDAR_ERRORS, camera_errors
from sparse4d_ros.tracking.manager import TrackManager
from sparse4d_ros.tracking.settings import TrackSettings
from sparse4d_ros.tracking.sources import Observation, Source, Trust

log = logging.getLogger(__name__)

CAMERA_ERROR_M, CAMERA_ERROR_M_S = 1.0, 0.5  # of a detector that sees one frame at a time
LIDAR_WEIGHT = 2.0
NARROW_SCORES = 0.1  # no detector is about equally sure of all its boxes


@dataclass(frozen=True, eq=False)
class Detector:
    source: Source
    boxes: dict[str, Detections]  # by sample token, in the map frame


def open_detector(
    kind: str, path: Path, settings: TrackSettings, ranked: bool | None = None
) -> Detector:
    """`kind` is camera or lidar. The file shows what else it can be trusted for."""
    boxes = read_detections(path)
    scores = np.concatenate([[], *(found.scores for found in boxes.values())])
    if not len(scores):
        raise InputError(f"{path} holds no boxes")
    trust, lowest, highest = Trust.POSITION | Trust.SHAPE | Trust.CLASS, scores.min(), scores.max()
    if any(found.velocities.any() for found in boxes.values()):
        trust |= Trust.VELOCITY
    else:
        log.info("%s has no velocities, so they come from the positions", path)
    if ranked is None:
        ranked = highest - lowest < NARROW_SCORES
    if ranked or lowest < 0 or highest > 1:
        log.info("%s scores from %.3g to %.3g, so only the order counts", path, lowest, highest)
    else:
        trust |= Trust.SCORE
    if kind == "lidar":
        return Detector(Source(kind, LIDAR_ERRORS, trust, weight=LIDAR_WEIGHT), boxes)
    errors = camera_errors(
        settings.position_error_m or CAMERA_ERROR_M, settings.velocity_error_m_s or CAMERA_ERROR_M_S
    )
    return Detector(Source(kind, errors, trust), boxes)


def scenes_with_boxes(
    dataroot: Dataroot, scenes: Sequence[str], detectors: Sequence[Detector]
) -> list[str]:
    found: set[str] = set()
    for detector in detectors:
        own = {s for s in scenes if not detector.boxes.keys().isdisjoint(dataroot.sample_tokens(s))}
        if not own:
            raise InputError(f"the {detector.source.name} file names no sample of these scenes")
        found |= own
    return [scene for scene in scenes if scene in found]


def track_scenes(
    dataroot: Dataroot,
    scenes: Sequence[str],
    detectors: Sequence[Detector],
    settings: TrackSettings,
) -> Iterator[tuple[Frame, Tracks]]:
    """Give the most precise detector first: new tracks start from its boxes."""
    names = {name for one in detectors for boxes in one.boxes.values() for name in boxes.classes}
    classes = tuple(sorted(names))
    manager = TrackManager(classes, settings)
    for scene in scenes:
        manager.reset()
        for token in dataroot.sample_tokens(scene):
            frame = dataroot.keyframe(token, images=False)
            for detector in detectors:
                if (boxes := detector.boxes.get(token)) is not None:
                    labels = np.searchsorted(classes, boxes.classes)[boxes.labels]
                    boxes = replace(boxes, labels=labels, classes=classes)
                    boxes = boxes.transformed(invert(frame.map_from_fixed))
                    manager.observe(
                        Observation(detector.source, frame.stamp_ns, boxes, frame.fixed_from_model)
                    )
            yield frame, manager.tracks_at(frame)
