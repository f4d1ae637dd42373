"""A recording through the model and into files. Reading and writing overlap with inference."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.frames import Frame, Picture
from sparse4d_ros.geometry.results import Result
from sparse4d_ros.inference.future import look_ahead
from sparse4d_ros.offline.outputs import OutputFiles, open_outputs
from sparse4d_ros.offline.smoothing import smoothed
from sparse4d_ros.perception.perception import Perception
from sparse4d_ros.recordings.opening import Recording

log = logging.getLogger(__name__)
T = TypeVar("T")

FRAMES_AHEAD = 2


def run_recording(
    perception: Perception,
    recording: Recording,
    outputs: OutputFiles,
    on_result: Callable[[Result], None] = lambda result: None,
    smooth: bool = False,
) -> None:
    results = results_of(perception, read_ahead(recording), 0.0 if smooth else None)
    if smooth:
        results = with_hindsight(perception, results, keep_pictures=bool(outputs.video))
    writes: deque[Future[None]] = deque()
    with open_outputs(outputs, recording) as write, ThreadPoolExecutor(1, "writing") as writer:
        for result in results:
            writes.append(writer.submit(write, result))
            on_result(result)
            if len(writes) > FRAMES_AHEAD:
                writes.popleft().result()
        for pending in writes:
            pending.result()


def results_of(
    perception: Perception, frames: Iterable[Frame], score_threshold: float | None = None
) -> Iterator[Result]:
    """A frame that the model cannot use gives no result, which is not the same as an empty one."""
    count, failure, unusable = 0, None, Counter[str]()
    for frame, later in look_ahead(frames, perception.future):
        try:
            result = perception.step(frame, later, score_threshold)
        except InputError as error:
            failure = error
            log.warning("no result at %d: %s", frame.stamp_ns, error)
            continue
        for name, cause in result.left_out.items():
            if name not in frame.missing:
                unusable[name] += 1
                if unusable[name] == 1:
                    log.warning("going without %s at %d: %s", name, frame.stamp_ns, cause)
        count += 1
        yield result
    for name, images in unusable.items():
        log.warning("%d images of %s were unusable", images, name)
    if not count:
        raise InputError(f"no frame gave a result: {failure or 'there are none'}")


def with_hindsight(
    perception: Perception, results: Iterable[Result], keep_pictures: bool
) -> Iterator[Result]:
    """The `results` must hold the boxes under the threshold too. They are held back a while."""
    for result in smoothed(results if keep_pictures else map(_without_pictures, results)):
        boxes = result.detections
        yield replace(result, detections=boxes[boxes.scores >= perception.settings.score_threshold])


def _without_pictures(result: Result) -> Result:
    images = (replace(image, picture=Picture(b"", "compressed")) for image in result.frame.images)
    return replace(result, frame=replace(result.frame, images=tuple(images)))


def read_ahead(items: Iterable[T]) -> Iterator[T]:
    iterator = iter(items)
    with ThreadPoolExecutor(1, "reading") as reader:
        reads = deque(reader.submit(next, iterator, None) for _ in range(FRAMES_AHEAD))
        while (item := reads.popleft().result()) is not None:
            reads.append(reader.submit(next, iterator, None))
            yield item
