"""A bag's topics: what each one carries, and how its bytes become messages."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import zstandard
from mcap.records import Schema
from mcap_protobuf.decoder import DecoderFactory
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from sparse4d_ros.recordings.bags.message_types import typestore

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


class Kind(Enum):
    IMAGE = auto()
    THEORA = auto()
    CAMERA_INFO = auto()
    TRANSFORMS = auto()
    POSE = auto()
    URDF = auto()
    CLOUD = auto()
    RADAR = auto()
    OBJECTS = auto()


_TYPES = {
    Kind.IMAGE: "sensor_msgs/Image sensor_msgs/CompressedImage foxglove/RawImage "
    "foxglove/CompressedImage foxglove/CompressedVideo ffmpeg_image_transport_msgs/FFMPEGPacket",
    Kind.THEORA: "theora_image_transport/Packet",
    Kind.CAMERA_INFO: "sensor_msgs/CameraInfo foxglove/CameraCalibration",
    Kind.TRANSFORMS: "tf2_msgs/TFMessage tf/tfMessage foxglove/FrameTransform "
    "foxglove/FrameTransforms",
    Kind.POSE: "nav_msgs/Odometry geometry_msgs/PoseWithCovarianceStamped "
    "geometry_msgs/PoseStamped foxglove/PoseInFrame",
    Kind.CLOUD: "sensor_msgs/PointCloud2",
    Kind.RADAR: "radar_msgs/RadarScan radar_msgs/RadarTracks",
    Kind.OBJECTS: "vision_msgs/Detection3DArray",
}
_KINDS = {name: kind for kind, names in _TYPES.items() for name in names.split()}


@dataclass(frozen=True)
class Topic:
    name: str
    type: str
    encoding: str  # MCAP's names: cdr, ros1 or protobuf
    definition: bytes = b""

    @cached_property
    def kind(self) -> Kind | None:
        if self.encoding not in ("cdr", "ros1", "protobuf"):
            return None
        name = (
            self.type.replace("/msg/", "/").replace(".", "/").replace("foxglove_msgs", "foxglove")
        )
        if name == "std_msgs/String" and self.name.endswith("/robot_description"):
            return Kind.URDF
        return _KINDS.get(name)

    @property
    def is_static(self) -> bool:
        return self.name.endswith("tf_static")

    def decode(self, data: bytes) -> Any:
        if self.encoding == "cdr" and data[:4] == _ZSTD_MAGIC:  # rosbag2's "message" compression
            data = zstandard.ZstdDecompressor().decompressobj().decompress(data)
        return _decoder(self.type, self.encoding, self.definition)(data)


class Record(NamedTuple):
    log_ns: int
    topic: Topic
    data: bytes


def topic_name(text: str) -> str:
    return "/" + text.lstrip("/")


@cache
def _decoder(type_name: str, encoding: str, definition: bytes) -> Callable[[bytes], Any]:
    if encoding == "protobuf":
        schema = Schema(id=1, data=definition, encoding=encoding, name=type_name)
        decoder = DecoderFactory().decoder_for(encoding, schema)
        assert decoder
        return decoder
    package, *_, name = type_name.split("/")
    type_name = f"{package}/msg/{name}"
    store = typestore()  # before Iron, sqlite3 bags hold no definitions
    if encoding == "ros1" or type_name not in store.types:
        store = get_typestore(Stores.EMPTY)
        store.register(get_types_from_msg(definition.decode(), type_name))
    deserialize = store.deserialize_ros1 if encoding == "ros1" else store.deserialize_cdr
    return partial(deserialize, typename=type_name)
