"""One process's share of a fleet: it holds the model, and turns recordings into folders."""

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from sparse4d_ros.checkpoints.download import own_weights
from sparse4d_ros.checkpoints.model_files import DEFAULT_MODEL, find_model_file
from sparse4d_ros.errors import InputError
from sparse4d_ros.files import free_name, remove, written_in_parts
from sparse4d_ros.offline.outputs import OutputFiles
from sparse4d_ros.offline.running import run_recording
from sparse4d_ros.perception.perception import Perception
from sparse4d_ros.perception.settings import PerceptionSettings
from sparse4d_ros.recordings.opening import open_recording
from sparse4d_ros.runtimes.hardware import choose_device
from sparse4d_ros.sensors.rig import load_rig

RECORD = "run.json"


@dataclass(frozen=True)
class FleetSettings:
    """What is done to every recording."""

    perception: PerceptionSettings
    future: int | None
    reading: dict[str, Any]  # for open_recording
    file_names: OutputFiles  # in each folder
    smooth: bool

    def with_absolute_files(self) -> "FleetSettings":
        """A worker on another machine has another working folder."""
        model, checkpoint = map(_absolute, (self.perception.model, self.perception.checkpoint))
        return replace(
            self,
            perception=replace(self.perception, model=model, checkpoint=checkpoint),
            reading=self.reading | {"rig": _absolute(self.reading["rig"])},
        )


@dataclass(frozen=True)
class RecordingJob:
    recording: Path
    folder: Path
    record: dict[str, Any]  # what run.json says of the recording and the settings


class JobOutcome(NamedTuple):
    job: RecordingJob
    failure: str | None = None
    warnings: tuple[str, ...] = ()


class WorkerPool(NamedTuple):
    provenance: dict[str, Any]  # its first worker's
    run: Callable[[list[RecordingJob]], Iterator[JobOutcome]]


class FleetWorker:
    def __init__(self, settings: FleetSettings) -> None:
        self._settings = settings

    def provenance(self) -> dict[str, Any]:
        """All that decides the results here. A fault of the model's is raised, not reported."""
        return self._provenance

    def run(self, job: RecordingJob) -> JobOutcome:
        if changed := differences(job.record["settings"], self._provenance):
            return JobOutcome(job, f"its worker differs from the first one in {changed}")
        try:
            if not job.folder.exists():  # or its last worker died just after finishing it
                self._write_folder(job)
        except (InputError, OSError) as error:
            return JobOutcome(job, str(error))
        except Exception as error:  # whatever one recording does, the others go on
            return JobOutcome(job, f"{type(error).__name__}: {error}")
        return JobOutcome(job, warnings=tuple(record_in(job.folder)["warnings"]))

    @cached_property
    def _perception(self) -> Perception | None:
        """None for int8, which is calibrated on each recording as it would be alone."""
        chosen, future = self._settings.perception, self._settings.future
        return None if chosen.precision == "int8" else Perception(chosen, future=future)

    @cached_property
    def _provenance(self) -> dict[str, Any]:
        settings, chosen = self._settings, self._settings.perception
        rig, model = settings.reading["rig"], chosen.model
        found = {**asdict(chosen), **settings.reading, **settings.file_names.paths} | {
            "precision": self._perception.precision if self._perception else chosen.precision,
            "device": choose_device(chosen.device).type,
            "model": model and find_model_file(model),
            "checkpoint": chosen.checkpoint or own_weights(model or DEFAULT_MODEL),
            "rig": rig and asdict(load_rig(rig)),
            "smooth": settings.smooth,
            "future": settings.future,
        }
        return dict(json.loads(json.dumps(found, default=str), object_hook=_files_by_content))

    def _write_folder(self, job: RecordingJob) -> None:
        settings = self._settings
        recording = open_recording(job.recording, **settings.reading)
        perception = self._perception or Perception(
            settings.perception, calibration=recording, future=settings.future
        )
        perception.reset("a new recording", restart_ids=True)

        def is_unfinished(folder: Path) -> bool:
            return record_in(folder) == job.record  # only a finished one has `warnings`

        start = partial(_ResultFolder, record=job.record)
        with written_in_parts(job.folder, start, is_unfinished) as folder:
            paths = {kind: folder.path / name for kind, name in settings.file_names.paths.items()}
            summary = run_recording(
                perception, recording, OutputFiles(**paths), smooth=settings.smooth
            )
            folder.record = job.record | {"warnings": summary.warnings}
        remove(free_name(job.folder, ".interrupted", is_unfinished))


class _ResultFolder:
    def __init__(self, path: Path, record: dict[str, Any]) -> None:
        self.path, self.record = path, record
        path.mkdir()

    @property
    def is_readable(self) -> bool:
        return any(file.name != RECORD for file in self.path.iterdir())

    def finish(self) -> None:
        (self.path / RECORD).write_text(json.dumps(self.record, indent=2) + "\n")


def record_in(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / RECORD).read_bytes()))
    except (OSError, TypeError, ValueError):
        return {}


def differences(one: dict[str, Any], other: dict[str, Any]) -> str:
    return ", ".join(key for key in one | other if one.get(key) != other.get(key))


def _absolute(name: str) -> str:
    path = Path(name or "").expanduser()
    return str(path.absolute()) if path.is_file() else name


def _files_by_content(values: dict[str, Any]) -> dict[str, Any]:
    """A file counts by what it holds, wherever it lies."""
    paths = {key: Path(value) for key, value in values.items() if str(value).startswith("/")}
    files = {key: path.read_bytes() for key, path in paths.items() if path.is_file()}
    return values | {key: hashlib.sha256(data).hexdigest() for key, data in files.items()}
