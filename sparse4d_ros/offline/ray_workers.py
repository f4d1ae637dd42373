"""A fleet's jobs on Ray: on a cluster that is already running, or on this machine alone."""

import logging
import os
import secrets
import signal
import site
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch

from sparse4d_ros.errors import InputError, missing_extra
from sparse4d_ros.offline.fleet_worker import (
    FleetSettings,
    FleetWorker,
    JobOutcome,
    RecordingJob,
    WorkerPool,
)

RETRIES = 2  # of a recording whose worker died
OBJECT_STORE_BYTES = 100 << 20  # only paths travel through it


@contextmanager
def ray_workers(
    settings: FleetSettings, count: int | None, address: str | None, most: int
) -> Iterator[WorkerPool]:
    if not find_spec("ray"):
        raise missing_extra("--workers and --ray-address need Ray", "ray")
    on_sigterm = signal.getsignal(signal.SIGTERM)
    with _joined(address) if address else _started_here() as ray:
        try:
            signal.signal(signal.SIGTERM, on_sigterm)  # Ray has put its own in place
            workers = _start_workers(ray, settings, count, most)
            provenance = ray.get(workers[0].provenance.remote())
            yield WorkerPool(provenance, lambda jobs: _spread(ray, jobs, workers[::-1]))
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except ray.exceptions.RayError as error:
            raise InputError(f"Ray could not run the workers: {error}") from None
        finally:
            ray.shutdown()


def _spread(ray: Any, jobs: list[RecordingJob], idle: list[Any]) -> Iterator[JobOutcome]:
    waiting = deque(jobs)
    running: dict[Any, tuple[RecordingJob, Any]] = {}
    while waiting or running:
        while waiting and idle:
            job, worker = waiting.popleft(), idle.pop()
            running[worker.run.remote(job)] = job, worker
        (finished,), _ = ray.wait(list(running))
        job, worker = running.pop(finished)
        idle.append(worker)
        try:
            yield ray.get(finished)
        except (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError):
            yield JobOutcome(job, f"its worker died {RETRIES + 1} times, perhaps out of memory")


def _start_workers(ray: Any, settings: FleetSettings, count: int | None, most: int) -> list[Any]:
    """By default one for each GPU, or else for each machine. They share what there is."""
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    gpus = 0 if settings.perception.device == "cpu" else sum(n.get("GPU", 0) for n in nodes)
    cpus = [node["CPU"] for node in nodes if node.get("CPU") and (node.get("GPU") or not gpus)]
    if not cpus:
        raise InputError("the Ray cluster has no machine with a CPU to work on")
    count = min(count or int(gpus) or len(cpus), most)
    remote = ray.remote(
        num_cpus=_share(min(cpus), among=-(-count // len(cpus))),
        num_gpus=min(_share(gpus, among=count), 1),
        max_restarts=-1,
        max_task_retries=RETRIES,
    )(FleetWorker)
    return [remote.remote(settings) for _ in range(count)]


def _share(total: float, among: int) -> float:
    """Ray takes a whole number, or a fraction of one."""
    return total and (total // among or 0.99 / -(-among // total))


@contextmanager
def _joined(address: str) -> Iterator[Any]:
    import ray

    if address == "local":
        raise InputError("for this machine alone, give --workers without --ray-address")
    try:
        ray.init(address, logging_level=logging.WARNING)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(f"cannot join the Ray cluster at {address}: {error}") from None
    yield ray


@contextmanager
def _started_here() -> Iterator[Any]:
    """A Ray that listens on loopback only and calls nobody.

    Even with usage stats off, Ray asks the cloud providers' metadata addresses where it runs,
    unless its home holds a cluster file. So it gets a home of its own.
    """
    with TemporaryDirectory(prefix="sparse4d-ray-") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        for_workers = {"env_vars": {"HOME": str(Path.home())}}
        for_ray = {
            "HOME": home,
            "PYTHONUSERBASE": site.getuserbase(),
            # Rounding depends on the thread count, so each worker gets that of a run alone.
            "OMP_NUM_THREADS": str(torch.get_num_threads()),
            "OMP_WAIT_POLICY": "passive",
            "RAY_AUTH_MODE": "token",  # or any user of this machine could run code in it
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_worker_niceness": "0",  # by default, any other busy program starves the workers
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps Ray on loopback
        }
        with patch.dict(os.environ, for_ray):
            import ray

            ray.init(
                "local",
                _node_ip_address="127.0.0.1",
                include_dashboard=False,
                object_store_memory=OBJECT_STORE_BYTES,
                runtime_env=for_workers,
                logging_level=logging.WARNING,
            )
            yield ray
