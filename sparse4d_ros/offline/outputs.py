"""The files that a run writes."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import TypeAlias

from sparse4d_ros.drawing.markers import MarkerScene, marker_array
from sparse4d_ros.drawing.overview import draw_overview
from sparse4d_ros.errors import InputError
from sparse4d_ros.files import written_whole
from sparse4d_ros.geometry.results import Result
from sparse4d_ros.messages.maker import MessageMaker
from sparse4d_ros.messages.results import ResultMessages
from sparse4d_ros.messages.standard_topics import ego_links
from sparse4d_ros.recordings.bags.message_types import bag_types
from sparse4d_ros.recordings.bags.writer import write_bag
from sparse4d_ros.recordings.nuscenes.result_files import (
    detection_records,
    result_file,
    tracking_records,
)
from sparse4d_ros.recordings.opening import Recording

log = logging.getLogger(__name__)

Sink: TypeAlias = Callable[[Result], None]


@dataclass(frozen=True)
class OutputFiles:
    detections: Path | None = None
    tracks: Path | None = None
    bag: Path | None = None
    video: Path | None = None

    @property
    def paths(self) -> dict[str, Path]:
        return {kind: path.expanduser() for kind, path in vars(self).items() if path}


def refuse_overwriting(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    outputs, inputs = list(outputs), [path.expanduser().resolve() for path in inputs]
    for output in outputs:
        if any(path in (output.resolve(), *output.resolve().parents) for path in inputs):
            raise InputError(f"{output} is part of the input, and must not be written to")
    for one, other in combinations(outputs, 2):
        if one.resolve() == other.resolve():
            raise InputError(f"{one} is named for two outputs")


@contextmanager
def open_outputs(outputs: OutputFiles, recording: Recording) -> Iterator[Sink]:
    """After Ctrl-C the files are closed under other names, so that none passes for complete."""
    paths = outputs.paths
    refuse_overwriting(paths.values(), recording.inputs)
    for path in paths.values():
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a regular file; name a file to write")
    written = 0

    def write(result: Result) -> None:
        nonlocal written
        for sink in sinks:
            sink(result)
        written += 1

    with ExitStack() as naming, ExitStack() as files:
        partials = {kind: naming.enter_context(written_whole(path)) for kind, path in paths.items()}
        sinks = [files.enter_context(_SINKS[kind](partials[kind], recording)) for kind in paths]
        try:
            yield write
        except KeyboardInterrupt:
            if written:
                files.close()
                for kind, path in paths.items():
                    kept = partials[kind].replace(path.with_stem(f"{path.stem}.interrupted"))
                    log.warning("the first %d frames are in %s", written, kept)
            raise


@contextmanager
def _detections(path: Path, recording: Recording) -> Iterator[Sink]:
    with result_file(path) as file:
        yield lambda r: file.add(r.frame, detection_records(r.detections, r.frame))


@contextmanager
def _tracks(path: Path, recording: Recording) -> Iterator[Sink]:
    with result_file(path) as file:
        yield lambda r: file.add(r.frame, tracking_records(r.tracks, r.frame))


@contextmanager
def _video(path: Path, recording: Recording) -> Iterator[Sink]:
    from sparse4d_ros.drawing.video import write_video  # loads FFmpeg

    with write_video(path) as video:
        yield lambda r: video.add(draw_overview(r.frame, r.tracks), r.frame.stamp_ns)


@contextmanager
def _bag(path: Path, recording: Recording) -> Iterator[Sink]:
    """The node's topics, and the ego pose to show them by."""
    make, scene = MessageMaker(bag_types), MarkerScene()
    boxes = ResultMessages(make)

    def write(result: Result) -> None:
        frame, names = result.frame, recording.frame_names
        if result.warming_up:
            scene.clear()
            bag.begin_sequence(frame.stamp_ns)
        header = make.header(frame.stamp_ns, names[-1])
        markers = scene.update(result.tracks, frame.fixed_from_base, frame.stamp_ns)
        messages = {
            "/tf": make.tf_message(ego_links(frame, names)),
            "/sparse4d/detections": boxes.detection_array(result.detections, header),
            "/sparse4d/tracks": boxes.track_array(result, result.tracks, header),
            "/sparse4d/markers": marker_array(markers, header, bag_types),
        }
        for topic, message in messages.items():
            bag.write(topic, frame.stamp_ns, message)

    with write_bag(path) as bag:
        yield write


_SINKS = {"detections": _detections, "tracks": _tracks, "bag": _bag, "video": _video}
