"""AMOTA, AMOTP and ID switches, from the devkit's interpolation, thresholds, matching and formulas.

Its own driver matches every scene again at each of 40 thresholds, and spends most of its time on
figures that are not reported here. This one matches a scene once for each set of tracks.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np
from nuscenes.eval.common.config import config_factory
from nuscenes.eval.tracking.algo import TrackingEvaluation
from nuscenes.eval.tracking.data_classes import TrackingBox, TrackingConfig
from nuscenes.eval.tracking.loaders import interpolate_tracks
from nuscenes.eval.tracking.metrics import mota_custom, motar
from nuscenes.eval.tracking.mot import MOTAccumulatorCustom
from scipy.spatial.distance import cdist

from sparse4d_ros.evaluation.samples import Sample
from sparse4d_ros.recordings.nuscenes.categories import UNTRACKED_CLASSES

Frames: TypeAlias = list[list[TrackingBox]]

CONFIG_NAME = "tracking_nips_2019"


def tracking_scores(samples: Sequence[Sample], output: str) -> dict[str, Any]:
    """Over the classes that have a true box, less those that nuScenes does not track."""
    truths, found = [s.truth for s in samples], [s.outputs[output] for s in samples]
    config = _config_for(_tracked_names([*truths, *found]))
    scenes = []
    for _, group in groupby(samples, key=lambda sample: sample.scene):
        scene = {sample.stamp_ns: sample for sample in group}
        truth = _interpolated({stamp: sample.truth for stamp, sample in scene.items()})
        tracks = _interpolated({stamp: sample.outputs[output] for stamp, sample in scene.items()})
        scenes.append((truth, tracks))
    classes = {
        name: _ClassEvaluation([_Scene(*scene, name, config) for scene in scenes], config).scores()
        for name in _tracked_names(truths)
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

    def __init__(self, truth: Frames, tracks: Frames, name: str, config: TrackingConfig) -> None:
        self._frames = []
        for frame in zip(truth, tracks, strict=True):
            true, found = ([box for box in boxes if box.tracking_name == name] for boxes in frame)
            distances = cdist(_positions(true), _positions(found))
            distances[distances >= config.dist_th_tp] = np.nan
            scores = np.array([box.tracking_score for box in found])
            self._frames.append((_ids(true), _ids(found), scores, distances))
        self.true_boxes = sum(len(true_ids) for true_ids, *_ in self._frames)
        self._scores = np.concatenate([scores for _, _, scores, _ in self._frames])
        self._matched: dict[int, tuple[Counter[str], list[float]]] = {}

    def matched(self, threshold: float) -> tuple[Counter[str], list[float]]:
        """The count of each kind of event with the summed `distance`, and the matches' scores."""
        box_count = int((self._scores >= threshold).sum())
        if box_count not in self._matched:
            self._matched[box_count] = self._match(threshold)
        return self._matched[box_count]

    def _match(self, threshold: float) -> tuple[Counter[str], list[float]]:
        accumulator = MOTAccumulatorCustom()
        score_of: dict[int, dict[int, float]] = {}
        totals: Counter[str] = Counter()
        for true_ids, ids, scores, distances in self._frames:
            kept = scores >= threshold
            if not (len(true_ids) and kept.any()):
                totals.update(MISS=len(true_ids), FP=int(kept.sum()))
                continue
            frame = len(score_of)
            accumulator.update(true_ids, ids[kept], distances[:, kept], frameid=frame)
            score_of[frame] = dict(zip(ids, scores, strict=True))
        if not score_of:
            return totals, []
        events = accumulator.events
        kinds, ids = events["Type"].to_numpy(), events["HId"].to_numpy()
        totals.update(kinds)
        totals["distance"] = events["D"].to_numpy()[np.isin(kinds, ("MATCH", "SWITCH"))].sum()
        matches = np.flatnonzero(kinds == "MATCH")
        frames = events.index.get_level_values(0).to_numpy()
        return totals, [score_of[frames[event]][ids[event]] for event in matches]


class _ClassEvaluation(TrackingEvaluation):
    def __init__(self, scenes: list[_Scene], config: TrackingConfig) -> None:
        self._scenes, self._worst = scenes, config.metric_worst
        self.min_recall, self.num_thresholds = config.min_recall, config.num_thresholds

    def accumulate_threshold(self, threshold: float | None = None) -> tuple[Any, list[float]]:
        totals: Counter[str] = Counter()
        all_scores = []
        for scene in self._scenes:
            events, scores = scene.matched(-np.inf if threshold is None else threshold)
            totals.update(events)
            all_scores += scores
        return totals, all_scores

    def scores(self) -> dict[str, Any]:
        boxes = sum(scene.true_boxes for scene in self._scenes)
        thresholds, _ = self.compute_thresholds(boxes)
        motas, motars, motps, switches = np.full((4, len(thresholds)), np.nan)
        for index in np.flatnonzero(np.isfinite(thresholds)):
            events, _ = self.accumulate_threshold(thresholds[index])
            faults = events["MISS"], events["SWITCH"], events["FP"]
            motas[index], switches[index] = mota_custom(None, *faults, boxes), events["SWITCH"]
            if events["MATCH"]:
                motars[index] = motar(None, events["MATCH"], *faults, boxes)
                motps[index] = events["distance"] / (events["MATCH"] + events["SWITCH"])
        return {
            "AMOTA": float(np.nan_to_num(motars, nan=self._worst["amota"]).mean()),
            "AMOTP": float(np.nan_to_num(motps, nan=self._worst["amotp"]).mean()),
            "IDS": int(switches[np.nanargmax(motas)]) if np.isfinite(motas).any() else 0,
            "all_switches": self.accumulate_threshold()[0]["SWITCH"],
        }


def _tracked_names(samples: Iterable[np.ndarray]) -> list[str]:
    return sorted({name for rows in samples for name in rows["name"]} - set(UNTRACKED_CLASSES))


def _config_for(names: list[str]) -> TrackingConfig:
    """Building a config is how the devkit learns which class names to accept."""
    official = config_factory(CONFIG_NAME).serialize()
    classes = {"tracking_names": names, "class_range": dict.fromkeys(names, np.inf)}
    return TrackingConfig.deserialize(official | classes)


def _interpolated(rows_by_stamp: dict[int, np.ndarray]) -> Frames:
    """As the devkit scores them: a track has one score, its mean, and no holes."""
    tracked = {
        stamp: rows[~np.isin(rows["name"], UNTRACKED_CLASSES)]
        for stamp, rows in rows_by_stamp.items()
    }
    scores = defaultdict(list)
    for rows in tracked.values():
        for id_, score in rows[["id", "score"]].tolist():
            scores[id_].append(score)
    means = {id_: float(np.mean(values)) for id_, values in scores.items()}
    boxes = {
        stamp: [
            TrackingBox(
                translation=row["translation"],
                size=row["size"],
                rotation=row["rotation"],
                tracking_id=int(row["id"]),
                tracking_name=row["name"],
                tracking_score=means[row["id"]],
            )
            for row in rows
        ]
        for stamp, rows in tracked.items()
    }
    return list(interpolate_tracks(boxes).values())


def _positions(boxes: list[TrackingBox]) -> np.ndarray:
    return np.reshape([box.translation[:2] for box in boxes], (-1, 2))


def _ids(boxes: list[TrackingBox]) -> np.ndarray:
    return np.array([box.tracking_id for box in boxes], np.int64)
