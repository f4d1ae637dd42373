"""`sparse4d convert`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sparse4d_ros.cli import options
from sparse4d_ros.errors import InputError
from sparse4d_ros.files import check_output, is_empty_folder
from sparse4d_ros.progress import console, counted, progress_bar


def convert(
    recording: options.Recording,
    output: Annotated[Path, Argument(help="A new .mcap file, or a new folder for a dataroot.")],
    rig: options.Rig = None,
    model: Annotated[str, Option(help="The model that a dataroot will train.")] = "sparse4dv3_r50",
    sweeps: Annotated[
        bool, Option("--sweeps/--keyframes", help="Every exposure, or only a dataroot's keyframes.")
    ] = True,
    version: options.Version = None,
    split: options.Split = None,
    scenes: options.Scenes = None,
) -> None:
    """Write a recording as a clean ROS 2 bag, or a bag as a dataroot to label and train on."""
    from sparse4d_ros.offline.to_bag import convert_to_bag
    from sparse4d_ros.recordings.bags.reader import BagRecording
    from sparse4d_ros.recordings.opening import DatarootRecording, open_recording

    output = output.expanduser()
    source = open_recording(
        recording, rig=rig, sweeps=sweeps, version=version, split=split, scenes=scenes
    )
    assert isinstance(source, BagRecording | DatarootRecording)
    is_bag = output.suffix.lower() == ".mcap"
    check_output(output, None if is_bag else is_empty_folder, source.inputs)
    if not is_bag and (isinstance(source, DatarootRecording) or output.suffix in (".bag", ".db3")):
        raise InputError(f"a bag is written as one MCAP file; name it {output.stem}.mcap")
    with progress_bar() as progress:
        frames = counted(progress, source, source.frame_count)
        if is_bag:
            left_out = convert_to_bag(source, frames, output)
        else:
            assert isinstance(source, BagRecording)
            from sparse4d_ros.checkpoints.model_files import load_spec
            from sparse4d_ros.offline.to_dataroot import convert_to_dataroot

            left_out = convert_to_dataroot(source, frames, output, load_spec(model).input, sweeps)
    console.print(f"Wrote {output}")
    if left_out:
        console.print("These are not in it, so keep the original:", *left_out, sep="\n  ")
