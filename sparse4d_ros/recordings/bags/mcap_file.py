"""An MCAP file, by its own index if that is sound."""

import re
import struct
import zlib
from contextlib import suppress
from io import BytesIO
from typing import BinaryIO

from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from mcap.records import Channel, Chunk, McapRecord, Message, Schema
from mcap.stream_reader import breakup_chunk
from mcap.summary import Summary

from sparse4d_ros.recordings.bags.bag_file import Block, RecordFile, Row
from sparse4d_ros.recordings.bags.topics import Topic, topic_name

MAGIC = b"\x89MCAP0\r\n"
_PREFIX = struct.Struct("<BQ")  # of every record: its opcode, and the length of the rest
_END = struct.Struct("<QQI8s")  # where the summary and its offsets start, their CRC, MAGIC


class McapFile(RecordFile):
    # The prefix, two times, a size, a CRC, and a compressor's name, or none and the size again.
    CHUNK = re.compile(
        rb"\x06.{4}\0{4}.{16}((?!\0{8}).{8}).{4}(?:\x04\0{3}zstd|\x03\0{3}lz4|\0{4}\1)", re.DOTALL
    )

    def _index(self) -> None:
        self._schemas: dict[int, Schema] = {}
        summary = self._summary()
        if not (
            summary
            and summary.statistics
            and summary.schemas
            and summary.channels
            and summary.chunk_indexes
        ):
            self._scan(len(MAGIC))
            return
        self._note([*summary.schemas.values(), *summary.channels.values()])
        self.counts.update(summary.statistics.channel_message_counts)
        for chunk in summary.chunk_indexes:
            start, times = (
                chunk.chunk_start_offset,
                (chunk.message_start_time, chunk.message_end_time),
            )
            channels = tuple(chunk.message_index_offsets)
            self.blocks.append(Block(*times, start, start + chunk.chunk_length, channels))

    def _summary(self) -> Summary | None:
        with self.path.open("rb") as file, suppress(Exception):  # damage takes many forms
            file.seek(-_END.size, 2)
            start, _, crc, magic = _END.unpack(file.read())
            if magic != MAGIC or not start:
                return None
            file.seek(start)
            if crc in (0, zlib.crc32(file.read()[: -4 - len(MAGIC)])):
                file.seek(0)
                return SeekingReader(file).get_summary()
        return None

    def _record_size(self, file: BinaryIO) -> int:
        opcode, length = _PREFIX.unpack(file.read(_PREFIX.size))
        return 0 if Opcode(opcode) is Opcode.FOOTER else _PREFIX.size + int(length)

    def _parse(self, record: bytes) -> list[Row]:
        if record[0] == Opcode.CHUNK:
            stream = BytesIO(record)
            stream.seek(_PREFIX.size)
            chunk = Chunk.read(ReadDataStream(stream))
            if stream.tell() != len(record):
                raise ValueError("a chunk has a wrong length")
        else:  # the library parses records only from a chunk
            chunk = Chunk("", record, 0, 0, 0, len(record))
        records = breakup_chunk(chunk, validate_crc=True)
        self._note(records)
        return [Row(r.log_time, r.channel_id, r.data) for r in records if isinstance(r, Message)]

    def _note(self, records: list[McapRecord]) -> None:
        for record in records:
            if isinstance(record, Schema):
                self._schemas.setdefault(record.id, record)
            elif isinstance(record, Channel) and record.id not in self.topics:
                schema = self._schemas.get(record.schema_id)
                kind, definition = (schema.name, schema.data) if schema else ("", b"")
                name = topic_name(record.topic)
                self.topics[record.id] = Topic(name, kind, record.message_encoding, definition)

    def _message_pattern(self) -> bytes:
        """The prefix, a channel, a sequence number, and a log time within days of the last."""
        last_ns = self.blocks[-1].last_ns if self.blocks else 0
        return rb"\x05.{3}\0{5}.{6}(?!\0{8}).{6}" + re.escape(struct.pack("<Q", last_ns)[6:])
