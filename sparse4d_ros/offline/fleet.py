"""Many recordings through one model, each into a folder of its own.

A folder appears only when it is complete, with a record of what it was made from. That is all the
state there is: a second run skips the folders whose record matches, and replaces nothing.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from sparse4d_ros.errors import InputError
from sparse4d_ros.files import PARTIAL, check_output, remove
from sparse4d_ros.offline.fleet_worker import (
    RECORD,
    FleetSettings,
    FleetWorker,
    RecordingJob,
    WorkerPool,
    differences,
    record_in,
)
from sparse4d_ros.offline.outputs import OutputFiles
from sparse4d_ros.offline.ray_workers import ray_workers
from sparse4d_ros.progress import console, progress_bar

DEFAULT_FILES = OutputFiles(Path("detections.json"), Path("tracks.json"))


def run_fleet(
    recordings: Sequence[Path],
    out: Path,
    settings: FleetSettings,
    workers: int | None,
    ray_address: str | None,
) -> bool:
    """Whether every recording is done."""
    out, names = out.expanduser().resolve(), list(settings.file_names.paths.values())
    if any(name != Path(name.name) or name.name in (RECORD, "..") for name in names):
        raise InputError("with --out, give each output as a bare name, such as tracks.json")
    if len(set(names)) < len(names):
        raise InputError("two outputs have the same name")
    check_output(out / PARTIAL)  # that the folder can be written to
    settings = replace(settings, file_names=settings.file_names if names else DEFAULT_FILES)
    jobs, outcomes = [], []
    try:
        with _pool(settings.with_absolute_files(), workers, ray_address, len(recordings)) as pool:
            jobs = plan_jobs(recordings, out, pool.provenance)
            to_do = [job for job in jobs if not job.folder.exists()]
            with progress_bar() as progress:
                task = progress.add_task("recordings", total=len(jobs))
                progress.advance(task, len(jobs) - len(to_do))
                for outcome in pool.run(to_do):
                    outcomes.append(outcome)
                    progress.advance(task)
    except KeyboardInterrupt:
        console.print(f"Stopped early. The same command resumes, from what is in {out}")
        raise
    finally:
        _remove_leftovers(out, {job.folder.name for job in jobs})
    failed = sum(outcome.failure is not None for outcome in outcomes)
    console.print(
        f"{len(to_do) - failed} done, {len(jobs) - len(to_do)} done before, "
        f"{failed} failed. The results are in {out}"
    )
    for job, failure, warnings in sorted(outcomes, key=lambda outcome: outcome.job.recording):
        for text in [failure] if failure else warnings:
            console.print(f"{'failed' if failure else 'warning'}: {job.recording}: {text}")
    return not failed


def plan_jobs(
    recordings: Sequence[Path], out: Path, provenance: dict[str, Any]
) -> list[RecordingJob]:
    """A folder takes its recording's name, and a suffix where something else has that name."""
    paths = list(dict.fromkeys(path.expanduser().resolve() for path in recordings))
    stems = Counter(path.stem.casefold() for path in paths)
    jobs = []
    for path in paths:
        source = {"path": str(path), "bytes": _size_of(path)}
        suffix = hashlib.sha256(json.dumps(source).encode()).hexdigest()[:8]
        plain, folder = out / path.stem, out / f"{path.stem}-{suffix}"
        is_free = stems[path.stem.casefold()] == 1 and not (plain.exists() or folder.exists())
        if is_free or record_in(plain).get("recording") == source:
            folder = plain
        made_with = record_in(folder).get("settings", {})
        if folder.exists() and (changed := differences(provenance, made_with)):
            raise InputError(
                f"{folder} was made with other settings ({changed}): "
                "choose another --out, or delete it"
            )
        jobs.append(RecordingJob(path, folder, {"recording": source, "settings": provenance}))
    return jobs


def _pool(
    settings: FleetSettings, workers: int | None, ray_address: str | None, recordings: int
) -> AbstractContextManager[WorkerPool]:
    if workers or ray_address:
        return ray_workers(settings, workers, ray_address, recordings)
    worker = FleetWorker(settings)
    return nullcontext(WorkerPool(worker.provenance(), partial(map, worker.run)))


def _size_of(recording: Path) -> int:
    """Enough to notice a recording that was replaced, or was still being copied."""
    files = [recording, *recording.glob("*"), *recording.glob("*/sample_data.json")]
    return sum(file.stat().st_size for file in files if file.is_file())


def _remove_leftovers(out: Path, names: set[str]) -> None:
    """What workers had begun when they were killed."""
    for path in out.glob(f"{PARTIAL}*"):
        if re.sub(r"^\d+-", "", path.name.removeprefix(PARTIAL)) in names:
            remove(path)
