"""`sparse4d run`."""

import time
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from sparse4d_ros.cli import options
from sparse4d_ros.errors import InputError
from sparse4d_ros.perception.settings import PerceptionSettings
from sparse4d_ros.progress import console, progress_bar


@options.with_settings()
def run(
    recordings: Annotated[list[Path], Argument(help="Bags, or dataroots in nuScenes' format.")],
    settings: PerceptionSettings,
    rig: options.Rig = None,
    detections: Annotated[Path | None, Option(help="JSON in nuScenes' detection format.")] = None,
    tracks: Annotated[Path | None, Option(help="JSON in nuScenes' tracking format.")] = None,
    bag: Annotated[Path | None, Option(help="An MCAP file with the node's topics.")] = None,
    video: Annotated[Path | None, Option(help="An MP4 file of the cameras and tracks.")] = None,
    start: Annotated[float, Option(min=0, help="Seconds from the recording's start.")] = 0,
    end: Annotated[float | None, Option(min=0, help="Seconds from the recording's start.")] = None,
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
    from sparse4d_ros.offline.fleet import run_fleet
    from sparse4d_ros.offline.fleet_worker import FleetSettings
    from sparse4d_ros.offline.outputs import OutputFiles, check_outputs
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
        "start": start,
        "end": end,
    }
    if out:
        fleet = FleetSettings(settings, future, reading, outputs, smooth)
        raise Exit(0 if run_fleet(recordings, out, fleet, workers, ray_address) else 1)
    if len(recordings) > 1 or workers or ray_address:
        raise InputError("several recordings, --workers and --ray-address need --out FOLDER")

    frames = open_recording(recordings[0], **reading)
    check_outputs(outputs, frames.inputs)
    perception = Perception(settings, calibration=frames, future=future)
    started_s = time.perf_counter()
    with progress_bar() as progress:
        task = progress.add_task("frames", total=frames.frame_count or None)
        summary = run_recording(
            perception, frames, outputs, lambda _: progress.advance(task), smooth
        )
        progress.update(task, total=summary.frames)
    written = ", ".join(map(str, outputs.paths.values()))
    console.print(
        f"{summary.frames} frames in {time.perf_counter() - started_s:.1f} s "
        f"on {perception.device}, {perception.precision}. "
        + (f"Wrote {written}" if written else "Give --detections, --tracks, --bag or --video.")
    )
    if tracks and summary.other_tracks:
        console.print(
            f"{summary.other_tracks} boxes of cones, barriers, construction vehicles and unknown "
            f"obstacles are under 'other_results' in {tracks}, since nuScenes' tools refuse them "
            "under 'results'."
        )
    for warning in summary.warnings:
        console.print(f"warning: {warning}")
