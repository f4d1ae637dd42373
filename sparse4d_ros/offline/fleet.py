"""Many recordings through one model, each into a folder of its own.

A folder appears only when it is complete, with a record of what it was made from. That is all the
state there is: a second run skips the folders whose record matches, and replaces nothing.
"""

import hashlib
import json
import re
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

from sparse4d_ros.errors import InputError
from sparse4d_ros.files import written_whole
from sparse4d_ros.offline.outputs import OutputFiles
from sparse4d_ros.offline.running import run_recording
from sparse4d_ros.perception.perception import Perception
from sparse4d_ros.perception.settings import PerceptionSettings
from sparse4d_ros.progress import console, progress_bar
from sparse4d_ros.recordings.opening import open_recording

RECORD = "run.json"
DEFAULT_FILES = {"detections": Path("detections.json"), "tracks": Path("tracks.json")}
FILE_OPTIONS = ("model", "checkpoint", "rig")


@dataclass(frozen=True)
class Plan:
    """What is done to every recording."""

    perception: PerceptionSettings
    future: int | None
    reading_options: dict[str, Any]  # for open_recording
    files: dict[str, Path]  # the names in each folder, by kind of output
    smooth: bool

    @staticmethod
    def of(
        perception: PerceptionSettings,
        future: int | None,
        reading: dict[str, Any],
        names: OutputFiles,
        smooth: bool,
    ) -> "Plan":
        files = names.paths or DEFAULT_FILES
        if any(path != Path(path.name) or path.name in (RECORD, "..") for path in files.values()):
            raise InputError("with --out, give each output as a bare name, such as tracks.json")
        perception = PerceptionSettings(**_with_absolute_files(vars(perception)))
        return Plan(perception, future, _with_absolute_files(reading), files, smooth)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """All that decides the results. A file counts by its content, wherever it lies."""
        options = {**asdict(self.perception), **self.reading_options, **self.files}
        options |= {"smooth": self.smooth, "future": self.future}
        for name in FILE_OPTIONS:
            if (file := Path(options[name] or "")).is_absolute() and file.is_file():
                options[name] = hashlib.sha256(file.read_bytes()).hexdigest()
        del options["device"]
        return dict(json.loads(json.dumps(options, default=str)))


@dataclass(frozen=True)
class RecordingJob:
    recording: Path
    folder: Path
    record: dict[str, Any]


Outcome: TypeAlias = tuple[RecordingJob, str | None]  # with the cause, if it failed


class Worker:
    """Holds the model from one recording to the next."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._perception: Perception | None = None

    def load(self) -> None:
        """A fault of the model's is raised here, since it would fail every recording."""
        if self._perception is None and self._plan.perception.precision != "int8":
            self._perception = Perception(self._plan.perception, future=self._plan.future)

    def run(self, job: RecordingJob) -> str | None:
        self.load()
        try:
            self._write_folder(job)
        except (InputError, OSError) as error:
            return str(error)
        except Exception as error:  # whatever one recording does, the others go on
            return f"{type(error).__name__}: {error}"
        return None

    def _write_folder(self, job: RecordingJob) -> None:
        plan = self._plan
        if job.folder.exists():  # its worker died just after finishing it
            return
        recording = open_recording(job.recording, **plan.reading_options)
        # int8 is calibrated on each recording, as it would be alone.
        perception = self._perception or Perception(
            plan.perception, calibration=recording, future=plan.future
        )
        perception.reset("a new recording", restart_ids=True)
        with written_whole(job.folder) as folder:
            outputs = OutputFiles(**{kind: folder / name for kind, name in plan.files.items()})
            run_recording(perception, recording, outputs, smooth=plan.smooth)
            (folder / RECORD).write_text(json.dumps(job.record, indent=2) + "\n")


def run_fleet(
    recordings: Sequence[Path], out: Path, plan: Plan, workers: int | None, ray_address: str | None
) -> dict[Path, str]:
    """Returns the recordings that failed, with the causes."""
    out = out.expanduser().resolve()
    jobs = plan_jobs(recordings, out, plan)
    to_do = [job for job in jobs if not job.folder.exists()]
    out.mkdir(parents=True, exist_ok=True)
    failures = {}
    with progress_bar() as progress:
        task = progress.add_task("recordings", total=len(jobs), completed=len(jobs) - len(to_do))
        for job, failure in _outcomes(to_do, plan, workers, ray_address):
            progress.advance(task)
            if failure:
                failures[job.recording] = failure
    _remove_leftovers(out, {job.folder.name for job in jobs})
    console.print(
        f"{len(to_do) - len(failures)} done, {len(jobs) - len(to_do)} done before, "
        f"{len(failures)} failed. The results are in {out}"
    )
    for recording, failure in sorted(failures.items()):
        console.print(f"failed: {recording}: {failure}")
    return failures


def plan_jobs(recordings: Sequence[Path], out: Path, plan: Plan) -> list[RecordingJob]:
    """A folder takes its recording's name, and a suffix where something else has that name."""
    paths = list(dict.fromkeys(path.expanduser().resolve() for path in recordings))
    stems = Counter(path.stem.casefold() for path in paths)
    jobs = []
    for path in paths:
        source = {"path": str(path), "bytes": _size_of(path)}
        suffix = hashlib.sha256(json.dumps(source).encode()).hexdigest()[:8]
        plain, folder = out / path.stem, out / f"{path.stem}-{suffix}"
        is_free = stems[path.stem.casefold()] == 1 and not (plain.exists() or folder.exists())
        if is_free or _record_in(plain).get("recording") == source:
            folder = plain
        if folder.exists():
            _check_settings(folder, plan.settings)
        jobs.append(RecordingJob(path, folder, {"recording": source, "settings": plan.settings}))
    return jobs


def _outcomes(
    jobs: list[RecordingJob], plan: Plan, workers: int | None, ray_address: str | None
) -> Iterator[Outcome]:
    if jobs and (workers or ray_address):
        from sparse4d_ros.offline.ray_workers import run_on_ray

        return run_on_ray(jobs, plan, workers, ray_address)
    worker = Worker(plan)
    return ((job, worker.run(job)) for job in jobs)


def _with_absolute_files(options: dict[str, Any]) -> dict[str, Any]:
    """A worker on another machine has another working folder."""
    files = {key: Path(options[key]).expanduser() for key in FILE_OPTIONS if options.get(key)}
    return options | {key: path.resolve() for key, path in files.items() if path.is_file()}


def _size_of(recording: Path) -> int:
    """Enough to notice a recording that was replaced, or was still being copied."""
    files = [recording, *recording.glob("*"), *recording.glob("*/sample_data.json")]
    return sum(file.stat().st_size for file in files if file.is_file())


def _record_in(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / RECORD).read_bytes()))
    except (OSError, TypeError, ValueError):
        return {}


def _check_settings(folder: Path, settings: dict[str, Any]) -> None:
    made_with = _record_in(folder).get("settings", {})
    if changed := [key for key in settings | made_with if made_with.get(key) != settings.get(key)]:
        raise InputError(
            f"{folder} was made with other settings ({', '.join(changed)}): "
            "choose another --out, or delete it"
        )


def _remove_leftovers(out: Path, names: set[str]) -> None:
    """What `written_whole` had begun in workers that were killed."""
    for path in out.glob(".partial-*"):
        if path.is_dir() and re.sub(r"^\.partial-\d+-", "", path.name) in names:
            shutil.rmtree(path)
