"""The streaming entry point: a Frame goes in, detections and tracks come out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from sparse4d_ros.checkpoints.loading import load_network
from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.frames import Frame, spaced
from sparse4d_ros.geometry.results import Detections, Result
from sparse4d_ros.network.anchors import SHORTEST_GAP_S
from sparse4d_ros.perception.bank import InstanceBank
from sparse4d_ros.perception.continuity import MAX_TRACKED_GAP_S, break_between
from sparse4d_ros.perception.future import FutureFrames, choose_future
from sparse4d_ros.perception.health.monitor import HealthMonitor, Verdict
from sparse4d_ros.perception.settings import PerceptionSettings
from sparse4d_ros.runtimes.hardware import choose_device
from sparse4d_ros.runtimes.protocol import StepInputs, build_runtime
from sparse4d_ros.tracking.manager import TrackManager
from sparse4d_ros.tracking.network_source import for_model
from sparse4d_ros.views.inputs import ViewMaker, Views

if TYPE_CHECKING:
    from sparse4d_ros.tracking.fusion.fusion import Fusion

LIDAR_ALONE = "too few cameras are usable, so the lidar alone carries the tracks"


class TooFewCameras(InputError):
    """A frame gave no result. `left_out` has the reason for each camera that could not be used."""

    def __init__(self, text: str, left_out: dict[str, str] | None = None) -> None:
        super().__init__(text)
        self.left_out = left_out or {}


@dataclass(frozen=True, eq=False)
class PreparedFrame:
    """A frame whose pictures have become the network's inputs."""

    frame: Frame  # with its calibration corrected
    views: Views | None  # None if only a lidar sees
    cameras: tuple[str, ...]
    left_out: dict[str, str]
    verdict: Verdict
    took_ms: float


@dataclass(frozen=True, eq=False)
class DetectedFrame:
    """A prepared frame with all the network's boxes, under its own IDs."""

    prepared: PreparedFrame
    detections: Detections
    restart: str | None
    warming_up: bool
    took_ms: float


class Perception:
    """Sparse4D with its memory and its tracks. One instance follows one vehicle.

    It takes a PerceptionSettings, or the arguments of one. `calibration` holds typical frames,
    for int8 precision. `future` is how many later frames `step` gets from `look_ahead`; None is
    the model's number.

    `step` is `track(detect(prepare(frame)))`. Each of the three must see the frames in order, but
    they may work on successive frames at once.
    """

    def __init__(
        self,
        *values: Any,
        calibration: Iterable[Frame] | None = None,
        future: int | None = 0,
        **named: Any,
    ) -> None:
        is_whole = len(values) == 1 and isinstance(values[0], PerceptionSettings) and not named
        self.settings: PerceptionSettings = (
            values[0] if is_whole else PerceptionSettings(*values, **named)
        )
        settings = self.settings
        self.device = choose_device(settings.device)
        network = load_network(settings.model, settings.checkpoint)
        network.shrink(settings.instances, settings.layers)
        self.spec = network.spec
        self.future = choose_future(self.spec, future)
        self.network_detections: Detections | None = None  # the last frame's, before tracking

        self._views = ViewMaker(self.spec.input, self.device)
        # Frames that lie apart show more than neighbours would.
        samples = map(self._views.of, spaced(calibration or (), SHORTEST_GAP_S))
        self.runtime = build_runtime(
            settings.runtime, network, self.device, settings.precision, samples
        )
        self.precision = self.runtime.precision
        self._future_frames = FutureFrames(self.runtime, self._views) if self.future else None
        self._health = HealthMonitor()
        self._bank = InstanceBank()
        self.tracker = TrackManager(self.spec.classes, for_model(settings.tracking, self.spec))
        self._fusion: Fusion | None = None
        self._previous: Frame | None = None
        self._restart: str | None = None
        self._next_id = 0
        self._views.reset()

    @property
    def fusion(self) -> "Fusion":
        """Compiled on first use, so that a rig of cameras alone pays nothing for it."""
        from sparse4d_ros.tracking.fusion.fusion import Fusion

        self._fusion = self._fusion or Fusion(self.tracker)
        return self._fusion

    @torch.inference_mode()
    def warm_up(self, camera_count: int) -> None:
        """Compile and allocate everything, so that the first frame is as quick as the rest."""
        rig = self.spec.input.rig
        views = self._views.blank(len(rig.cameras) if rig else camera_count)
        self.runtime.run(StepInputs(views, memory=self.runtime.run(StepInputs(views)).memory))

    def reset(self, reason: str = "asked to", restart_ids: bool = False) -> None:
        """Start afresh. Unless told otherwise, IDs carry on, so that none is used twice."""
        self._views.reset()
        self._health.reset()
        self.tracker.reset(restart_ids)
        self._fusion = None
        if restart_ids:
            self._next_id = 0
        self._restart = reason

    def step(
        self, frame: Frame, later: Sequence[Frame] = (), score_threshold: float | None = None
    ) -> Result:
        return self.track(self.detect(self.prepare(frame), later), score_threshold)

    @torch.inference_mode()
    def prepare(self, frame: Frame) -> PreparedFrame:
        """Decode and judge the pictures, and make the network's views of those that are usable."""
        started = perf_counter()
        poses = [image.fixed_from_base @ image.base_from_camera for image in frame.images]
        self._require_finite("a pose", frame.map_from_fixed, frame.fixed_from_model, *poses)
        pictures, left_out = self._views.decode(frame)
        verdict = self._health.judge(frame, pictures)
        frame, left_out = verdict.correction.apply(frame), left_out | verdict.left_out
        pictures = {name: rgb for name, rgb in pictures.items() if name not in left_out}
        if len(pictures) < self.settings.min_cameras:
            if any(scan.kind == "lidar" for scan in frame.scans):
                left_out |= dict.fromkeys(pictures, "fewer than min_cameras work")
                verdict = replace(verdict, faults=(*verdict.faults, LIDAR_ALONE))
                return PreparedFrame(frame, None, (), left_out, verdict, _ms_since(started))
            reasons = "; ".join(f"{name}: {why}" for name, why in left_out.items())
            raise TooFewCameras(f"only {len(pictures)} cameras are usable ({reasons})", left_out)
        views = self._views.make(frame, pictures)
        return PreparedFrame(frame, views, tuple(pictures), left_out, verdict, _ms_since(started))

    @torch.inference_mode()
    def detect(self, prepared: PreparedFrame, later: Sequence[Frame] = ()) -> DetectedFrame:
        """Run the network, with the memory of earlier frames if this one carries on from them."""
        started, frame = perf_counter(), prepared.frame
        restart = self._restart
        if self._previous and not restart:
            restart = break_between(self._previous, frame, MAX_TRACKED_GAP_S)
        if restart or (self._previous and break_between(self._previous, frame)):
            self._bank.clear()
        if prepared.views is None:
            self._bank.clear()
            self.network_detections = nothing = Detections.none(self.spec.classes)
            self._previous, self._restart = frame, None
            return DetectedFrame(prepared, nothing, restart, False, _ms_since(started))
        motion, memory = self._bank.recall(frame)
        inputs = StepInputs(prepared.views, motion, memory, self._next_id)
        if self._future_frames:
            later = [prepared.verdict.correction.apply(each) for each in later]
            outputs = self._future_frames.run(inputs, frame, later)
        else:
            outputs = self.runtime.run(inputs)
        self._next_id += self.spec.decoder.instances
        boxes = outputs.detections(self.spec.classes).transformed(frame.base_from_model)
        self._require_finite("the network's output", boxes.corners, boxes.velocities, boxes.scores)
        self._bank.store(frame, outputs.memory)
        self.network_detections = boxes
        self._previous, self._restart = frame, None
        return DetectedFrame(prepared, boxes, restart, not memory, _ms_since(started))

    def track(self, detected: DetectedFrame, score_threshold: float | None = None) -> Result:
        """Update the tracks. A `score_threshold` replaces that of the settings, for this frame."""
        started, prepared = perf_counter(), detected.prepared
        if detected.restart:
            self.tracker.reset()
            self._fusion = None
        detections, tracks = self.tracker.update(
            detected.detections, prepared.frame, prepared.left_out, detected.warming_up
        )
        sensors = {}
        if prepared.frame.scans or prepared.frame.silent:
            detections, tracks = self.fusion.update(prepared.frame, detections, tracks)
            sensors = self.fusion.reports(prepared.frame)
        correction = prepared.verdict.correction
        lowest = self.settings.score_threshold if score_threshold is None else score_threshold
        return Result(
            frame=prepared.frame,
            detections=correction.widened(detections[detections.scores >= lowest]),
            tracks=correction.widened(tracks),
            cameras=prepared.cameras,
            left_out=prepared.left_out,
            restart=detected.restart,
            warming_up=detected.warming_up,
            stage_ms={
                "images": prepared.took_ms,
                "network": detected.took_ms,
                "tracking": _ms_since(started),
            },
            faults=prepared.verdict.faults,
            correction=correction,
            sensors=sensors,
        )

    def _require_finite(self, what: str, *arrays: np.ndarray) -> None:
        if not all(np.isfinite(array).all() for array in arrays):
            self._restart = f"{what} is not finite"
            raise InputError(f"{self._restart}, so the frame was dropped and the memory cleared")


def _ms_since(started: float) -> float:
    return 1e3 * (perf_counter() - started)
