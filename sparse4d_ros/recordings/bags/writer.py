"""An MCAP file that ROS 2 and Foxglove open."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from mcap.reader import make_reader
from mcap.writer import CompressionType, Writer

from sparse4d_ros.files import Recogniser, written_in_parts
from sparse4d_ros.recordings.bags.message_types import typestore

LIBRARY = "sparse4d_ros"
PAUSE_BETWEEN_LAPS_NS = 3_000_000_000
LONGEST_PAUSE_NS = 30_000_000_000
# Reliable and transient local, in the spelling that every rosbag2 since Foxy reads.
_LATCHED = """\
- history: 1
  depth: 100
  reliability: 1
  durability: 1
  deadline: {sec: 0, nsec: 0}
  lifespan: {sec: 0, nsec: 0}
  liveliness: 1
  liveliness_lease_duration: {sec: 0, nsec: 0}
  avoid_ros_namespace_conventions: false
"""


class BagWriter:
    def __init__(self, path: Path) -> None:
        self._file = path.open("wb")
        self._writer = Writer(self._file, compression=CompressionType.ZSTD)
        self._writer.start(profile="ros2", library=LIBRARY)
        self._schemas: dict[str, int] = {}
        self._channels: dict[str, int] = {}
        self._log_ns = self._shift_ns = 0

    @property
    def is_readable(self) -> bool:
        """MCAP that is cut short can be read as far as it goes."""
        return bool(self._channels)

    def begin_sequence(self, stamp_ns: int) -> None:
        """Log times carry on where stamps start over or leap ahead. Laps would be shuffled
        together otherwise, and `ros2 bag play` would sleep through the days between scenes."""
        if self._log_ns and not 0 < stamp_ns + self._shift_ns - self._log_ns <= LONGEST_PAUSE_NS:
            self._shift_ns = self._log_ns - stamp_ns + PAUSE_BETWEEN_LAPS_NS

    def write(self, topic: str, stamp_ns: int, message: Any) -> None:
        type_name, log_ns = message.__msgtype__, stamp_ns + self._shift_ns
        if topic not in self._channels:
            qos = {"offered_qos_profiles": _LATCHED if topic == "/tf_static" else ""}
            schema = self._schema(type_name)
            self._channels[topic] = self._writer.register_channel(topic, "cdr", schema, qos)
        data = bytes(typestore().serialize_cdr(message, type_name))
        self._writer.add_message(self._channels[topic], log_ns, data, log_ns)
        self._log_ns = max(self._log_ns, log_ns)

    def finish(self) -> None:
        with self._file:
            self._writer.finish()

    def _schema(self, name: str) -> int:
        if name not in self._schemas:
            text, _ = typestore().generate_msgdef(name, ros_version=2)
            self._schemas[name] = self._writer.register_schema(name, "ros2msg", text.encode())
        return self._schemas[name]


def write_bag(path: Path, replaces: Recogniser | None = None) -> AbstractContextManager[BagWriter]:
    return written_in_parts(path, BagWriter, replaces)


def topics_written(path: Path) -> set[str]:
    """The topics of a bag that a BagWriter wrote, and none for any other."""
    with path.open("rb") as file:
        reader = make_reader(file)
        summary = reader.get_summary() if reader.get_header().library == LIBRARY else None
    return {channel.topic for channel in summary.channels.values()} if summary else set()
