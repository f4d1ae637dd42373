"""What the model has done lately, kept for the diagnostics."""

import threading
import time
from collections import Counter, deque
from typing import Any, NamedTuple

import numpy as np

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.frames import seconds_between
from sparse4d_ros.geometry.results import Result
from sparse4d_ros.geometry.scans import SensorReport
from sparse4d_ros.perception.perception import Perception, TooFewCameras
from sparse4d_ros.ros.node.newest import Newest

SHOWN_FOR_S = 2.0  # a passing fault stays in the diagnostics for this long
RECENT_FRAMES = 20


class Timing(NamedTuple):
    at_s: float
    latency_s: float
    stage_ms: dict[str, float]


class ModelHealth:
    """Written by the model's thread and read by the executor."""

    def __init__(self, perception: Perception, jobs: Newest[Any]) -> None:
        name, device, precision = perception.spec.name, perception.device, perception.precision
        self.description = f"{name} on {device} in {precision}"
        self._constants = {"model": name, "device": device, "precision": precision}
        self._jobs = jobs
        self._lock = threading.Lock()
        self._counts = Counter[str]()
        self._results: deque[Result] = deque(maxlen=2)
        self._timings: deque[Timing] = deque(maxlen=RECENT_FRAMES)
        # Each with the time until which it is shown.
        self._faults: dict[str, tuple[float, str]] = {}  # by kind
        self._left_out: dict[str, tuple[float, str]] = {}  # by camera
        self._last_reset = ""

    def record(self, result: Result, latency_s: float, late: bool) -> None:
        now_s = time.monotonic()
        with self._lock:
            self._results.append(result)
            self._timings.append(Timing(now_s, latency_s, result.stage_ms))
            self._counts.update(results=1, late=int(late), resets=int(bool(result.restart)))
            self._last_reset = result.restart or self._last_reset
            until_s = now_s + latency_s + SHOWN_FOR_S  # the next result may take as long
            if late:
                text = f"results are late: {1e3 * latency_s:.0f} ms with {self.description}"
                self._faults["late"] = until_s, text
            if result.faults:
                self._faults["unreliable"] = until_s, "; ".join(result.faults)
            for camera, reason in result.left_out.items():
                if camera not in result.frame.missing:
                    self._left_out[camera] = until_s, reason

    def record_failure(self, error: InputError) -> None:
        until_s = time.monotonic() + SHOWN_FOR_S
        with self._lock:
            self._counts["failed"] += 1
            self._faults["failure"] = until_s, str(error)
            if isinstance(error, TooFewCameras):
                self._left_out |= {name: (until_s, why) for name, why in error.left_out.items()}

    def faults(self) -> list[str]:
        """The recent ones that are no single camera's."""
        with self._lock:
            return [text for until_s, text in self._faults.values() if time.monotonic() < until_s]

    def left_out(self, camera: str) -> str | None:
        """Why the model has lately done without a camera whose images came."""
        until_s, reason = self._left_out.get(camera, (0.0, ""))
        return reason if time.monotonic() < until_s else None

    def sensors(self) -> dict[str, SensorReport]:
        """As of the last result."""
        with self._lock:
            return self._results[-1].sensors if self._results else {}

    def figures(self) -> dict[str, Any]:
        with self._lock:
            results, timings, counts = list(self._results), list(self._timings), self._counts.copy()
        figures = self._constants | {
            "results": counts["results"],
            "frames dropped": self._jobs.dropped,
            "frames failed": counts["failed"],
            "results late": counts["late"],
            "resets": counts["resets"],
            "last reset": self._last_reset,
            "idle (s)": self._jobs.idle_s,
        }
        if results:
            figures |= _timing_figures(timings) | _track_figures(results)
            figures |= results[-1].correction.describe()
        return figures


def _timing_figures(timings: list[Timing]) -> dict[str, Any]:
    latencies_ms = [1e3 * timing.latency_s for timing in timings]
    span_s = timings[-1].at_s - timings[0].at_s
    return {
        "rate (Hz)": (len(timings) - 1) / span_s if span_s else 0.0,
        "latency (ms)": np.median(latencies_ms),
        "longest latency (ms)": max(latencies_ms),
    } | {
        f"{stage} (ms)": np.median([timing.stage_ms[stage] for timing in timings])
        for stage in timings[-1].stage_ms
    }


def _track_figures(results: list[Result]) -> dict[str, Any]:
    scores = results[-1].tracks.scores
    return {
        "tracks": len(scores),
        "mean score": scores.mean() if len(scores) else 0.0,
        "largest prediction error (m)": largest_prediction_error(results[0], results[-1]),
    } | {f"share of updates, {name}": one.share for name, one in results[-1].sensors.items()}


def largest_prediction_error(before: Result, after: Result) -> float:
    """How far a box lies from where its track was heading. Bad poses or stamps show here first."""
    if before is after:
        return 0.0
    tracks = before.tracks.transformed(before.frame.fixed_from_base)
    boxes = after.detections.transformed(after.frame.fixed_from_base)
    _, in_tracks, in_boxes = np.intersect1d(tracks.ids, boxes.ids, return_indices=True)
    gap_s = seconds_between(before.frame, after.frame)
    predicted = (tracks.centers + gap_s * tracks.velocities)[in_tracks]
    return float(np.linalg.norm(boxes.centers[in_boxes] - predicted, axis=1).max(initial=0.0))
