"""Tracks with hindsight: the filter runs forward and backward in time, and the two are fused."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sparse4d_ros.geometry.frames import Frame, seconds_between
from sparse4d_ros.geometry.results import Result, Tracks, TrackState
from sparse4d_ros.tracking import table
from sparse4d_ros.tracking.columns import Table, empty_table
from sparse4d_ros.tracking.looks import Look
from sparse4d_ros.tracking.network_source import network_observation
from sparse4d_ros.tracking.settings import TrackSettings
from sparse4d_ros.tracking.sources import Observation

BLOCK_S = 10.0  # results are smoothed this much at a time,
SETTLING_S = 1.0  # with this and a track's longest gap on either side


@dataclass(frozen=True, eq=False)
class _Moment:
    """The boxes of a frame's tracks, in the fixed frame and sorted by ID."""

    frame: Frame
    seen: Observation
    ages_s: np.ndarray
    confirmed: np.ndarray

    @staticmethod
    def of(result: Result, settings: TrackSettings) -> "_Moment":
        boxes, tracks = result.detections, result.tracks
        _, in_boxes, in_tracks = np.intersect1d(boxes.ids, tracks.ids, return_indices=True)
        return _Moment(
            replace(result.frame, images=(), scans=()),
            network_observation(
                boxes[in_boxes], result.frame, settings, result.left_out, result.warming_up
            ),
            tracks.ages_s[in_tracks],
            tracks.states[in_tracks] == TrackState.CONFIRMED,
        )


def smoothed(results: Iterable[Result], settings: TrackSettings | None = None) -> Iterator[Result]:
    """The same results with better tracks, up to BLOCK_S + SETTLING_S + `cooldown_s` later.

    A track runs without gaps from its first box to its last, under one class. Those that were
    never confirmed are dropped. The results need all their detections: a score threshold of 0.
    """
    settings = settings or TrackSettings()
    margin_s = settings.cooldown_s + SETTLING_S
    window: list[_Moment] = []
    waiting: list[Result] = []

    def release(count: int) -> Iterator[Result]:
        tracks = _smooth(window, settings)[len(window) - len(waiting) :]
        for index in range(count):
            yield replace(waiting.pop(0), tracks=tracks[index])

    for result in results:
        if waiting and result.restart:
            yield from release(len(waiting))
            window.clear()
        window.append(_Moment.of(result, settings))
        waiting.append(result)
        if seconds_between(waiting[0].frame, result.frame) >= BLOCK_S + margin_s:
            yield from release(
                sum(seconds_between(r.frame, result.frame) > margin_s for r in waiting)
            )
            window[:] = [
                m for m in window if seconds_between(m.frame, waiting[0].frame) <= margin_s
            ]
    if waiting:
        yield from release(len(waiting))


def _smooth(window: Sequence[_Moment], settings: TrackSettings) -> list[Tracks]:
    labels = _labels_of_kept_tracks(window)
    forward = [after for _, after in _filter(window, list(labels), settings)]
    backward = _filter(window[::-1], list(labels), settings)
    smooth = []
    for moment, (later, _) in zip(window[::-1], backward, strict=True):
        tracks = forward.pop()
        _, rows, later_rows = np.intersect1d(tracks["id"], later["id"], return_indices=True)
        fused = tracks[rows]
        table.fuse(fused, later[later_rows])
        tracks[rows] = fused
        tracks["label"], tracks["confirmed"] = [labels[id_] for id_ in tracks["id"]], True
        names = moment.seen.boxes.classes, (moment.seen.source.name,)
        smooth.append(table.published(tracks, *names, moment.frame))
    return smooth[::-1]


def _labels_of_kept_tracks(window: Sequence[_Moment]) -> dict[int, int]:
    """A track still in sight at the end has had no time to be confirmed, and is kept too."""
    votes: dict[int, Counter[int]] = defaultdict(Counter)
    kept = set(window[-1].seen.boxes.ids.tolist())
    for moment in window:
        boxes = moment.seen.boxes
        kept.update(boxes.ids[moment.confirmed].tolist())
        for id_, label, weight in zip(boxes.ids, boxes.labels, boxes.probabilities, strict=True):
            votes[id_][label] += weight
    return {id_: votes[id_].most_common(1)[0][0] for id_ in kept}


def _filter(
    moments: Sequence[_Moment], ids: list[int], settings: TrackSettings
) -> Iterator[tuple[Table, Table]]:
    """For each moment, the tracks that have a box now or to come: before and after its boxes."""
    last_seen = {
        id_: index for index, moment in enumerate(moments) for id_ in moment.seen.boxes.ids
    }
    tracks = empty_table(0, len(moments[0].seen.boxes.classes))
    for index, moment in enumerate(moments):
        before = tracks[np.array([last_seen[id_] >= index for id_ in tracks["id"]], bool)]
        frame, wanted = moment.frame, np.isin(moment.seen.boxes.ids, ids)
        boxes, dt_s = moment.seen.boxes[wanted], seconds_between(moments[index - 1].frame, frame)
        table.predict(before, dt_s)
        look = Look(**vars(replace(moment.seen, boxes=boxes)), period_s=abs(dt_s))
        new = table.started(boxes[~np.isin(boxes.ids, before["id"])], look)
        tracks = np.concatenate([before, new], dtype=new.dtype)
        _, rows, _ = np.intersect1d(tracks["id"], boxes.ids, return_indices=True)
        tracks["age_s"][rows] = moment.ages_s[wanted]
        table.correct(tracks, rows, boxes, look, settings)
        yield before, tracks
