"""The entry point. Commands import their work when they run, so that `--help` is quick."""

import logging
import sys

from typer import Typer

from sparse4d_ros.cli.adapt import adapt
from sparse4d_ros.cli.bench import bench
from sparse4d_ros.cli.check import check
from sparse4d_ros.cli.convert import convert
from sparse4d_ros.cli.download import download
from sparse4d_ros.cli.evaluate import evaluate
from sparse4d_ros.cli.explain import explain
from sparse4d_ros.cli.export import export
from sparse4d_ros.cli.run import run
from sparse4d_ros.cli.simulate import simulate
from sparse4d_ros.cli.track import track
from sparse4d_ros.cli.train import train
from sparse4d_ros.errors import InputError, missing_extra
from sparse4d_ros.progress import console
from sparse4d_ros.runtimes.threads import share_the_cpus
from sparse4d_ros.stopping import stopped_by_signals

EXTRAS = {"matplotlib": "train", "timm": "train", "onnx": "export", "onnxscript": "export"}

app = Typer(
    help="3D detection and tracking from surround cameras, with Sparse4D.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(run)
app.command()(track)
app.command()(explain)
app.command()(convert)
app.command()(check)
app.command()(download)
app.command()(simulate)
app.command()(train)
app.command()(adapt)
app.command("eval")(evaluate)
app.command()(bench)
app.command()(export)


def main() -> None:
    share_the_cpus()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("sparse4d_ros").setLevel(logging.INFO)
    try:
        with stopped_by_signals():
            app()
    except (InputError, OSError) as error:
        console.print(f"error: {error}")
        sys.exit(1)
    except ModuleNotFoundError as error:
        if error.name not in EXTRAS:
            raise
        needs = missing_extra(f"this command needs {error.name}", EXTRAS[error.name])
        console.print(f"error: {needs}")
        sys.exit(1)
