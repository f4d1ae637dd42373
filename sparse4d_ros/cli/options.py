"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Recording = Annotated[Path, Argument(help="A bag, or a dataroot in nuScenes' format.")]
Model = Annotated[
    str | None,
    Option(help="A model's name or file. Default: the checkpoint's own, else sparse4dv3_r50."),
]
Checkpoint = Annotated[Path | None, Option(help="Weights. Default: the model's released ones.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Precision = Annotated[str, Option(help="auto, fp32, bf16, fp16 or int8.")]
Rig = Annotated[str | None, Option(help="A rig's name or file.")]
Sweeps = Annotated[bool, Option("--sweeps", help="Every exposure, not only the keyframes.")]
Smooth = Annotated[bool, Option("--smooth", help="Smooth the tracks with hindsight.")]
Version = Annotated[str | None, Option(help="A dataroot's folder of tables, such as v1.0-mini.")]
Split = Annotated[str | None, Option(help="A nuScenes split, such as val, or 'all'.")]
Scenes = Annotated[list[str] | None, Option("--scene", help="Only this scene. May be repeated.")]
Future = Annotated[
    int | None,
    Option(help="Later frames to look at, for a model trained so. Default: the model's number."),
]
Instances = Annotated[int | None, Option(help="Fewer instances, for a small computer.")]
Layers = Annotated[int | None, Option(help="Fewer decoder layers, for a small computer.")]
