"""`sparse4d adapt`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sparse4d_ros.cli import options
from sparse4d_ros.perception.settings import PerceptionSettings
from sparse4d_ros.progress import console


@options.with_settings("model", "checkpoint", "device")
def adapt(
    recordings: Annotated[
        list[Path], Argument(help="Unlabelled bags or dataroots of one vehicle.")
    ],
    settings: PerceptionSettings,
    out: Annotated[Path, Option(help="A new folder, or one to resume in.")],
    rig: options.Rig = None,
    minutes: Annotated[float, Option(min=0, max=10_000, help="Of training, in all.")] = 15,
) -> None:
    """Fine-tune a model for your own vehicle, with no labels."""
    from sparse4d_ros.adaptation.rounds import Adaptation
    from sparse4d_ros.recordings.opening import open_recording

    opened = [open_recording(path.expanduser().resolve(), rig=rig) for path in recordings]
    before, *after = Adaptation(opened, settings, minutes, out.expanduser()).run()
    if max(after) > before:
        verdict = f"Agreement rose from {before:.2f} to {max(after):.2f}."
    else:
        verdict = f"No round beat the agreement of {before:.2f}, so the weights are unchanged."
    console.print(f"{verdict} Use --model or model:= with {out / 'model.yaml'}")
