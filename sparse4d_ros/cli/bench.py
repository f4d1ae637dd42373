"""`sparse4d bench`"""

import os
import platform
import re
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from importlib.util import find_spec
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rich.console import Console
from rich.table import Table
from typer import Argument, Option

from sparse4d_ros.cli import options
from sparse4d_ros.errors import InputError
from sparse4d_ros.fields import flatten
from sparse4d_ros.perception.settings import PerceptionSettings
from sparse4d_ros.progress import console

if TYPE_CHECKING:
    import torch

    from sparse4d_ros.evaluation.speed import Timing
    from sparse4d_ros.geometry.frames import Frame

NODE_FRAMES = 20, 300  # fewest and most


@options.with_settings(without=("precision",))
def bench(
    settings: PerceptionSettings,
    recording: Annotated[Path | None, Argument(help="Default: generated frames.")] = None,
    rig: options.Rig = None,
    precisions: Annotated[
        list[str] | None, Option("--precision", help="May be repeated. Default: all that suit.")
    ] = None,
    seconds: Annotated[float, Option(min=0, help="How long to time each precision.")] = 10,
    node: Annotated[bool, Option(help="Time the node too, where there is a ROS 2.")] = True,
) -> None:
    """Time each stage, from JPEG bytes to tracks, in each precision."""
    from sparse4d_ros.checkpoints.loading import load_network
    from sparse4d_ros.evaluation import speed
    from sparse4d_ros.runtimes.eager import has_int8
    from sparse4d_ros.runtimes.hardware import choose_device, choose_precision, native_precisions

    chosen = choose_device(settings.device)
    spec = load_network(settings.model, settings.checkpoint).spec
    suitable = [name for name in native_precisions(chosen) if name != "int8" or has_int8(spec)]
    if settings.runtime in ("auto", "torch"):
        precisions = [choose_precision(name, chosen) for name in precisions or suitable]
    if recording is None:
        frames = speed.generated_frames(spec)
    else:
        from sparse4d_ros.recordings.opening import open_recording

        frames = [
            *map(speed.portable, islice(open_recording(recording, rig=rig), speed.DISTINCT_FRAMES))
        ]
    if not frames:
        raise InputError(f"{recording} holds no frames")

    out, first = Console(markup=False, highlight=False), frames[0].images[0].intrinsics
    out.print(_hardware(chosen))
    out.print(f"{spec.name}, {len(frames[0].images)} images of {first.width}x{first.height}")
    timings = []
    for precision in precisions or ["auto"]:
        own = replace(settings, precision=precision)
        with (
            console.status(f"Timing {precision}"),
            ProcessPoolExecutor(1, get_context("spawn")) as pool,
        ):
            timings.append(pool.submit(speed.time_perception, frames, seconds, own).result())
    out.print(_table(timings))
    if node and find_spec("rclpy"):
        count = min(max(int(1e3 * seconds / timings[0].median_ms), NODE_FRAMES[0]), NODE_FRAMES[1])
        out.print(_time_node(list(islice(speed.back_and_forth(frames), count)), settings))


def _hardware(device: "torch.device") -> str:
    import torch

    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu = f"{named[1] if named else platform.machine()}, {len(os.sched_getaffinity(0))} cores"
    gpu = f"{torch.cuda.get_device_name(device)}; " if device.type == "cuda" else ""
    return f"{gpu}{cpu}; torch {torch.__version__} with {torch.get_num_threads()} threads"


def _table(timings: list["Timing"]) -> Table:
    columns = []
    for timing in timings:
        stages = timing.stage_ms
        rows = {
            "decode and resize, ms": stages["images"],
            "network, ms": stages["network"],
            "  its encoder alone, ms": stages.get("encoder", 0.0),
            "tracking, ms": stages["tracking"],
            "whole, median ms": timing.median_ms,
            "whole, p99 ms": timing.p99_ms,
            "start-up, s": timing.start_up_s,
            "peak memory, MB": timing.host_mb,
            "peak GPU memory, MB": timing.gpu_mb,
        }
        columns.append(rows)
    table = Table("", box=None)
    for timing in timings:
        table.add_column(timing.precision, justify="right")
    for name in filter(columns[0].get, columns[0]):
        table.add_row(name, *(f"{rows[name]:.{int(rows[name] < 100)}f}" for rows in columns))
    return table


def _time_node(frames: list["Frame"], settings: PerceptionSettings) -> str:
    import numpy as np

    from sparse4d_ros.ros.tools.bench import time_node

    with console.status("Timing the node"):
        given = {name: value for name, _, value in flatten(settings) if value not in ("", {})}
        times = time_node(frames, **given)
    total, added = (np.percentile(ms, [50, 99]) for ms in (times.total_ms, times.added_ms))
    return (
        f"The node, from last image sent to result received: median {total[0]:.1f} ms, "
        f"p99 {total[1]:.1f} ms.\nIt adds to the step: median {added[0]:.1f} ms, "
        f"p99 {added[1]:.1f} ms. The first result came {times.first_result_s:.1f} s after launch."
    )
