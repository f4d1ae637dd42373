"""`sparse4d check`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from sparse4d_ros.cli import options
from sparse4d_ros.files import check_output, free_name
from sparse4d_ros.progress import console, counted, progress_bar
from sparse4d_ros.stopping import signals_held


def check(
    recording: options.Recording,
    rig: options.Rig = None,
    model: Annotated[str, Option(help="The model to compare the rig with.")] = "sparse4dv3_r50",
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="For the pictures and rig.yaml. Default: a new NAME-check."),
    ] = None,
    sweeps: options.Sweeps = False,
    version: options.Version = None,
    split: options.Split = None,
    scenes: options.Scenes = None,
) -> None:
    """Judge a recording's rig, draw what the model sees, and write a corrected rig file."""
    import torch

    from sparse4d_ros.checkpoints.model_files import load_spec
    from sparse4d_ros.offline.check_report import picture_file, print_report, write_pictures
    from sparse4d_ros.offline.checking import RigSurvey
    from sparse4d_ros.recordings.opening import open_recording
    from sparse4d_ros.sensors.rig import save_rig
    from sparse4d_ros.views.inputs import ViewMaker

    spec = load_spec(model)
    source = open_recording(
        recording, rig=rig, sweeps=sweeps, version=version, split=split, scenes=scenes
    )
    name = Path(f"{source.path.resolve().stem}-check")
    folder = output.expanduser() if output else free_name(name)
    names = [*source.rig.cameras, *(spec.input.rig.cameras if spec.input.rig else ())]
    for file in folder / "rig.yaml", *(picture_file(folder, name) for name in names):
        check_output(file, inputs=source.inputs)  # an earlier rig.yaml may hold the user's edits
    views = ViewMaker(spec.input, torch.device("cpu"))
    with progress_bar() as progress:
        frames = counted(progress, source, source.frame_count)
        survey = RigSurvey(source, frames, views)
    with signals_held():
        write_pictures(survey, views, spec.input, folder)
        save_rig(survey.corrected_rig(), folder / "rig.yaml")
    console.print(f"Wrote the network's inputs and rig.yaml to {folder}")
    if not print_report(survey, views, spec):
        raise Exit(1)
