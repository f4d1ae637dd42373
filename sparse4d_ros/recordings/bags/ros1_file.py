"""A ROS 1 bag, by its own index if that is sound."""

import re
from io import BytesIO
from typing import BinaryIO

from rosbags.rosbag1.reader import Header, Reader, RecordType, decompressors, read_uint32
from rosbags.typesys.msg import normalize_msgtype

from sparse4d_ros.recordings.bags.bag_file import Block, RecordFile, Row
from sparse4d_ros.recordings.bags.topics import Topic, topic_name

MAGIC = b"#ROSBAG V2.0\n"
_MAX_HEADER_BYTES = 4096
_CHUNK_FIELD = rb"\0{3}(?:.\0{3}compression=|\x04\0{3}op=\x05)"


class Ros1File(RecordFile):
    # A record is a header's length, its fields in any order, and the data's length and bytes.
    # A chunk's header has 40 or 41 bytes, which as characters are ( and ).
    CHUNK = re.compile(
        rb"(?:\((?=%s).{47}|\)(?=%s).{48})" % (_CHUNK_FIELD, _CHUNK_FIELD), re.DOTALL
    )

    def _index(self) -> None:
        try:
            with Reader(self.path) as reader:
                for each in reader.connections:
                    self._note(each.id, each.topic, each.msgtype, each.msgdef.data)
                for info in reader.chunk_infos:
                    chunk, counts = reader.chunks[info.pos], info.connection_counts
                    place = info.pos, chunk.datapos + chunk.datasize
                    self.blocks.append(Block(info.start_time, info.end_time, *place, tuple(counts)))
                    self.counts.update(counts)
        except Exception:  # damage takes many forms
            self._scan(len(MAGIC))

    def _record_size(self, file: BinaryIO) -> int:
        header_size = read_uint32(file)
        if not 0 < header_size < _MAX_HEADER_BYTES:
            raise ValueError("a record has no header")
        file.seek(header_size, 1)
        return 8 + header_size + read_uint32(file)

    def _parse(self, record: bytes) -> list[Row]:
        stream = BytesIO(record)
        header = Header.read(stream)
        kind = RecordType(header.get_uint8("op"))
        if kind is RecordType.CONNECTION:
            details = Header.read(stream)
            texts = details.get_string("type"), details.get_string("message_definition")
            self._note(header.get_uint32("conn"), header.get_string("topic"), *texts)
        data = record[stream.tell() + 4 :]
        if kind is RecordType.CHUNK:
            data = decompressors[header.get_string("compression")](data)
            if len(data) != header.get_uint32("size"):
                raise ValueError("a chunk has a wrong length")
            return self._parse_range(BytesIO(data), 0, len(data))
        if kind is RecordType.MSGDATA:
            return [Row(header.get_time("time"), header.get_uint32("conn"), data)]
        return []

    def _note(self, channel: int, name: str, kind: str, definition: str) -> None:
        topic = Topic(topic_name(name), normalize_msgtype(kind), "ros1", definition.encode())
        self.topics.setdefault(channel, topic)

    def _message_pattern(self) -> bytes:
        return rb"&\0{3}(?:\t\0{3}conn=|\x04\0{3}op=\x02)"
