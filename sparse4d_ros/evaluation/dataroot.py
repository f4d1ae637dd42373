"""Scores a model on the keyframes of a dataroot."""

import logging
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sparse4d_ros.errors import InputError
from sparse4d_ros.evaluation.scorer import Scorer
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.poses import invert
from sparse4d_ros.geometry.results import Detections, Result, Tracks
from sparse4d_ros.inference.future import look_ahead
from sparse4d_ros.offline.running import read_ahead, with_hindsight
from sparse4d_ros.perception.perception import Perception
from sparse4d_ros.progress import console, progress_bar
from sparse4d_ros.recordings.nuscenes.categories import label_of
from sparse4d_ros.recordings.nuscenes.dataroot import Dataroot
from sparse4d_ros.recordings.opening import DatarootRecording
from sparse4d_ros.sensors.rig import Rig

log = logging.getLogger(__name__)

BICYCLE_RACK = "static_object.bicycle_rack"


def evaluate(
    perception: Perception,
    dataroot: Dataroot,
    scenes: list[str],
    sweeps: bool = False,
    smooth: bool = False,
    rig: Rig | None = None,
) -> dict[str, Any]:
    classes = perception.spec.classes
    _check_classes(dataroot, scenes, classes)
    unmanaged: deque[Any] = deque()  # the network's boxes, for results that smoothing holds back

    def results() -> Iterator[Result]:
        frames = read_ahead(DatarootRecording(dataroot, scenes, sweeps, rig))
        for frame, later in look_ahead(frames, perception.future):
            result = perception.step(frame, later, score_threshold=0.0)
            boxes = perception.network_detections
            if boxes and result.sensors:  # where lidar and radar have put them
                boxes = replace(boxes, centers=result.detections.centers)
            unmanaged.append(boxes)
            yield result

    scorer = Scorer(classes, perception.spec.range_m)
    with progress_bar() as progress:
        task = progress.add_task("keyframes", total=sum(map(dataroot.frame_count, scenes)))
        for result in with_hindsight(perception, results(), False) if smooth else results():
            add_frame(scorer, dataroot, result.frame, unmanaged.popleft(), result.tracks)
            progress.advance(task, result.frame.token is not None)
    with console.status("scoring"):
        scores = scorer.scores()
    if "mAP" not in scores:
        raise InputError("no true box is visible within the model's range: there is no score")
    return scores | {"model": perception.spec.name, "scenes": len(scenes)}


def add_frame(
    scorer: Scorer, dataroot: Dataroot, frame: Frame, detections: Detections, tracks: Tracks
) -> None:
    if frame.token is None:
        scorer.add(frame, detections, tracks, truth=None)
        return
    truth, racks = (
        dataroot.annotations(frame.token, classes).transformed(invert(frame.map_from_base))
        for classes in (detections.classes, [BICYCLE_RACK])
    )
    scorer.add(frame, detections, tracks, truth, dataroot.attributes(frame.token), racks)


def _check_classes(dataroot: Dataroot, scenes: list[str], classes: tuple[str, ...]) -> None:
    """Before the model runs, which can take hours."""
    tokens = (token for scene in scenes for token in dataroot.sample_tokens(scene))
    if not any(len(dataroot.annotations(token, classes)) for token in tokens):
        raise InputError(
            f"these scenes hold no box of the model's classes ({', '.join(classes)}); "
            f"the dataroot has: {', '.join(dataroot.class_names) or 'no annotations'}"
        )
    if unknown := [name for name in dataroot.class_names if label_of(name, classes) < 0]:
        log.info("not scored, since the model has no such class: %s", ", ".join(unknown))
