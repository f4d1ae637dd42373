"""`sparse4d explain`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from sparse4d_ros.cli import options
from sparse4d_ros.errors import InputError
from sparse4d_ros.files import check_output, written_whole
from sparse4d_ros.perception.settings import PerceptionSettings
from sparse4d_ros.progress import console, counted, progress_bar


@options.with_settings()
def explain(
    recording: options.Recording,
    settings: PerceptionSettings,
    track: Annotated[int, Option(min=0, help="Its ID in a `run` with the same options.")],
    picture: Annotated[Path | None, Option(help="A new PNG file: crops, and its path.")] = None,
    rig: options.Rig = None,
    start: Annotated[float, Option(min=0, help="Seconds from the recording's start.")] = 0,
    sweeps: options.Sweeps = False,
    future: options.Future = None,
    version: options.Version = None,
    split: options.Split = None,
    scenes: options.Scenes = None,
) -> None:
    """Tell one track's life: what saw it, how far off, and why it began and ended."""
    import cv2

    from sparse4d_ros.offline import explaining
    from sparse4d_ros.perception.perception import Perception
    from sparse4d_ros.recordings.opening import open_recording

    frames = open_recording(
        recording, rig=rig, sweeps=sweeps, version=version, split=split, scenes=scenes, start=start
    )
    if picture := picture and picture.expanduser():
        if picture.suffix.lower() != ".png":
            raise InputError(f"the picture is a PNG file; name it {picture.stem}.png")
        check_output(picture, inputs=frames.inputs)
    perception = Perception(settings, calibration=frames, future=future)
    with progress_bar() as progress:
        shown = counted(progress, frames, frames.frame_count or None)
        story = explaining.explain(perception, shown, track)
    print("\n".join(story.lines))
    if picture:
        with written_whole(picture) as partial:
            partial.write_bytes(cv2.imencode(".png", story.picture()[..., ::-1])[1].tobytes())
        console.print(f"Wrote {picture}")
