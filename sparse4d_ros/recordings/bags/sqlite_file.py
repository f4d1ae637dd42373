"""A ROS 2 bag in sqlite3. Its rows are read by number, which needs no index to be sound."""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from sparse4d_ros.recordings.bags.bag_file import BagFile, Block, Row
from sparse4d_ros.recordings.bags.topics import Topic, topic_name

MAGIC = b"SQLite"
MAX_BATCH = 4096  # rows
MAX_PROBES = 5000  # for the end of a damaged stretch; with growing steps, 125,000 rows


class SqliteFile(BagFile):
    def _index(self) -> None:
        with self._database() as database:
            definitions = {}
            with suppress(sqlite3.DatabaseError):  # before Iron, there is no such table
                columns = "topic_type, CAST(encoded_message_definition AS BLOB)"
                definitions = dict(database.execute(f"SELECT {columns} FROM message_definitions"))
            rows = database.execute("SELECT id, name, type, serialization_format FROM topics")
            for id_, name, kind, encoding in rows:
                self.topics[id_] = Topic(
                    topic_name(name), kind, encoding, definitions.get(kind, b"")
                )
            gaps: dict[int, object] = {}
            for id_, log_ns, channel, size in _sound_rows(database, gaps):
                self._add(id_, id_ + 1, size, [Row(log_ns, channel, b"")])
        self._report_gaps(gaps, "message")

    def _read(self, block: Block, channels: Collection[int]) -> list[Row]:
        wanted = f"topic_id IN ({', '.join(map(str, channels))})"
        query = f"SELECT timestamp, topic_id, data FROM messages WHERE id = ? AND {wanted}"
        rows: list[Row] = []
        with self._database() as database:
            for id_ in range(block.start, block.end):
                try:
                    rows += map(Row._make, database.execute(query, [id_]))
                except sqlite3.DatabaseError as error:
                    self._report(block.start, block.first_ns, block.last_ns, error)
        return rows

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        has_journal = self.path.with_name(f"{self.path.name}-wal").exists()  # after a power loss
        uri = f"{self.path.absolute().as_uri()}?{'mode=ro' if has_journal else 'immutable=1'}"
        with closing(sqlite3.connect(uri, uri=True)) as database:
            database.text_factory = lambda text: text.decode(errors="replace")
            # This writes nothing. It lets SQLite open a file that is shorter than its header says.
            database.execute("PRAGMA writable_schema = ON")
            yield database


def _sound_rows(database: sqlite3.Connection, gaps: dict[int, object]) -> Iterator[Any]:
    """All that can be read. Where each damaged stretch begins is noted in `gaps`."""
    columns = "id, timestamp, topic_id, length(data)"
    query = f"SELECT {columns} FROM messages WHERE id >= ? ORDER BY id LIMIT ?"
    next_id, batch, probes = 0, MAX_BATCH, 0
    while probes < MAX_PROBES:
        try:
            rows = database.execute(query, (next_id, batch)).fetchall()
            if not rows:
                return
            if rows[-1][0] < next_id or any(type(x) is not int for row in rows for x in row):
                raise sqlite3.DatabaseError("a row is malformed")
        except sqlite3.DatabaseError as error:
            if batch == 1:
                if not probes:
                    gaps[next_id] = error
                next_id, probes = next_id + 1 + probes // 100, probes + 1
            batch = 1
        else:
            yield from rows
            next_id, batch, probes = rows[-1][0] + 1, min(2 * batch, MAX_BATCH), 0
