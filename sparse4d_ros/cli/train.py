"""`sparse4d train`"""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sparse4d_ros.cli import options
from sparse4d_ros.errors import InputError
from sparse4d_ros.progress import console


def train(
    output: Annotated[Path, Option("--output", "-o", help="The .safetensors file to write.")],
    dataroot: Annotated[Path | None, Argument(help="Labelled data in nuScenes' format.")] = None,
    simulated: Annotated[
        bool, Option("--simulated", help="Train on fresh generated scenes.")
    ] = False,
    model: options.Model = None,
    checkpoint: Annotated[Path | None, Option(help="Weights to fine-tune.")] = None,
    from_scratch: Annotated[bool, Option("--from-scratch", help="No ImageNet backbone.")] = False,
    classes: Annotated[str | None, Option(help="Other classes, separated by commas.")] = None,
    future: Annotated[int | None, Option(help="Future frames to look at, offline.")] = None,
    recipe: Annotated[Path | None, Option(help="A YAML file of training settings.")] = None,
    steps: Annotated[int | None, Option(min=1, help="In place of the recipe's.")] = None,
    batch: Annotated[int | None, Option(min=1, help="In place of the recipe's.")] = None,
    workers: Annotated[int | None, Option(min=0, help="Processes that prepare data.")] = None,
    device: options.Device = "auto",
    version: options.Version = None,
    split: options.Split = None,
    scenes: options.Scenes = None,
) -> None:
    """Train or fine-tune a model. After an interruption, the same command resumes."""
    import torch

    from sparse4d_ros.checkpoints.loading import load_network
    from sparse4d_ros.checkpoints.model_files import DEFAULT_MODEL, load_spec
    from sparse4d_ros.recordings.nuscenes.dataroot import Dataroot
    from sparse4d_ros.runtimes.hardware import choose_device
    from sparse4d_ros.training import starting
    from sparse4d_ros.training.recipe import load_recipe
    from sparse4d_ros.training.sources import DatarootSource, Source, WorldSource
    from sparse4d_ros.training.trainer import Trainer, check_training_output, join_processes

    output = output.expanduser()
    if (dataroot is None) != simulated:
        raise InputError("give either a DATAROOT or --simulated")
    check_training_output(output)

    trained = None
    if checkpoint:
        trained = load_network(None if checkpoint.suffix == ".safetensors" else model, checkpoint)
    spec = trained.spec if trained and not model else load_spec(model or DEFAULT_MODEL)
    if classes:
        spec = replace(spec, classes=tuple(classes.replace(",", " ").split()))
    if future is not None:
        spec = replace(spec, decoder=replace(spec.decoder, future_frames=future))
    settings = load_recipe(recipe, spec.name)
    schedule = settings.schedule
    schedule = replace(schedule, steps=steps or schedule.steps, batch=batch or schedule.batch)
    settings = replace(settings, schedule=schedule)

    source: Source
    if dataroot is None:
        source = WorldSource(spec, settings)
    else:
        data = Dataroot(dataroot, version)
        source = DatarootSource(data, data.scene_names(split, scenes, default_split="train"), spec)

    torch.manual_seed(settings.seed)
    network = starting.first_network(spec, settings.dropout, source, trained, not from_scratch)
    if workers is None:
        workers = min(len(os.sched_getaffinity(0)) // int(os.getenv("LOCAL_WORLD_SIZE", 1)) - 1, 16)
    trainer = Trainer(network, source, settings, output, join_processes(choose_device(device)))
    trainer.run(max(workers, 0))
    if trainer.rank == 0:
        console.print(
            f"Wrote {output}. Use it with --checkpoint, or checkpoint:= in the launch file."
        )
