"""Collects results with their ground truth, frame by frame, and scores them."""

import math
import warnings
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from sparse4d_ros.evaluation.detection import detection_scores
from sparse4d_ros.evaluation.samples import Sample, box_rows, kept_rows, take_true_lengths
from sparse4d_ros.evaluation.steadiness import steadiness_scores
from sparse4d_ros.evaluation.tracking import tracking_scores
from sparse4d_ros.geometry.annotations import Annotations
from sparse4d_ros.geometry.boxes import Boxes
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.results import Detections, Tracks

BAND_EDGES_M = (0, 15, 30, 50)
LENGTH_EDGES_M = (0, 1.25, 3, 6, math.inf)  # people and cones, cycles, cars, trucks
SHORT_RANGES_M = {
    "pedestrian": 40,
    "motorcycle": 40,
    "bicycle": 40,
    "traffic_cone": 30,
    "barrier": 30,
}
TRACKED_PROBABILITY = 0.2  # the authors' tracker reports the boxes above this


class Scorer:
    """A class is scored up to nuScenes' range for it or `range_m`, whichever is less."""

    def __init__(self, classes: Sequence[str], range_m: float = math.inf) -> None:
        self.ranges_m = {
            name: float(min(SHORT_RANGES_M.get(name, BAND_EDGES_M[-1]), range_m))
            for name in classes
        }
        self._samples: list[Sample] = []
        self._scene = 0
        self._last_moment: tuple[str, int] | None = None
        self._before: Mapping[str, Boxes] = {}

    def add(
        self,
        frame: Frame,
        detections: Detections,
        tracks: Tracks,
        truth: Annotations | None,
        attributes: Mapping[int, str] | None = None,
        bicycle_racks: Annotations | None = None,
    ) -> None:
        """Take every frame that the model ran on, in order, with `truth` on those to be scored.

        `detections` are all the network's boxes, under its own IDs. All is in the base frame.
        Without `attributes` by ID, the true ones follow from speed, as the network's do.
        """
        dt_s = self._advance_to(frame)
        linked = detections[detections.probabilities >= TRACKED_PROBABILITY]
        given = {"detections": detections, "network": linked, "tracks": tracks, "truth": truth}
        now = {k: v.transformed(frame.map_from_base) for k, v in given.items() if v is not None}
        if truth is not None:
            ego = frame.map_from_base[:3, 3]
            rows = {key: box_rows(boxes, self._before.get(key), ego) for key, boxes in now.items()}
            true = rows["truth"] = rows["truth"][truth.visible]
            if "truth" not in self._before:
                true["step"] = true["velocity"] * dt_s
            if attributes is not None:
                true["attribute"] = [attributes[id_] for id_ in true["id"]]
            racks = bicycle_racks.transformed(frame.map_from_base) if bicycle_racks else None
            rows = {key: kept_rows(boxes, self.ranges_m, racks) for key, boxes in rows.items()}
            take_true_lengths(rows["detections"], rows["truth"])
            self._samples.append(Sample(self._scene, frame.stamp_ns, rows.pop("truth"), rows))
        self._before = now

    def detection_scores(
        self, band_m: tuple[float, float] = (0.0, math.inf), by: str = "range_m"
    ) -> dict[str, Any]:
        """mAP, NDS, mATE, mASE, mAOE, mAVE, mAAE, and `classes`. Empty if there is no true box."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Mean of empty slice")  # cones alone have no heading
            return detection_scores(self._samples, band_m, by)

    def tracking_scores(self, output: Literal["network", "tracks"]) -> dict[str, Any]:
        """AMOTA, AMOTP, IDS, all_switches, those of `steadiness_scores`, and `classes`."""
        return steadiness_scores(self._samples, output) | tracking_scores(self._samples, output)

    def scores(self) -> dict[str, Any]:
        """Everything. The tracking figures at the top level are those of the managed tracks."""
        tracking = {"network": self.tracking_scores("network")}
        tracking["tracks"] = self.tracking_scores("tracks")
        edges_m = np.unique(np.minimum(BAND_EDGES_M, max(self.ranges_m.values()))).tolist()
        return {
            **{key: tracking["tracks"][key] for key in ("AMOTA", "AMOTP", "IDS")},
            **self.detection_scores(),
            "bands": self._bands(edges_m, "range_m"),
            "sizes": self._bands(LENGTH_EDGES_M, "length_m"),
            "tracking": tracking,
            "ranges_m": self.ranges_m,
            "frames": len(self._samples),
        }

    def _bands(self, edges_m: Sequence[float], by: str) -> dict[str, Any]:
        return {
            f"{low:g}-{high:g} m" if high < math.inf else f"over {low:g} m": scores
            for low, high in pairwise(edges_m)
            if (scores := self.detection_scores((low, high), by))
        }

    def _advance_to(self, frame: Frame) -> float:
        """The time since the frame before, which is NaN at the start of a scene."""
        last, self._last_moment = self._last_moment, (frame.sequence, frame.stamp_ns)
        if last and last[0] == frame.sequence and last[1] < frame.stamp_ns:
            return (frame.stamp_ns - last[1]) / 1e9
        self._scene += 1
        self._before = {}
        return math.nan
