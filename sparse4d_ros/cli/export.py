"""`sparse4d export`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sparse4d_ros.cli import options
from sparse4d_ros.errors import InputError
from sparse4d_ros.files import check_output
from sparse4d_ros.perception.settings import PerceptionSettings
from sparse4d_ros.progress import console


@options.with_settings("model", "checkpoint", "instances", "layers")
def export(
    output: Annotated[Path, Argument(help="The .onnx file to write.")],
    settings: PerceptionSettings,
    cameras: Annotated[int, Option(min=1, max=16, help="How many images a frame has.")] = 6,
) -> None:
    """Write the model as one ONNX graph, for TensorRT and NPU toolchains."""
    from sparse4d_ros.checkpoints.loading import load_network
    from sparse4d_ros.runtimes.onnx.export import export_onnx, is_exported_model

    if output.suffix != ".onnx":
        raise InputError(f"the output must end in .onnx, which {output} does not")
    output = output.expanduser()
    check_output(output, is_exported_model)
    network = load_network(settings.model, settings.checkpoint)
    network.shrink(settings.instances, settings.layers)
    with console.status("Exporting"):
        export_onnx(network, cameras, output)
    console.print(f"Wrote {output}")
