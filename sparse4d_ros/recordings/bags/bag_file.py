"""One file of a bag as a list of blocks, so that damage costs only the block that it is in."""

import logging
import mmap
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import BinaryIO, NamedTuple

from sparse4d_ros.recordings.bags.topics import Record, Topic

log = logging.getLogger(__name__)

BLOCK_BYTES = 1 << 18  # of messages that their file does not put into chunks


class Row(NamedTuple):
    log_ns: int
    channel: int
    data: bytes


class Block(NamedTuple):
    """Messages that are read together."""

    first_ns: int
    last_ns: int
    start: int  # these two are bytes, or in a database, row numbers
    end: int
    channels: Collection[int]  # empty if they are not known


class BagFile(ABC):
    """`shown` is the user's file, of which `path` may be an unpacked copy."""

    def __init__(self, path: Path, shown: Path) -> None:
        self.path, self.shown = path, shown
        self.topics: dict[int, Topic] = {}
        self.counts = Counter[int]()
        self.blocks: list[Block] = []
        self._damaged: set[int] = set()
        self._block_bytes = 0
        self._index()
        if lost := sum(n for channel, n in self.counts.items() if channel not in self.topics):
            log.warning("%s: skipping %d messages whose topic's name is damaged", shown, lost)

    def records(self, block: Block, channels: Collection[int]) -> list[Record]:
        try:
            rows = self._read(block, channels)
        except (FileNotFoundError, PermissionError):
            raise
        except Exception as error:  # each format and compressor has its own kinds
            self._report(block.start, block.first_ns, block.last_ns, error)
            return []
        return [
            Record(r.log_ns, self.topics[r.channel], r.data) for r in rows if r.channel in channels
        ]

    @abstractmethod
    def _index(self) -> None:
        """Fill in the topics, the counts and the blocks."""

    @abstractmethod
    def _read(self, block: Block, channels: Collection[int]) -> Iterable[Row]:
        """The block's messages, at least those of these channels."""

    def _add(self, start: int, end: int, size: int, rows: list[Row]) -> None:
        """Index these messages, in the last block if that is small and ends where they start."""
        times, channels = [row.log_ns for row in rows], {row.channel for row in rows}
        self.counts.update(row.channel for row in rows)
        self._block_bytes += size
        if self.blocks and self.blocks[-1].end == start and self._block_bytes <= BLOCK_BYTES:
            last = self.blocks.pop()
            start, times = last.start, [last.first_ns, last.last_ns, *times]
            channels.update(last.channels)
        else:
            self._block_bytes = size
        self.blocks.append(Block(min(times), max(times), start, end, tuple(channels)))

    def _report(self, place: int, first_ns: int, last_ns: int, cause: object) -> None:
        if place not in self._damaged:
            self._damaged.add(place)
            log.warning(
                "%s is damaged: skipping what it holds from log time %.3f to %.3f (%s)",
                *(self.shown, first_ns / 1e9, last_ns / 1e9, cause),
            )

    def _report_gaps(self, gaps: dict[int, object], unit: str) -> None:
        """`gaps` are the places where indexing met damage, each with its cause."""
        for place, cause in gaps.items() if self.blocks else ():
            before = [block.last_ns for block in self.blocks if block.start < place]
            after = next((block.first_ns for block in self.blocks if block.start > place), None)
            if after is not None:
                self._report(place, before[-1] if before else after, after, cause)
            elif place == max(gaps):
                seconds = (max(before) - min(block.first_ns for block in self.blocks)) / 1e9
                log.warning(
                    "%s is cut short at %s %d: using its first %.1f s, to log time %.3f",
                    *(self.shown, unit, place, seconds, max(before) / 1e9),
                )


class RecordFile(BagFile):
    """MCAP and ROS 1 bags: one record after another, most of them chunks of further records."""

    CHUNK: re.Pattern[bytes]  # a chunk up to its contents

    @abstractmethod
    def _record_size(self, file: BinaryIO) -> int:
        """Of the record that begins here. 0 at the format's own end mark."""

    @abstractmethod
    def _parse(self, record: bytes) -> list[Row]:
        """Its messages. Any topic that it defines is noted."""

    @abstractmethod
    def _message_pattern(self) -> bytes:
        """How a message begins."""

    def _read(self, block: Block, channels: Collection[int]) -> list[Row]:
        with self.path.open("rb") as file:
            return self._parse_range(file, block.start, block.end)

    def _parse_range(self, file: BinaryIO, start: int, end: int) -> list[Row]:
        rows = []
        while start < end:
            record = self._record_at(file, start, end)
            rows += self._parse(record)
            start += len(record)
        return rows

    def _record_at(self, file: BinaryIO, start: int, limit: int) -> bytes:
        file.seek(start)
        size = self._record_size(file)
        if start + size > limit:
            raise EOFError("a record has a wrong length")
        file.seek(start)
        return file.read(size)

    def _scan(self, offset: int) -> None:
        """Index a file that has no index, or lost it, by reading all of it."""
        size, gaps = self.path.stat().st_size, dict[int, object]()
        with self.path.open("rb") as file:
            while offset < size:
                try:
                    if not (record := self._record_at(file, offset, size)):
                        break
                    if rows := self._parse(record):
                        self._add(offset, offset + len(record), len(record), rows)
                    offset += len(record)
                except Exception as error:  # each compressor has its own kinds
                    offset = self._resume(file, offset, error, gaps) or size
        self._report_gaps(gaps, "byte")

    def _resume(
        self, file: BinaryIO, offset: int, error: Exception, gaps: dict[int, object]
    ) -> int:
        """Where to read on after damage, or 0 if nothing whole follows."""
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            found = self.CHUNK.search(data, offset + 1)
            if (
                not found
                and isinstance(error, EOFError)
                and (cut := self.CHUNK.match(data, offset))
            ):
                return cut.end()  # the last chunk is unfinished, but may hold whole messages
            gaps[offset] = error
            found = found or re.compile(self._message_pattern(), re.DOTALL).search(data, offset + 1)
            return found.start() if found else 0
