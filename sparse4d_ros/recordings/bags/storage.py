"""A bag's files, told apart by their first bytes, as one stream of messages in log order."""

import heapq
import logging
import re
from collections import Counter
from collections.abc import Collection, Generator, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

import zstandard

from sparse4d_ros.errors import InputError
from sparse4d_ros.recordings.bags import mcap_file, ros1_file, sqlite_file
from sparse4d_ros.recordings.bags.bag_file import BagFile
from sparse4d_ros.recordings.bags.topics import Kind, Record, Topic

log = logging.getLogger(__name__)

_BAG_FILE = re.compile(r"[^.].*\.(mcap|db3|bag|bag\.active)(\.zstd?)?")
_FORMATS: dict[bytes, type[BagFile]] = {
    mcap_file.MAGIC: mcap_file.McapFile,
    ros1_file.MAGIC: ros1_file.Ros1File,
    sqlite_file.MAGIC: sqlite_file.SqliteFile,
}


class Storage:
    """Whatever is whole is read. What is not is skipped, with a warning."""

    def __init__(self, path: Path) -> None:
        self.paths = _files_of(path)
        self._unpacked: list[TemporaryDirectory[str]] = []
        self._undecodable: set[Topic] = set()
        self._files: list[BagFile] = []
        faults = []
        for part in self.paths:
            try:
                self._files.append(self._open(part, shown=part))
            except InputError as error:
                faults.append(error)
        if not self._files:
            raise faults[0]
        for fault in faults:
            log.warning("skipping a file: %s", fault)
        self.counts = Counter[Topic]()
        for file in self._files:
            for channel, topic in file.topics.items():
                self.counts[topic] += file.counts[channel]

    def names(self, kind: Kind) -> list[str]:
        return list(dict.fromkeys(topic.name for topic in self.counts if topic.kind is kind))

    def count(self, name: str) -> int:
        return sum(count for topic, count in self.counts.items() if topic.name == name)

    def records(self, topics: Collection[Topic]) -> Iterator[Record]:
        """The topics' messages from all files, in log order and not yet decoded."""
        blocks = []
        for file in self._files:
            ids = {channel for channel, topic in file.topics.items() if topic in topics}
            blocks += [(b, file, ids) for b in file.blocks if ids.intersection(b.channels or ids)]
        waiting: list[tuple[int, int, int, Record]] = []  # blocks may overlap in time
        for order, (block, file, ids) in enumerate(sorted(blocks, key=lambda b: b[0].first_ns)):
            while waiting and waiting[0][0] <= block.first_ns:
                yield heapq.heappop(waiting)[-1]
            for index, record in enumerate(file.records(block, ids)):
                heapq.heappush(waiting, (record.log_ns, order, index, record))
        yield from (entry[-1] for entry in sorted(waiting))

    def messages(self, names: Collection[str]) -> Generator[tuple[int, Topic, Any], None, None]:
        """Log time, topic and message. One that does not decode is skipped, with a warning."""
        topics = {topic for topic in self.counts if topic.name in names and topic.kind}
        for log_ns, topic, data in self.records(topics):
            try:
                message = topic.decode(data)
            except Exception as error:  # each serialisation has its own kinds
                if topic not in self._undecodable:
                    log.warning("skipping messages on %s that do not decode: %s", topic.name, error)
                self._undecodable.add(topic)
            else:
                yield log_ns, topic, message

    def _open(self, path: Path, shown: Path) -> BagFile:
        with path.open("rb") as stream:
            start = stream.read(16)
        if start.startswith(zstandard.FRAME_HEADER):
            return self._open(self._unpack(path, shown), shown)
        kind = next((kind for magic, kind in _FORMATS.items() if start.startswith(magic)), None)
        if kind is None:
            what = "neither MCAP, sqlite3 nor ROS 1's format" if start else "empty or cut short"
            raise InputError(f"{shown} is not a bag: it is {what}")
        try:
            file = kind(path, shown)
        except Exception as error:  # each format has its own kinds
            raise InputError(f"{shown} is damaged: {error}") from None
        if not file.blocks:
            raise InputError(f"{shown} holds no message that can be read")
        return file

    def _unpack(self, path: Path, shown: Path) -> Path:
        self._unpacked.append(TemporaryDirectory(prefix="sparse4d-"))
        unpacked = Path(self._unpacked[-1].name, path.stem)
        try:
            with path.open("rb") as source, unpacked.open("wb") as target:
                zstandard.ZstdDecompressor().copy_stream(source, target)
        except zstandard.ZstdError as error:
            log.warning("%s is damaged: using as much as can be unpacked (%s)", shown, error)
        except OSError as error:
            cause = f"{error.strerror}, unpacking into {gettempdir()} (TMPDIR chooses the folder)"
            raise OSError(error.errno, cause, str(shown)) from None
        return unpacked


def _files_of(path: Path) -> list[Path]:
    """metadata.yaml is often missing or stale. It only keeps other files in the folder out."""
    if path.name == "metadata.yaml":
        path = path.parent
    if not path.is_dir():
        return [path]
    files = sorted(f for f in path.iterdir() if f.is_file() and _BAG_FILE.fullmatch(f.name))
    files = [file for file in files if file.with_suffix("") not in files]  # packed and unpacked
    if not files:
        raise InputError(
            f"{path} is neither a bag nor a dataroot: "
            "it has no .mcap, .db3 or .bag file, and no folder of tables like v1.0-mini"
        )
    metadata = path / "metadata.yaml"
    listing = metadata.read_bytes() if metadata.is_file() else b""
    stems = {_split_stem(file) for file in files if file.name.encode() in listing}
    return [file for file in files if _split_stem(file) in stems] or files


def _split_stem(file: Path) -> str:
    return re.sub(r"_\d+\.", ".", file.name)
