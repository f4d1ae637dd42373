"""mAP, NDS and the error terms, from the devkit's matching and formulas."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from nuscenes.eval.common.config import config_factory
from nuscenes.eval.common.data_classes import EvalBoxes
from nuscenes.eval.detection.algo import accumulate, calc_ap, calc_tp
from nuscenes.eval.detection.data_classes import DetectionMetrics

from sparse4d_ros.evaluation.samples import Sample

CONFIG_NAME = "detection_cvpr_2019"
ERROR_NAMES = {
    "trans_err": "ATE",
    "scale_err": "ASE",
    "orient_err": "AOE",
    "vel_err": "AVE",
    "attr_err": "AAE",
}
UNDEFINED_ERRORS = {
    "traffic_cone": ("attr_err", "vel_err", "orient_err"),
    "barrier": ("attr_err", "vel_err"),
}


class _Box(NamedTuple):
    """What the devkit reads of a DetectionBox, which is slow to build and knows ten classes."""

    sample_token: str
    detection_name: str
    attribute_name: str
    detection_score: float
    translation: list[float]
    size: list[float]
    rotation: list[float]
    velocity: list[float]


def detection_scores(
    samples: Sequence[Sample], band_m: tuple[float, float] = (0.0, math.inf)
) -> dict[str, Any]:
    """Over the classes that have a true box at a distance within `band_m`."""
    config = config_factory(CONFIG_NAME)
    truths = [_within(sample.truth, band_m) for sample in samples]
    outputs = [_within(sample.outputs["detections"], band_m) for sample in samples]
    config.class_names = sorted({name for rows in truths for name in rows["name"]})
    if not config.class_names:
        return {}
    metrics, classes = DetectionMetrics(config), {}
    for name in config.class_names:
        truth = _boxes_of(truths, name)
        _score_class(metrics, name, truth, _boxes_of(outputs, name))
        errors = {short: metrics.get_label_tp(name, key) for key, short in ERROR_NAMES.items()}
        classes[name] = {"boxes": len(truth.all), "AP": metrics.mean_dist_aps[name], **errors}
    means = {f"m{ERROR_NAMES[key]}": error for key, error in metrics.tp_errors.items()}
    return {"mAP": metrics.mean_ap, "NDS": metrics.nd_score, **means, "classes": classes}


def _score_class(metrics: DetectionMetrics, name: str, truth: EvalBoxes, found: EvalBoxes) -> None:
    config = metrics.cfg
    undefined = UNDEFINED_ERRORS.get(name, () if name in config.class_range else ("attr_err",))
    for limit_m in config.dist_ths:
        curves = accumulate(truth, found, name, _center_distance, limit_m)
        metrics.add_label_ap(
            name, limit_m, calc_ap(curves, config.min_recall, config.min_precision)
        )
        if limit_m == config.dist_th_tp:
            for key in ERROR_NAMES:
                error = math.nan if key in undefined else calc_tp(curves, config.min_recall, key)
                metrics.add_label_tp(name, key, error)


def _within(rows: np.ndarray, band_m: tuple[float, float]) -> np.ndarray:
    return np.asarray(rows[(band_m[0] <= rows["range_m"]) & (rows["range_m"] < band_m[1])])


def _boxes_of(samples: list[np.ndarray], name: str) -> EvalBoxes:
    boxes = EvalBoxes()
    columns = ("name", "attribute", "score", "translation", "size", "rotation", "velocity")
    for index, rows in enumerate(samples):
        token, chosen = str(index), rows[rows["name"] == name]
        values = zip(*(chosen[column].tolist() for column in columns), strict=True)
        boxes.add_boxes(token, [_Box(token, *box) for box in values])
    return boxes


def _center_distance(one: _Box, other: _Box) -> float:
    """The devkit's, without the NumPy calls that take most of its time."""
    return math.dist(one.translation[:2], other.translation[:2])
