"""The streaming entry point: a Frame goes in, detections and tracks come out."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from time import perf_counter

import numpy as np
import torch

from sparse4d_ros.checkpoints.loading import load_network
from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.geometry.results import Detections, Result
from sparse4d_ros.perception.bank import NO_MOTION, InstanceBank
from sparse4d_ros.perception.continuity import break_between
from sparse4d_ros.perception.future import FutureFrames, choose_future
from sparse4d_ros.runtimes.choice import build_engine, shrink
from sparse4d_ros.runtimes.cpu.int8_calibration import calibrated_engine
from sparse4d_ros.runtimes.eager import check_precision
from sparse4d_ros.runtimes.hardware import choose_device, choose_precision
from sparse4d_ros.runtimes.step import to_detections
from sparse4d_ros.tracking.manager import TrackManager
from sparse4d_ros.tracking.settings import TrackSettings
from sparse4d_ros.views.inputs import InputMaker, Inputs

NUSCENES_CAMERAS = 6

log = logging.getLogger(__name__)


class Perception:
    """Sparse4D with its memory and its tracks. One instance follows one vehicle.

    `model` is a name or a model file, and `checkpoint` replaces its own weights. `instances` and
    `layers` trade accuracy for time. `calibration` holds typical frames, for int8 precision.
    `future` is how many later frames `step` gets from `look_ahead`; None is the model's number.
    """

    def __init__(
        self,
        model: str | Path | None = None,
        checkpoint: str | Path | None = None,
        device: str = "auto",
        precision: str = "auto",
        score_threshold: float = 0.1,
        tracking: TrackSettings | None = None,
        instances: int | None = None,
        layers: int | None = None,
        calibration: Iterable[Frame] | None = None,
        future: int | None = 0,
    ) -> None:
        self.device = choose_device(device)
        self.precision = choose_precision(precision, self.device)
        network = load_network(model, checkpoint)
        shrink(network, instances, layers)
        self.spec = network.spec
        self.future = choose_future(self.spec, future)
        check_precision(self.spec, self.precision)
        self.score_threshold = score_threshold
        self.min_cameras = 1
        self.network_detections: Detections | None = None  # the last step's, under the bank's IDs

        self._inputs = InputMaker(self.spec.input, self.device)
        if self.precision == "int8":
            self.engine = calibrated_engine(network, self._inputs, calibration or ())
        else:
            self.engine = build_engine(network, self.device, self.precision)
        self._future_frames = FutureFrames(self.engine.step, self._inputs) if self.future else None
        self._bank = InstanceBank()
        self._tracker = TrackManager(self.spec.classes, tracking or TrackSettings())
        self._previous: Frame | None = None
        self._restart: str | None = None
        self._next_id = 0
        self._camera_count = NUSCENES_CAMERAS

    @torch.inference_mode()
    def warm_up(self, camera_count: int) -> None:
        """Compile and allocate everything, so that the first frame is as quick as the rest."""
        self._note_rig(camera_count)
        shape = (1, camera_count, self.spec.input.height, self.spec.input.width, 3)
        images = torch.zeros(shape, dtype=torch.uint8, device=self.device)
        inputs = Inputs(images, torch.zeros(1, camera_count, 3, 4), torch.ones(1, camera_count))
        arguments = *inputs, *NO_MOTION, torch.tensor(0)
        _, _, *memory = self.engine.step(*arguments)
        self.engine.step(*arguments, *memory)

    def reset(self, reason: str = "asked to", restart_ids: bool = False) -> None:
        """Start afresh. Unless told otherwise, IDs carry on, so that none is used twice."""
        self._bank.clear()
        self._tracker.reset(restart_ids)
        self._previous, self._restart = None, reason

    @torch.inference_mode()
    def step(self, frame: Frame, later: Sequence[Frame] = ()) -> Result:
        started = perf_counter()
        self._check_poses(frame)
        self._note_rig(len(frame.images) + len(frame.missing))
        inputs, left_out = self._inputs.make(frame)
        cameras = tuple(image.name for image in frame.images if image.name not in left_out)
        if len(cameras) < max(self.min_cameras, 1):
            reasons = "; ".join(f"{name}: {why}" for name, why in left_out.items())
            raise InputError(f"only {len(cameras)} cameras are usable ({reasons})")
        if self._previous and (reason := break_between(self._previous, frame)):
            self.reset(reason)
        prepared = perf_counter()

        self.network_detections = self._detect(frame, inputs, later)
        detected = perf_counter()

        detections, tracks = self._tracker.update(self.network_detections, frame)
        warming_up, restart = self._previous is None, self._restart
        self._previous, self._restart = frame, None
        times_ms = 1e3 * np.diff([started, prepared, detected, perf_counter()])
        return Result(
            frame=frame,
            detections=detections[detections.scores >= self.score_threshold],
            tracks=tracks,
            cameras=cameras,
            left_out=left_out,
            restart=restart,
            warming_up=warming_up,
            stage_ms=dict(zip(("images", "network", "tracking"), times_ms.tolist(), strict=True)),
        )

    def _detect(self, frame: Frame, inputs: Inputs, later: Sequence[Frame]) -> Detections:
        motion, memory = self._bank.recall(frame)
        step = (
            self._future_frames.step_for(frame, later) if self._future_frames else self.engine.step
        )
        boxes, ids, *kept = step(*inputs, *motion, torch.tensor(self._next_id), *memory)
        self._next_id += self.spec.decoder.instances
        detections = to_detections(boxes, ids, self.spec.classes)
        self._require_finite(
            "the network's output", detections.corners, detections.velocities, detections.scores
        )
        return self._bank.store(frame, tuple(kept), detections.transformed(frame.base_from_model))

    def _note_rig(self, camera_count: int) -> None:
        if self.spec.weights and camera_count not in (NUSCENES_CAMERAS, self._camera_count):
            log.warning(
                "The released weights were trained on nuScenes' rig of six cameras, and this one "
                "has %d. `sparse4d check` shows how far apart they are.",
                camera_count,
            )
        self._camera_count = camera_count

    def _check_poses(self, frame: Frame) -> None:
        poses = [image.fixed_from_base @ image.base_from_camera for image in frame.images]
        self._require_finite("a pose", frame.map_from_fixed, frame.fixed_from_model, *poses)

    def _require_finite(self, what: str, *arrays: np.ndarray) -> None:
        if not all(np.isfinite(array).all() for array in arrays):
            reason = f"{what} is not finite"
            self.reset(reason)
            raise InputError(f"{reason}, so the frame was dropped and the memory cleared")
