"""`sparse4d check`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from sparse4d_ros.cli import options
from sparse4d_ros.files import check_output, free_name
from sparse4d_ros.progress import console, progress_bar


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
    """Report on a recording's cameras, draw what the model sees, and write a rig file."""
    from sparse4d_ros.checkpoints.model_files import load_spec
    from sparse4d_ros.offline.check_report import picture_file, print_check, write_check
    from sparse4d_ros.offline.checking import check_recording
    from sparse4d_ros.recordings.opening import open_recording

    spec = load_spec(model)
    source = open_recording(
        recording, rig=rig, sweeps=sweeps, version=version, split=split, scenes=scenes
    )
    name = Path(f"{source.path.resolve().stem}-check")
    folder = output.expanduser() if output else free_name(name)
    for file in folder / "rig.yaml", *(picture_file(folder, name) for name in source.rig.cameras):
        check_output(file, inputs=source.inputs)  # an earlier rig.yaml may hold the user's edits
    with progress_bar() as progress:
        frames = progress.track(source, total=source.frame_count, description="frames")
        found = check_recording(source, frames, spec.input)
    print_check(found, spec)
    write_check(found, folder)
    console.print(f"Wrote each camera's network input and rig.yaml to {folder}")
