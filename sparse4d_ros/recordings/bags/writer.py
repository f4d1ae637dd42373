"""An MCAP file that ROS 2 and Foxglove open."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mcap.writer import CompressionType, Writer

from sparse4d_ros.files import written_whole
from sparse4d_ros.recordings.bags.message_types import typestore

PAUSE_BETWEEN_LAPS_NS = 3_000_000_000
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
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._schemas: dict[str, int] = {}
        self._channels: dict[str, int] = {}
        self._log_ns = self._shift_ns = 0

    def begin_sequence(self, stamp_ns: int) -> None:
        """If stamps start over, log times carry on, so that the laps are not shuffled together."""
        if stamp_ns + self._shift_ns <= self._log_ns:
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

    def _schema(self, name: str) -> int:
        if name not in self._schemas:
            text, _ = typestore().generate_msgdef(name, ros_version=2)
            self._schemas[name] = self._writer.register_schema(name, "ros2msg", text.encode())
        return self._schemas[name]


@contextmanager
def write_bag(path: Path) -> Iterator[BagWriter]:
    """The file takes its name once it is complete."""
    with written_whole(path) as partial, partial.open("wb") as file:
        writer = Writer(file, compression=CompressionType.ZSTD)
        writer.start(profile="ros2", library="sparse4d_ros")
        yield BagWriter(writer)
        writer.finish()
