"""The files that a run writes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import NamedTuple, TypeAlias

from sparse4d_ros.drawing.markers import MarkerScene, marker_array
from sparse4d_ros.drawing.overview import draw_overview
from sparse4d_ros.drawing.video import is_our_video, write_video
from sparse4d_ros.errors import InputError
from sparse4d_ros.files import Recogniser, check_output, full_disk_named
from sparse4d_ros.geometry.results import Result
from sparse4d_ros.messages.maker import MessageMaker
from sparse4d_ros.messages.results import ResultMessages
from sparse4d_ros.messages.standard_topics import ego_links
from sparse4d_ros.recordings.bags.message_types import bag_types
from sparse4d_ros.recordings.bags.writer import topics_written, write_bag
from sparse4d_ros.recordings.nuscenes.result_files import (
    Record,
    detection_records,
    is_result_file,
    result_file,
    tracking_records,
)
from sparse4d_ros.recordings.opening import Recording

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


def check_outputs(outputs: OutputFiles, inputs: Sequence[Path]) -> None:
    for kind, path in outputs.paths.items():
        check_output(path, _FORMATS[kind].replaces, inputs)
    for one, other in combinations(outputs.paths.values(), 2):
        if one.resolve() == other.resolve():
            raise InputError(f"{one} is named for two outputs")


@contextmanager
def open_outputs(outputs: OutputFiles, recording: Recording) -> Iterator[Sink]:
    def write(result: Result) -> None:
        for path, sink in sinks.items():
            with full_disk_named(path):
                sink(result)

    with ExitStack() as files:
        paths = outputs.paths.items()
        sinks = {
            path: files.enter_context(_FORMATS[kind].open(path, recording)) for kind, path in paths
        }
        yield write


@contextmanager
def _detections(path: Path, recording: Recording) -> Iterator[Sink]:
    with result_file(path, "detection", _inputs(recording)) as file:
        yield lambda r: file.add(r.frame, detection_records(r.detections, r.frame), _warnings(r))


@contextmanager
def _tracks(path: Path, recording: Recording) -> Iterator[Sink]:
    with result_file(path, "tracking", _inputs(recording)) as file:
        yield lambda r: file.add(r.frame, tracking_records(r.tracks, r.frame), _warnings(r))


def _inputs(recording: Recording) -> list[str]:
    kinds = (kind for kind, _ in recording.rig.range_sensors.values())
    return ["camera", *(kind.replace("objects", "external") for kind in kinds)]


def _warnings(result: Result) -> Record | None:
    found = {"left_out": result.left_out, "faults": result.faults}
    return found if any(found.values()) else None


@contextmanager
def _video(path: Path, recording: Recording) -> Iterator[Sink]:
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
            "/sparse4d/forecasts": boxes.forecast_array(result.tracks, header),
            "/sparse4d/markers": marker_array(markers, header, bag_types),
        }
        for topic, message in messages.items():
            bag.write(topic, frame.stamp_ns, message)

    with write_bag(path, _is_result_bag) as bag:
        yield write


def _is_result_bag(path: Path) -> bool:
    """`convert` writes bags too, and those are recordings."""
    return "/sparse4d/tracks" in topics_written(path)


class _Format(NamedTuple):
    open: Callable[[Path, Recording], AbstractContextManager[Sink]]
    replaces: Recogniser


_FORMATS = {
    "detections": _Format(_detections, partial(is_result_file, task="detection")),
    "tracks": _Format(_tracks, partial(is_result_file, task="tracking")),
    "bag": _Format(_bag, _is_result_bag),
    "video": _Format(_video, is_our_video),
}
