"""`sparse4d export`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sparse4d_ros.cli import options
from sparse4d_ros.errors import InputError
from sparse4d_ros.progress import console


def export(
    output: Annotated[Path, Argument(help="The .onnx file to write.")],
    model: options.Model = None,
    checkpoint: options.Checkpoint = None,
    cameras: Annotated[int, Option(min=1, max=16, help="How many images a frame has.")] = 6,
    instances: options.Instances = None,
    layers: options.Layers = None,
) -> None:
    """Write the model as one ONNX graph, for TensorRT and NPU toolchains."""
    from sparse4d_ros.checkpoints.loading import load_network
    from sparse4d_ros.runtimes.choice import shrink
    from sparse4d_ros.runtimes.onnx.export import export_onnx

    if output.suffix != ".onnx":  # so that a checkpoint typed in its place is never overwritten
        raise InputError(f"the output must end in .onnx, which {output} does not")
    network = load_network(model, checkpoint)
    shrink(network, instances, layers)
    with console.status("Exporting"):
        export_onnx(network, cameras, output.expanduser())
    console.print(f"Wrote {output}")
