"""A bag's files, told apart by their first bytes, as one stream of messages in log order."""

import heapq
import logging
import re
import sqlite3
from collections import Counter
from collections.abc import Collection, Generator, Iterator
from contextlib import closing, contextmanager
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import zstandard
from rosbags import rosbag1

from sparse4d_ros.errors import InputError
from sparse4d_ros.recordings.bags.mcap_file import MAGIC, McapFile
from sparse4d_ros.recordings.bags.topics import Kind, Record, Topic, topic_name

log = logging.getLogger(__name__)

_BAG_FILE = re.compile(r"[^.].*\.(mcap|db3|bag)(\.zstd?)?")


class SqliteFile:
    def __init__(self, path: Path) -> None:
        has_journal = path.with_name(f"{path.name}-wal").exists()  # left by a power loss
        self._uri = f"{path.absolute().as_uri()}?{'mode=ro' if has_journal else 'immutable=1'}"
        definitions = {}
        if list(self._query("SELECT 1 FROM sqlite_master WHERE name = 'message_definitions'")):
            columns = "topic_type, CAST(encoded_message_definition AS BLOB)"
            definitions = dict(self._query(f"SELECT {columns} FROM message_definitions"))
        rows = self._query("SELECT id, name, type, serialization_format FROM topics")
        self._topics = {
            id_: Topic(topic_name(name), type_name, encoding, definitions.get(type_name, b""))
            for id_, name, type_name, encoding in rows
        }
        counts = dict(self._query("SELECT topic_id, count(*) FROM messages GROUP BY topic_id"))
        self.counts = Counter[Topic]()
        for id_, topic in self._topics.items():
            self.counts[topic] += counts.get(id_, 0)
        [(self.start_ns,)] = self._query("SELECT coalesce(min(timestamp), 0) FROM messages")

    def records(self, topics: Collection[Topic]) -> Iterator[Record]:
        ids = ", ".join(str(int(id_)) for id_, topic in self._topics.items() if topic in topics)
        rows = f"SELECT timestamp, topic_id, data FROM messages WHERE topic_id IN ({ids})"
        for log_ns, id_, data in self._query(f"{rows} ORDER BY timestamp"):
            yield Record(log_ns, self._topics[id_], data)

    def _query(self, sql: str) -> Iterator[Any]:
        with closing(sqlite3.connect(self._uri, uri=True, check_same_thread=False)) as database:
            yield from database.execute(sql)


class Ros1File:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.counts = Counter[Topic]()
        with rosbag1.Reader(path) as reader:
            self._topics = {
                c.id: Topic(topic_name(c.topic), c.msgtype, "ros1", c.msgdef.data.encode())
                for c in reader.connections
            }
            for connection in reader.connections:
                self.counts[self._topics[connection.id]] += connection.msgcount
            self.start_ns = reader.start_time

    def records(self, topics: Collection[Topic]) -> Iterator[Record]:
        with rosbag1.Reader(self._path) as reader:
            wanted = [c for c in reader.connections if self._topics[c.id] in topics]
            for connection, log_ns, data in reader.messages(wanted):
                yield Record(log_ns, self._topics[connection.id], data)


BagFile: TypeAlias = McapFile | SqliteFile | Ros1File


class Storage:
    def __init__(self, path: Path) -> None:
        self.paths = _files_of(path)
        self._unpacked: list[TemporaryDirectory[str]] = []
        self._files = {file: self._open(file) for file in self.paths}
        self.counts = Counter[Topic]()
        for file in self._files.values():
            self.counts.update(file.counts)

    def names(self, kind: Kind) -> list[str]:
        return list(dict.fromkeys(topic.name for topic in self.counts if topic.kind is kind))

    def count(self, name: str) -> int:
        return sum(count for topic, count in self.counts.items() if topic.name == name)

    def records(self, topics: Collection[Topic]) -> Iterator[Record]:
        """The topics' messages from all files, in log order and not yet decoded."""
        streams = (self._records(path, topics) for path in self._files)
        for log_ns, topic, data in heapq.merge(*streams, key=itemgetter(0)):
            if topic is not None:
                yield Record(log_ns, topic, data)

    def messages(self, names: Collection[str]) -> Generator[tuple[int, Topic, Any], None, None]:
        """Log time, topic and message. One that does not decode is skipped, with a warning."""
        topics = {topic for topic in self.counts if topic.name in names and topic.kind}
        warned = set()
        for log_ns, topic, data in self.records(topics):
            try:
                message = topic.decode(data)
            except Exception as error:  # each serialisation has its own kinds
                if topic not in warned:
                    log.warning("skipping messages on %s that do not decode: %s", topic.name, error)
                warned.add(topic)
            else:
                yield log_ns, topic, message

    def _records(
        self, path: Path, topics: Collection[Topic]
    ) -> Iterator[tuple[int, Topic | None, bytes]]:
        file = self._files[path]
        if wanted := {topic for topic in topics if file.counts[topic]}:
            yield file.start_ns, None, b""  # so that a split is not opened before its time
            with _damage_explained(path):
                yield from file.records(wanted)

    def _open(self, path: Path) -> BagFile:
        with path.open("rb") as file:
            start = file.read(16)
        with _damage_explained(path):
            if start.startswith(zstandard.FRAME_HEADER):
                return self._open(self._unpack(path))
            for magic, kind in (MAGIC, McapFile), (b"SQLite", SqliteFile), (b"#ROSBAG", Ros1File):
                if start.startswith(magic):
                    return kind(path)
        raise InputError(f"{path} is not a bag: it is neither MCAP, sqlite3 nor ROS 1's format")

    def _unpack(self, path: Path) -> Path:
        self._unpacked.append(TemporaryDirectory(prefix="sparse4d-"))
        unpacked = Path(self._unpacked[-1].name, path.stem)
        with path.open("rb") as source, unpacked.open("wb") as target:
            zstandard.ZstdDecompressor().copy_stream(source, target)
        return unpacked


@contextmanager
def _damage_explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError):
        raise
    except Exception as error:  # three formats and three compressors, each with its own kinds
        raise InputError(f"{path} is damaged: {error}") from None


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
