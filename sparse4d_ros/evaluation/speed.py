"""Timing Perception, from JPEG bytes to tracks."""

import resource
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from time import perf_counter

import numpy as np
import torch

from sparse4d_ros.geometry.frames import Frame
from sparse4d_ros.network.spec import ModelSpec
from sparse4d_ros.perception.perception import Perception
from sparse4d_ros.perception.settings import PerceptionSettings
from sparse4d_ros.runtimes.torch_runtime import TorchRuntime
from sparse4d_ros.simulation.rigs import default_rig
from sparse4d_ros.simulation.scenes import generate_scene

DISTINCT_FRAMES = 12
UNTIMED_FRAMES = 2


@dataclass(frozen=True)
class Timing:
    precision: str
    start_up_s: float
    stage_ms: dict[str, float]  # medians
    median_ms: float
    p99_ms: float
    host_mb: float  # the process's peak
    gpu_mb: float


def generated_frames(spec: ModelSpec) -> list[Frame]:
    """Six JPEGs a frame, at nuScenes' 1600x900 for a model whose input is large enough."""
    rig, factor = default_rig(np.random.default_rng(0)), 2 if spec.input.width > 640 else 1
    cameras = []
    for camera in rig.cameras:
        sizes = ("width", "height", "fx", "fy", "cx", "cy")
        scaled = {name: factor * getattr(camera.intrinsics, name) for name in sizes}
        cameras.append(replace(camera, intrinsics=replace(camera.intrinsics, **scaled)))
    rig = replace(rig, cameras=tuple(cameras))
    return [item.frame for item in generate_scene(0, keyframes=range(DISTINCT_FRAMES), rig=rig)]


def portable(frame: Frame) -> Frame:
    """The frame with its own copy of the bytes, so that it can go to another process."""
    images = tuple(
        replace(image, picture=replace(image.picture, data=bytes(image.picture.data)))
        for image in frame.images
    )
    return replace(frame, images=images)


def back_and_forth(frames: Sequence[Frame]) -> Iterator[Frame]:
    """An endless stream at 2 Hz in which the vehicle never jumps, so the memory stays in use."""
    for count, frame in enumerate(cycle([*frames, *frames[-2:0:-1]])):
        shift_ns = frames[0].stamp_ns + count * 500_000_000 - frame.stamp_ns
        images = tuple(replace(image, stamp_ns=image.stamp_ns + shift_ns) for image in frame.images)
        yield replace(frame, stamp_ns=frame.stamp_ns + shift_ns, images=images, sequence="")


def time_perception(
    frames: Sequence[Frame], seconds: float, settings: PerceptionSettings
) -> Timing:
    """Run it in a process of its own, or the memory of earlier runs counts as this one's."""
    started = perf_counter()
    perception = Perception(settings, calibration=frames)
    perception.warm_up(len(frames[0].images) + len(frames[0].missing))
    start_up_s = perf_counter() - started

    stream = back_and_forth(frames)
    for frame in islice(stream, UNTIMED_FRAMES):
        perception.step(frame)
    totals: list[float] = []
    stages, deadline = [], perf_counter() + seconds
    while not totals or perf_counter() < deadline:
        frame, started = next(stream), perf_counter()
        stages.append(perception.step(frame).stage_ms)
        totals.append(1e3 * (perf_counter() - started))

    cuda = perception.device.type == "cuda"
    gpu_mb = torch.cuda.max_memory_reserved(perception.device) / 1e6 if cuda else 0.0
    host_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    stage_ms = {name: float(np.median([row[name] for row in stages])) for name in stages[0]}
    runtime = perception.runtime
    if isinstance(runtime, TorchRuntime) and (views := perception.prepare(next(stream)).views):
        stage_ms["encoder"] = _encoder_ms(runtime, views.images[0], min(len(totals) // 4, 50))
    median_ms, p99_ms = np.percentile(totals, [50, 99])
    return Timing(perception.precision, start_up_s, stage_ms, median_ms, p99_ms, host_mb, gpu_mb)


@torch.inference_mode()
def _encoder_ms(runtime: TorchRuntime, images: torch.Tensor, repeats: int) -> float:
    times = []
    for _ in range(repeats + 3):
        started = perf_counter()
        runtime.encoder(images.permute(0, 3, 1, 2))[0][0, 0, 0, 0].item()  # waits for it
        times.append(1e3 * (perf_counter() - started))
    return float(np.median(times))
