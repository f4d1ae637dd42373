"""AMOTA, AMOTP and ID switches, as nuScenes' tracking benchmark defines them."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from sparse4d_ros.evaluation.samples import MATCH_M, Sample, center_distances
from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.recordings.nuscenes.categories import UNTRACKED_CLASSES

RECALLS = np.linspace(0.1, 1, 40).round(12)[::-1]
FORBIDDEN = 1e6  # the cost of a pair too far apart, so that as many as possible are matched


class _Events(NamedTuple):
    """What happened at one score threshold. A switch is a pair whose object had another ID."""

    match_scores: list[float]
    switches: int
    false_boxes: int
    distance_m: float  # summed over matches and switches


def tracking_scores(samples: Sequence[Sample], output: str) -> dict[str, Any]:
    """Over the classes that have a true box, less those that nuScenes does not track."""
    scenes = []
    for _, group in groupby(samples, key=lambda sample: sample.scene):
        stamps, truth, tracks = zip(
            *((one.stamp_ns, one.truth, one.outputs[output]) for one in group), strict=True
        )
        scenes.append((_interpolated(stamps, truth), _interpolated(stamps, tracks)))
    names = {name for sample in samples for name in sample.truth["name"]} - {*UNTRACKED_CLASSES}
    classes = {
        name: _class_scores([_Scene(*one, name) for one in scenes]) for name in sorted(names)
    }
    if not classes:
        return {"AMOTA": np.nan, "AMOTP": np.nan, "IDS": 0, "all_switches": 0, "classes": {}}
    return {
        "AMOTA": float(np.mean([scores["AMOTA"] for scores in classes.values()])),
        "AMOTP": float(np.mean([scores["AMOTP"] for scores in classes.values()])),
        **{key: sum(one[key] for one in classes.values()) for key in ("IDS", "all_switches")},
        "classes": classes,
    }


class _Scene:
    """One class in one scene."""

    def __init__(self, truths: list[np.ndarray], tracks: list[np.ndarray], name: str) -> None:
        self._frames = []
        for frame in zip(truths, tracks, strict=True):
            truth, found = (rows[rows["name"] == name] for rows in frame)
            distances = center_distances(truth, found)
            self._frames.append((truth["id"].tolist(), found["id"], found["score"], distances))
        self.true_boxes = sum(len(true_ids) for true_ids, *_ in self._frames)
        self._scores = np.concatenate([scores for _, _, scores, _ in self._frames])
        self._events: dict[int, _Events] = {}

    def events(self, threshold: float) -> _Events:
        boxes = int((self._scores >= threshold).sum())
        if boxes not in self._events:  # many thresholds keep the same boxes
            self._events[boxes] = self._follow(threshold, boxes)
        return self._events[boxes]

    def _follow(self, threshold: float, boxes: int) -> _Events:
        last_ids: dict[int, int] = {}
        match_scores, switches, distance_m = [], 0, 0.0
        for true_ids, ids, scores, distances in self._frames:
            kept = scores >= threshold
            ids, scores, distances = ids[kept], scores[kept], distances[:, kept]
            for row, column in _pairs([*map(last_ids.get, true_ids)], ids.tolist(), distances):
                if last_ids.get(true_ids[row], ids[column]) == ids[column]:
                    match_scores.append(scores[column])
                else:
                    switches += 1
                last_ids[true_ids[row]] = ids[column]
                distance_m += distances[row, column]
        return _Events(match_scores, switches, boxes - len(match_scores) - switches, distance_m)


def _pairs(last_ids: list[int | None], ids: list[int], distances: Floats) -> list[tuple[int, int]]:
    """CLEAR MOT's matching: an object keeps its last track while that is near; the rest pair up."""
    costs = np.where(distances < MATCH_M, distances, FORBIDDEN)
    column_of: dict[int | None, int] = {id_: column for column, id_ in enumerate(ids)}
    pairs = []
    for row, id_ in enumerate(last_ids):
        if id_ in column_of and costs[row, column := column_of[id_]] < FORBIDDEN:
            pairs.append((row, column))
            costs[row] = costs[:, column] = FORBIDDEN
    others = zip(*linear_sum_assignment(costs), strict=True)
    return pairs + [pair for pair in others if costs[pair] < FORBIDDEN]


def _class_scores(scenes: list[_Scene]) -> dict[str, Any]:
    def events(threshold: float) -> _Events:
        scores, *counts = zip(*(scene.events(threshold) for scene in scenes), strict=True)
        return _Events([score for some in scores for score in some], *map(sum, counts))

    boxes, of_all = sum(scene.true_boxes for scene in scenes), events(-np.inf)
    scores = sorted(of_all.match_scores, reverse=True)
    reached = np.arange(1, len(scores) + 1) / boxes
    motar_sum, motps, best_mota, switches = 0.0, np.full(len(RECALLS), MATCH_M), -1.0, 0
    for index in np.flatnonzero(len(scores) / boxes >= RECALLS):
        at = events(np.interp(RECALLS[index], reached, scores))
        matches = len(at.match_scores)
        if (mota := max(0, matches - at.false_boxes) / boxes) > best_mota:
            best_mota, switches = mota, at.switches
        if matches:
            motar_sum += max(0, 1 - at.false_boxes / matches)
            motps[index] = at.distance_m / (matches + at.switches)
    means = {"AMOTA": motar_sum / len(RECALLS), "AMOTP": float(motps.mean())}
    return means | {"IDS": switches, "all_switches": of_all.switches}


def _interpolated(stamps_ns: Sequence[int], frames: Sequence[np.ndarray]) -> list[np.ndarray]:
    """As nuScenes scores them: a track has one score, its mean, and no holes."""
    frames = [rows[~np.isin(rows["name"], UNTRACKED_CLASSES)] for rows in frames]
    tracks = defaultdict(list)
    for index, rows in enumerate(frames):
        for box in rows:  # each is a view into its frame
            tracks[int(box["id"])].append((index, box))
    filled: list[list[np.void]] = [[] for _ in frames]
    for track in tracks.values():
        score = np.mean([box["score"] for _, box in track])
        for _, box in track:
            box["score"] = score
        for (start, before), (end, after) in pairwise(track):
            for index in range(start + 1, end):
                # nuscenes-devkit gives the farther box the greater weight, so official scores do.
                weight = (stamps_ns[end] - stamps_ns[index]) / (stamps_ns[end] - stamps_ns[start])
                box = after.copy()
                for column in ("translation", "score"):
                    box[column] = (1 - weight) * before[column] + weight * after[column]
                filled[index].append(box)
    return [
        np.append(rows, np.array(new, rows.dtype)) for rows, new in zip(frames, filled, strict=True)
    ]
