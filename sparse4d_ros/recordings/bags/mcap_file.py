"""An MCAP file, read in log order a chunk at a time, even if it has lost its index."""

import logging
import struct
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from mcap.exceptions import McapError
from mcap.reader import NonSeekingReader, SeekingReader
from mcap.records import Channel, Chunk, ChunkIndex, McapRecord, Message, Schema
from mcap.stream_reader import StreamReader, breakup_chunk
from mcap.summary import Summary
from zstandard import ZstdError

from sparse4d_ros.recordings.bags.topics import Record, Topic, topic_name

log = logging.getLogger(__name__)

MAGIC = b"\x89MCAP0\r\n"
_DAMAGE = (McapError, ZstdError, RuntimeError, ValueError, struct.error)


class McapFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._counts = Counter[int]()
        self.start_ns = self._end_ns = 0
        with path.open("rb") as file:
            self._summary = self._own_summary(file) or self._rebuild_summary(file)
        self._topics = {id_: self._topic(c) for id_, c in self._summary.channels.items()}
        self.counts = Counter[Topic]()
        for id_, topic in self._topics.items():
            self.counts[topic] += self._counts[id_]

    def records(self, topics: Collection[Topic]) -> Iterator[Record]:
        names = {
            c.topic for id_, c in self._summary.channels.items() if self._topics[id_] in topics
        }
        with self._path.open("rb") as file:
            if self._summary.chunk_indexes:
                found = _IndexedReader(file, self._summary).iter_messages(names)
            else:
                in_file_order = NonSeekingReader(file).iter_messages(log_time_order=False)
                found = islice(in_file_order, self._counts.total())
            for _, channel, message in found:
                if (topic := self._topics[channel.id]) in topics:
                    yield Record(message.log_time, topic, message.data)

    def _topic(self, channel: Channel) -> Topic:
        schema = self._summary.schemas.get(channel.schema_id)
        type_name, definition = (schema.name, schema.data) if schema else ("", b"")
        return Topic(topic_name(channel.topic), type_name, channel.message_encoding, definition)

    def _own_summary(self, file: BinaryIO) -> Summary | None:
        file.seek(-len(MAGIC), 2)
        if file.read() != MAGIC:
            return None
        file.seek(0)
        with suppress(*_DAMAGE):
            summary = SeekingReader(file).get_summary()
            if summary and summary.schemas and summary.channels and summary.statistics:
                self._counts.update(summary.statistics.channel_message_counts)
                self.start_ns = summary.statistics.message_start_time
                return summary
        return None

    def _rebuild_summary(self, file: BinaryIO) -> Summary:
        summary, offset = Summary(), 0
        file.seek(0)
        size = self._path.stat().st_size
        try:
            for record in StreamReader(file, emit_chunks=True, record_size_limit=size).records:
                if isinstance(record, Chunk):
                    self._index_chunk(summary, record, offset)
                else:
                    self._note(summary, record)
                offset = file.tell()
        except _DAMAGE:
            log.warning(
                "%s is cut short at byte %d: using its first %.1f s, to log time %.3f",
                *(self._path, offset, (self._end_ns - self.start_ns) / 1e9, self._end_ns / 1e9),
            )
        return summary

    def _index_chunk(self, summary: Summary, chunk: Chunk, offset: int) -> None:
        records = breakup_chunk(chunk, validate_crc=True)
        for record in records:
            self._note(summary, record)
        channels = {record.channel_id: 0 for record in records if isinstance(record, Message)}
        index = ChunkIndex(
            chunk_start_offset=offset,
            message_start_time=chunk.message_start_time,
            message_end_time=chunk.message_end_time,
            message_index_offsets=channels,
            compression=chunk.compression,
            compressed_size=len(chunk.data),
            uncompressed_size=chunk.uncompressed_size,
            chunk_length=0,  # this and the next are never read
            message_index_length=0,
        )
        summary.chunk_indexes.append(index)

    def _note(self, summary: Summary, record: McapRecord) -> None:
        if isinstance(record, Schema):
            summary.schemas[record.id] = record
        elif isinstance(record, Channel):
            summary.channels[record.id] = record
        elif isinstance(record, Message):
            self.start_ns = min(self.start_ns, record.log_time) if self._counts else record.log_time
            self._end_ns = max(self._end_ns, record.log_time)
            self._counts[record.channel_id] += 1


class _IndexedReader(SeekingReader):
    """Left to itself, the library sorts a file without an index in memory."""

    def __init__(self, file: BinaryIO, summary: Summary) -> None:
        super().__init__(file, validate_crcs=True)
        self._given_summary = summary

    def get_summary(self) -> Summary:
        return self._given_summary
