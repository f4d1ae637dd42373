"""mAP, NDS and the error terms, as nuScenes' detection benchmark defines them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparse4d_ros.evaluation.samples import MATCH_M, WIDEST_MATCH_M, Sample, center_distances
from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.recordings.nuscenes.categories import DETECTION_CLASSES

LIMITS_M = (0.5, 1.0, MATCH_M, WIDEST_MATCH_M)  # AP is the mean over these
RECALLS = np.linspace(0, 1, 101)[11:]  # those above 10%
MIN_PRECISION = 0.1
MAP_WEIGHT = 5  # in NDS, where each error term has a weight of 1
ERRORS = ("ATE", "ASE", "AOE", "AVE", "AAE")
UNDEFINED_ERRORS = {"traffic_cone": ("AOE", "AVE", "AAE"), "barrier": ("AVE", "AAE")}


def detection_scores(
    samples: Sequence[Sample], band_m: tuple[float, float] = (0.0, math.inf), by: str = "range_m"
) -> dict[str, Any]:
    """Over the classes that have a true box whose `by` lies within `band_m`."""
    truths = [_within(sample.truth, band_m, by) for sample in samples]
    outputs = [_within(sample.outputs["detections"], band_m, by) for sample in samples]
    names = sorted({name for rows in truths for name in rows["name"]})
    if not names:
        return {}
    classes = {name: _class_scores(name, truths, outputs) for name in names}
    mean_ap = float(np.mean([scores["AP"] for scores in classes.values()]))
    errors = {
        f"m{key}": float(np.nanmean([one[key] for one in classes.values()])) for key in ERRORS
    }
    merits = np.fmax(0, 1 - np.array([*errors.values()]))
    nds = float(MAP_WEIGHT * mean_ap + merits.sum()) / (MAP_WEIGHT + len(ERRORS))
    return {"mAP": mean_ap, "NDS": nds, **errors, "classes": classes}


def _class_scores(name: str, truths: list[np.ndarray], outputs: list[np.ndarray]) -> dict[str, Any]:
    truths, outputs = ([rows[rows["name"] == name] for rows in side] for side in (truths, outputs))
    truth, found = np.concatenate(truths), np.concatenate(outputs)
    order = _surest_first(found)
    found, matches = found[order], _matches(truths, outputs)[:, order]
    precisions = [_at_recalls(_precisions(row >= 0), row >= 0, len(truth)) for row in matches]
    ap = np.maximum(np.array(precisions) - MIN_PRECISION, 0).mean() / (1 - MIN_PRECISION)

    match = matches[LIMITS_M.index(MATCH_M)]
    hit = match >= 0
    thresholds = np.trim_zeros(_at_recalls(found["score"], hit, len(truth)), "b")
    errors = {
        key: _mean_over(thresholds, found["score"][hit], values)
        for key, values in _errors(name, truth[match[hit]], found[hit]).items()
    }
    undefined = UNDEFINED_ERRORS.get(name, () if name in DETECTION_CLASSES else ("AAE",))
    return {"boxes": len(truth), "AP": float(ap), **errors, **dict.fromkeys(undefined, math.nan)}


def _matches(truths: list[np.ndarray], outputs: list[np.ndarray]) -> np.ndarray:
    """(limits, outputs): the true box that each output takes, counted over all samples, or -1.

    The surest chooses first, and takes the nearest that is left.
    """
    matches, first = [], 0
    for truth, found in zip(truths, outputs, strict=True):
        distances, order = center_distances(found, truth), _surest_first(found)
        taken = np.full((len(LIMITS_M), len(found)), -1)
        for choices, limit_m in zip(taken, LIMITS_M, strict=True):
            left = distances.copy()
            for row in order[(distances < limit_m).any(axis=1)[order]]:
                if left[row, nearest := left[row].argmin()] < limit_m:
                    choices[row], left[:, nearest] = first + nearest, np.inf
        matches.append(taken)
        first += len(truth)
    return np.hstack(matches)


def _errors(name: str, truth: np.ndarray, found: np.ndarray) -> dict[str, Floats]:
    """Of each matched pair. NaN where the truth has no velocity or attribute."""
    shared = np.minimum(truth["size"], found["size"]).prod(axis=1)
    union = truth["size"].prod(axis=1) + found["size"].prod(axis=1) - shared
    period = np.pi if name == "barrier" else 2 * np.pi  # a barrier has no front
    turn = (found["yaw"] - truth["yaw"]) % period
    return {
        "ATE": np.linalg.norm((found["translation"] - truth["translation"])[:, :2], axis=1),
        "ASE": 1 - shared / union,
        "AOE": np.minimum(turn, period - turn),
        "AVE": np.linalg.norm(found["velocity"] - truth["velocity"], axis=1),
        "AAE": np.where(truth["attribute"] == "", np.nan, found["attribute"] != truth["attribute"]),
    }


def _mean_over(thresholds: Floats, scores: Floats, errors: Floats) -> float:
    """The mean, over the thresholds, of the mean error of the matches that score above each."""
    known = np.isfinite(errors)
    if not (len(thresholds) and known.any()):
        return 1.0
    so_far = np.nancumsum(errors) / np.maximum(known.cumsum(), 1)
    return float(np.interp(thresholds, scores[::-1], so_far[::-1]).mean())


def _precisions(hit: np.ndarray) -> Floats:
    return np.asarray(hit.cumsum() / np.arange(1, len(hit) + 1))


def _at_recalls(values: Floats, hit: np.ndarray, true_boxes: int) -> Floats:
    """One value for each output, surest first, becomes one for each recall; 0 if not reached."""
    if not hit.any():
        return np.zeros_like(RECALLS)
    return np.asarray(np.interp(RECALLS, hit.cumsum() / true_boxes, values, right=0))


def _surest_first(found: np.ndarray) -> np.ndarray:
    return np.argsort(found["score"], kind="stable")[::-1]


def _within(rows: np.ndarray, band_m: tuple[float, float], by: str) -> np.ndarray:
    return np.asarray(rows[(band_m[0] <= rows[by]) & (rows[by] < band_m[1])])
