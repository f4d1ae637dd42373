"""`sparse4d eval`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sparse4d_ros.cli import options
from sparse4d_ros.perception.settings import PerceptionSettings


@options.with_settings(without=("score_threshold",))
def evaluate(
    dataroot: Annotated[Path, Argument(help="A folder in nuScenes' format, with annotations.")],
    settings: PerceptionSettings,
    rig: Annotated[str | None, Option(help="Score with this rig's sensors.")] = None,
    sweeps: options.Sweeps = False,
    future: options.Future = None,
    smooth: options.Smooth = False,
    version: options.Version = None,
    split: options.Split = None,
    scenes: options.Scenes = None,
    json: Annotated[Path | None, Option(help="Also write the scores to this file.")] = None,
) -> None:
    """Score a model: mAP, NDS, AMOTA and more. On nuScenes, the default split is val."""
    from sparse4d_ros.evaluation import report
    from sparse4d_ros.evaluation.dataroot import evaluate
    from sparse4d_ros.files import check_output
    from sparse4d_ros.perception.perception import Perception
    from sparse4d_ros.recordings.nuscenes.dataroot import Dataroot
    from sparse4d_ros.recordings.opening import DatarootRecording
    from sparse4d_ros.sensors.rig import load_rig

    data = Dataroot(dataroot, version)
    names = data.scene_names(split, scenes, default_split="val")
    json = json and json.expanduser()
    if json:
        check_output(json, report.is_score_file, [data.path / data.version])
    cameras = load_rig(rig) if rig else None
    keyframes = DatarootRecording(data, names, False, cameras)
    perception = Perception(settings, calibration=keyframes, future=future)
    scores = evaluate(perception, data, names, sweeps, smooth, cameras)
    report.print_scores(scores)
    if json:
        report.write_scores(scores, json)
