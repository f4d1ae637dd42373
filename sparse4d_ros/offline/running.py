"""A recording through the model and into files. Reading and writing overlap with inference."""

import logging
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.frames import Frame, Picture
from sparse4d_ros.geometry.results import Result
from sparse4d_ros.inference.future import look_ahead
from sparse4d_ros.offline.outputs import OutputFiles, Sink, open_outputs
from sparse4d_ros.offline.smoothing import smoothed
from sparse4d_ros.perception.perception import Perception
from sparse4d_ros.recordings.nuscenes.categories import UNTRACKED_CLASSES
from sparse4d_ros.recordings.opening import Recording
from sparse4d_ros.stopping import signals_held, until_stopped

log = logging.getLogger(__name__)
T = TypeVar("T")

FRAMES_AHEAD = 2


class RunSummary:
    """Counts a run's frames, and those in which something was wrong."""

    def __init__(self) -> None:
        self.frames = 0
        self.other_tracks = 0  # boxes of the classes that nuScenes does not track
        self._counts = Counter[str]()
        self._firsts: dict[str, str] = {}

    @property
    def warnings(self) -> list[str]:
        return [f"{count} frames {self._firsts[kind]}" for kind, count in self._counts.items()]

    def add(self, result: Result) -> None:
        self.frames += 1
        self.other_tracks += sum(name in UNTRACKED_CLASSES for name in result.tracks.names)
        for name, cause in result.left_out.items():
            self.note(result.frame, f"went without {name}", cause)
        for name, report in result.sensors.items():
            if report.problem:
                self.note(result.frame, f"went without {name}", report.problem)
        for fault in result.faults:
            self.note(result.frame, "are unreliable", fault)

    def note(self, frame: Frame, what: str, cause: str) -> None:
        kind = what + re.sub(r"[-\d.]+", "", cause)  # a cause's figures change with every frame
        self._counts[kind] += 1
        if kind not in self._firsts:
            self._firsts[kind] = f"{what}, from stamp {frame.stamp_ns}: {cause}"
            log.warning("frames %s", self._firsts[kind])


def run_recording(
    perception: Perception,
    recording: Recording,
    outputs: OutputFiles,
    on_result: Callable[[Result], None] = lambda result: None,
    smooth: bool = False,
) -> RunSummary:
    summary, writes = RunSummary(), deque[Future[None]]()
    found = results_of(perception, read_ahead(recording), summary, 0.0 if smooth else None)
    with (
        signals_held(),
        open_outputs(outputs, recording) as write,
        until_stopped(found) as results,
        ThreadPoolExecutor(1, "writing") as writer,
    ):
        if smooth:
            results = with_hindsight(perception, results, keep_pictures=bool(outputs.video))
        for result in results:
            # Each write waits on the last, so that none follows one that failed.
            writes.append(writer.submit(_after, writes[-1] if writes else None, write, result))
            summary.add(result)
            on_result(result)
            if len(writes) > FRAMES_AHEAD:
                writes.popleft().result()
        for pending in writes:
            pending.result()
    return summary


def _after(last: Future[None] | None, write: Sink, result: Result) -> None:
    if last:
        last.result()
    write(result)


def results_of(
    perception: Perception, frames: Iterable[Frame], summary: RunSummary, threshold: float | None
) -> Iterator[Result]:
    """A frame that the model cannot use gives no result, which is not the same as an empty one."""
    result, failure = None, None
    for frame, later in look_ahead(frames, perception.future):
        try:
            result = perception.step(frame, later, threshold)
        except InputError as error:
            failure = error
            summary.note(frame, "have no result", str(error))
        else:
            yield result
    if result is None:
        raise InputError(f"no frame gave a result: {failure or 'there are none'}")


def with_hindsight(
    perception: Perception, results: Iterable[Result], keep_pictures: bool
) -> Iterator[Result]:
    """The `results` must hold the boxes under the threshold too. They are held back a while."""
    results = results if keep_pictures else map(_without_pictures, results)
    for result in smoothed(results, perception.tracker.settings):
        boxes = result.detections
        yield replace(result, detections=boxes[boxes.scores >= perception.settings.score_threshold])


def _without_pictures(result: Result) -> Result:
    images = (replace(image, picture=Picture(b"", "compressed")) for image in result.frame.images)
    return replace(result, frame=replace(result.frame, images=tuple(images), scans=()))


def read_ahead(items: Iterable[T]) -> Iterator[T]:
    iterator = iter(items)
    with ThreadPoolExecutor(1, "reading") as reader:
        reads = deque(reader.submit(next, iterator, None) for _ in range(FRAMES_AHEAD))
        while (item := reads.popleft().result()) is not None:
            reads.append(reader.submit(next, iterator, None))
            yield item
