"""`sparse4d simulate`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sparse4d_ros.cli import options
from sparse4d_ros.progress import console

MAX_SCENES = 10_000


def simulate(
    out: Annotated[Path, Argument(help="A new folder for the dataroot.")],
    seed: Annotated[int, Option(min=0, help="No two seeds share a scene.")] = 0,
    scenes: Annotated[int, Option(min=1, max=MAX_SCENES, help="How many, of 20 s each.")] = 1,
    sweeps: options.Sweeps = False,
    rig: options.Rig = None,
    lidar: Annotated[bool, Option("--lidar", help="Add a ray-cast lidar of 32 beams.")] = False,
    radar: Annotated[bool, Option("--radar", help="Add five noisy radars.")] = False,
) -> None:
    """Generate driving scenes with ground truth, as a dataroot in nuScenes' format."""
    from sparse4d_ros.simulation.dataroot import write_scenes
    from sparse4d_ros.simulation.rigs import mount_rig

    write_scenes(
        out, seed, scenes, sweeps, mount_rig(rig) if rig else None, lidar=lidar, radar=radar
    )
    console.print(f"wrote {out}")
