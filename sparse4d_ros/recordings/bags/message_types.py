"""ROS 2's message types without ROS, with constructors that fill in defaults as rclpy's do."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from sparse4d_ros.files import MODELS

# The layout of vision_msgs 4, as in Humble and later.
_VISION_MSGS = {
    "ObjectHypothesis": "string class_id\nfloat64 score",
    "ObjectHypothesisWithPose": (
        "ObjectHypothesis hypothesis\ngeometry_msgs/PoseWithCovariance pose"
    ),
    "BoundingBox3D": "geometry_msgs/Pose center\ngeometry_msgs/Vector3 size",
    "Detection3D": (
        "std_msgs/Header header\nObjectHypothesisWithPose[] results\nBoundingBox3D bbox\nstring id"
    ),
    "Detection3DArray": "std_msgs/Header header\nDetection3D[] detections",
}
VIDEO_MSGS = {
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket": (
        "std_msgs/Header header\nint32 width\nint32 height\nstring encoding\nuint64 pts\n"
        "uint8 flags\nbool is_bigendian\nuint8[] data"
    ),
    "foxglove_msgs/msg/CompressedVideo": (
        "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format"
    ),
}


@cache
def typestore() -> Typestore:
    store = get_typestore(Stores.ROS2_JAZZY)
    for name, text in _VISION_MSGS.items():
        store.register(get_types_from_msg(text, f"vision_msgs/msg/{name}"))
    for name, text in VIDEO_MSGS.items():
        store.register(get_types_from_msg(text, name))
    for file in (MODELS.parent / "msg").glob("*.msg"):
        store.register(get_types_from_msg(file.read_text(), f"sparse4d_ros/msg/{file.stem}"))
    return store


@cache
def bag_types(name: str) -> Callable[..., Any]:
    """The defaults are shared between messages, so give any part that is to be changed later."""
    kind, (_, fields) = typestore().types[name], typestore().fielddefs[name]
    defaults = {field: _default(*description) for field, description in fields}
    if name == "geometry_msgs/msg/Quaternion":
        defaults["w"] = 1.0
    arrays = {f: value.dtype for f, value in defaults.items() if isinstance(value, np.ndarray)}

    def construct(**given: Any) -> Any:
        for field in arrays.keys() & given.keys():
            given[field] = np.asarray(given[field], arrays[field])
        return kind(**(defaults | given))

    return construct


def _default(node: Nodetype, detail: Any) -> Any:
    if node == Nodetype.NAME:
        return bag_types(detail)()
    if node == Nodetype.BASE:
        return "" if detail[0] == "string" else 0
    (element_node, element), length = detail
    if element_node == Nodetype.NAME or element[0] == "string":
        return []
    return np.zeros(length if node == Nodetype.ARRAY else 0, element[0])
