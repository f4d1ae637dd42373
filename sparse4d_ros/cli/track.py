"""`sparse4d track`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sparse4d_ros.cli import options
from sparse4d_ros.errors import InputError
from sparse4d_ros.files import check_output
from sparse4d_ros.perception.settings import PerceptionSettings
from sparse4d_ros.progress import console, counted, progress_bar
from sparse4d_ros.stopping import until_stopped


@options.with_settings("tracking")
def track(
    dataroot: Annotated[Path, Argument(help="A dataroot in nuScenes' format. No images are read.")],
    settings: PerceptionSettings,
    tracks: Annotated[Path, Option(help="The output: JSON in nuScenes' tracking format.")],
    camera: Annotated[Path | None, Option(help="A camera detector's .json or .json.gz.")] = None,
    lidar: Annotated[Path | None, Option(help="A lidar detector's .json or .json.gz.")] = None,
    ranked: Annotated[
        bool | None,
        Option(
            "--ranked/--calibrated",
            help="Whether only the scores' order counts. Default: if they lie within 0.1.",
        ),
    ] = None,
    version: options.Version = None,
    split: options.Split = None,
    scenes: options.Scenes = None,
) -> None:
    """Track, and fuse, the boxes of any detectors' files in nuScenes' detection format."""
    from sparse4d_ros.offline.other_detectors import open_detector, scenes_with_boxes, track_scenes
    from sparse4d_ros.recordings.nuscenes import result_files
    from sparse4d_ros.recordings.nuscenes.dataroot import Dataroot

    files = {kind: f.expanduser() for kind, f in {"lidar": lidar, "camera": camera}.items() if f}
    if not files:
        raise InputError("give --camera, --lidar or both")
    tracks, tables = tracks.expanduser(), Dataroot(dataroot, version)
    if tracks.suffix == ".gz":
        raise InputError(f"the tracks are written as plain JSON; name them {tracks.stem}")
    is_earlier = partial(result_files.is_result_file, task="tracking")
    check_output(tracks, is_earlier, [tables.path / tables.version, *files.values()])
    detectors = [open_detector(*file, settings.tracking, ranked) for file in files.items()]
    names = scenes_with_boxes(tables, tables.scene_names(split, scenes), detectors)
    count = sum(map(tables.frame_count, names))
    with (
        progress_bar() as progress,
        result_files.result_file(tracks, "tracking", sensors=files) as file,
        until_stopped(track_scenes(tables, names, detectors, settings.tracking)) as results,
    ):
        for frame, found in counted(progress, results, count):
            file.add(frame, result_files.tracking_records(found, frame))
    console.print(f"{count} frames of {len(names)} scenes. Wrote {tracks}")
