"""Thread pools that share the computer with other programs. This imports nothing heavy."""

import math
import os
import sys
from pathlib import Path

SPIN_COUNT = 3000  # long enough to span the gap between two operators, and no longer


def share_the_cpus() -> None:
    """It works only before torch is imported, and whatever the user has set stays.

    By default OpenMP's threads spin for milliseconds while they wait. Beside another busy program
    they keep each other off the cores, and a step takes ten times as long.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", str(SPIN_COUNT))
    if sys.platform != "linux":
        return
    quota = cpu_quota(Path("/sys/fs/cgroup"), Path("/proc/self/cgroup").read_text())
    if quota < len(os.sched_getaffinity(0)):  # torch heeds the affinity by itself
        os.environ.setdefault("OMP_NUM_THREADS", str(math.ceil(quota)))


def cpu_quota(root: Path, memberships: str) -> float:
    """How many cores' worth of time a container or a service may use, by cgroup v2."""
    own = root / memberships.partition("0::/")[2].partition("\n")[0]
    files = (folder / "cpu.max" for folder in (own, *own.parents) if folder.is_relative_to(root))
    limits = (file.read_text().split() for file in files if file.is_file())
    return min((int(us) / int(period) for us, period in limits if us != "max"), default=math.inf)
