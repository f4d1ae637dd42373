"""`sparse4d run`."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from sparse4d_ros.cli import options
from sparse4d_ros.errors import InputError
from sparse4d_ros.perception.settings import PerceptionSettings
from sparse4d_ros.progress import console, progress_bar


@contextmanager
def _stoppable() -> Iterator[None]:
    """Stopping a run early is ordinary use, and no failure."""
    try:
        yield
    except KeyboardInterrupt:
        console.print("Stopped.")


@options.with_settings()
@_stoppable()
def run(
    recordings: Annotated[list[Path], Argument(help="Bags, or dataroots in nuScenes' format.")],
    settings: PerceptionSettings,
    rig: options.Rig = None,
    detections: Annotated[Path | None, Option(help="JSON in nuScenes' detection format.")] = None,
    tracks: Annotated[Path | None, Option(help="JSON in nuScenes' tracking format.")] = None,
    bag: Annotated[Path | None, Option(help="An MCAP file with the node's topics.")] = None,
    video: Annotated[Path | None, Option(help="An MP4 file of the cameras and tracks.")] = None,
    sweeps: options.Sweeps = False,
    future: options.Future = None,
    version: options.Version = None,
    split: options.Split = None,
    scenes: options.Scenes = None,
    smooth: options.Smooth = False,
    out: Annotated[Path | None, Option(help="Gets a folder for each recording. Resumes.")] = None,
    workers: Annotated[int | None, Option(min=1, max=1000, help="Ray workers for --out.")] = None,
    ray_address: Annotated[str | None, Option(help="A running Ray cluster, or 'auto'.")] = None,
) -> None:
    """Detect and track the objects in a recording, without ROS."""
    from sparse4d_ros.offline.fleet import Plan, run_fleet
    from sparse4d_ros.offline.outputs import OutputFiles, refuse_overwriting
    from sparse4d_ros.offline.running import run_recording
    from sparse4d_ros.perception.perception import Perception
    from sparse4d_ros.recordings.opening import open_recording

    outputs = OutputFiles(detections, tracks, bag, video)
    reading: dict[str, Any] = {
        "rig": rig,
        "sweeps": sweeps,
        "version": version,
        "split": split,
        "scenes": scenes,
    }
    if out:
        plan = Plan.of(settings, future, reading, outputs, smooth)
        raise Exit(1 if run_fleet(recordings, out, plan, workers, ray_address) else 0)
    if len(recordings) > 1 or workers or ray_address:
        raise InputError("several recordings, --workers and --ray-address need --out FOLDER")

    frames = open_recording(recordings[0], **reading)
    files = [Path(file) for file in (settings.model, settings.checkpoint, rig) if file]
    refuse_overwriting(outputs.paths.values(), [*frames.inputs, *files])
    perception = Perception(settings, calibration=frames, future=future)
    started_s = time.perf_counter()
    with progress_bar() as progress:
        task = progress.add_task("frames", total=frames.frame_count)
        run_recording(perception, frames, outputs, lambda _: progress.advance(task), smooth)
        count = int(progress.tasks[0].completed)
        progress.update(task, total=count)
    written = ", ".join(map(str, outputs.paths.values()))
    console.print(
        f"{count} frames in {time.perf_counter() - started_s:.1f} s on {perception.device}, "
        f"{perception.precision}. "
        + (f"Wrote {written}" if written else "Give --detections, --tracks, --bag or --video.")
    )
