"""A bag's topics: what each one carries, and how its bytes become messages."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache, partial
from typing import Any, NamedTuple

import zstandard
from mcap.records import Schema
from mcap_protobuf.decoder import DecoderFactory
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


class Kind(Enum):
    IMAGE = auto()
    VIDEO = auto()
    CALIBRATION = auto()
    TRANSFORMS = auto()
    POSE = auto()
    URDF = auto()


# By the type's name without its package, so ROS 1, ROS 2 and Foxglove all match.
_KINDS = {
    **dict.fromkeys(["Image", "CompressedImage", "RawImage"], Kind.IMAGE),
    **dict.fromkeys(["CompressedVideo", "FFMPEGPacket", "Packet"], Kind.VIDEO),
    **dict.fromkeys(["CameraInfo", "CameraCalibration"], Kind.CALIBRATION),
    **dict.fromkeys(["TFMessage", "tfMessage"], Kind.TRANSFORMS),
    **dict.fromkeys(["FrameTransform", "FrameTransforms"], Kind.TRANSFORMS),
    **dict.fromkeys(["Odometry", "PoseWithCovarianceStamped"], Kind.POSE),
    **dict.fromkeys(["PoseStamped", "PoseInFrame"], Kind.POSE),
}


@dataclass(frozen=True)
class Topic:
    name: str
    type: str
    encoding: str  # MCAP's names: cdr, ros1 or protobuf
    definition: bytes = b""

    @property
    def short_type(self) -> str:
        return re.split(r"[./]", self.type)[-1]

    @property
    def kind(self) -> Kind | None:
        if self.encoding not in ("cdr", "ros1", "protobuf"):
            return None
        if self.short_type == "String" and self.name.endswith("/robot_description"):
            return Kind.URDF
        if self.short_type == "Packet" and "theora" not in self.type:
            return None
        return _KINDS.get(self.short_type)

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
    store = get_typestore(Stores.ROS2_JAZZY)  # before Iron, sqlite3 bags hold no definitions
    if encoding == "ros1" or type_name not in store.types:
        store = get_typestore(Stores.EMPTY)
        store.register(get_types_from_msg(definition.decode(), type_name))
    deserialize = store.deserialize_ros1 if encoding == "ros1" else store.deserialize_cdr
    return partial(deserialize, typename=type_name)
