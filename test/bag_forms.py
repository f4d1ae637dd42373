"""The same frames in the shapes that public converters give them."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from functools import cache

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2
from mcap.writer import Writer
from mcap_protobuf.schema import build_file_descriptor_set
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from vehicle import MS, make

from sparse4d_ros.geometry.frames import Picture
from sparse4d_ros.geometry.poses import quaternion_of
from sparse4d_ros.messages.reading import stamp_of
from sparse4d_ros.messages.standard_topics import link, mount_links
from sparse4d_ros.recordings.bags.message_types import bag_types, typestore
from sparse4d_ros.sensors.images import decode

# Each form is a list of (log time, topic, ROS 2 message), which any container below can hold.


def clean(frames, prefix="", poses=True):
    rows = [(_first_ns(frames), "/tf_static", make.tf_message(mount_links(frames[0]).values()))]
    for image in _images(frames):
        if poses:
            rows.append(_ego(image.stamp_ns, image.fixed_from_base))
        rows += _camera(image, f"{prefix}/{image.name}/image_rect_compressed", image.name)
    return rows


def watonomous(frames):
    """All TF at the keyframes, with the next keyframe's too. R is singular and D empty."""
    keyframes, rows = [frame for frame in frames if frame.token], []
    for index, keyframe in enumerate(keyframes):
        links = [each for frame in keyframes[index : index + 2] for each in _all_links(frame)]
        rows.append((keyframe.stamp_ns, "/tf", make.tf_message(links)))
        rows.append((keyframe.stamp_ns, "/pose", _pose_stamped(keyframe.stamp_ns, "base_link")))
    singular = np.array([1.0, 0, 0] * 3)
    for frame in frames:
        for image in frame.images:
            picture, (_, topic, info) = _camera(image, _usual_topic(image.name), image.name)
            log_ns = frame.stamp_ns if frame.token else image.stamp_ns
            info = replace(info, r=singular, d=np.zeros(0), distortion_model="")
            rows += [(log_ns, *picture[1:]), (log_ns, topic, info)]
    return rows


def foxglove(frames):
    """Lower case, extrinsics only at keyframes, and keyframe images logged in a burst."""
    rows = []
    for frame in frames:
        links = [each._replace(child=each.child.lower()) for each in _all_links(frame)]
        rows += [(frame.stamp_ns, "/tf", make.tf_message([each])) for each in links if frame.token]
        for image in frame.images:
            sent = _camera(image, _usual_topic(image.name).lower(), image.name.lower())
            if frame.token:
                rows += [(frame.stamp_ns, topic, message) for _, topic, message in sent]
            else:
                rows += [_ego(image.stamp_ns, image.fixed_from_base), *sent]
    return rows


def clynamen(frames):
    """Raw images with no CameraInfo, and every transform again with every pose."""
    rows, mounts = [], mount_links(frames[0]).values()
    for image in _images(frames):
        stamp_ns, name = image.stamp_ns, image.name.lower()
        links = [link("odom", "base_link", stamp_ns, image.fixed_from_base)]
        links += [each._replace(child=each.child.lower(), stamp_ns=stamp_ns) for each in mounts]
        links.append(link("map", "odom", stamp_ns, np.eye(4)))
        rows += [(stamp_ns, "/tf", make.tf_message(links))]
        rows += [(stamp_ns, "/odom", odometry(stamp_ns, image.fixed_from_base, "odom"))]
        rows += _camera(_raw(image), f"{name}/raw", name)[:1]
    return rows


def clynamen_ros2(frames):
    no_header = make.header(0, "")
    return [
        (log_ns, f"/{topic}", replace(message, header=no_header))
        if topic.endswith("raw")
        else (log_ns, topic, message)
        for log_ns, topic, message in clynamen(frames)
    ]


def chris(frames):
    """No TF, and odometry after each image."""
    rows = []
    for image in _images(frames):
        name = image.name.lower()
        rows += _camera(_raw(image), f"/nuscenes/{name}/image_raw", f"{name}_link")
        rows.append(
            (image.stamp_ns, "/nuscenes/odom", odometry(image.stamp_ns, image.fixed_from_base))
        )
    return rows


def dataset_bridge(frames, start_ns=1_800_000_000_000 * MS):
    """A turn every 125 ms, each message stamped as it is sent. `odom` is beside the vehicle."""
    rows = []
    for index, frame in enumerate(frames):
        now_ns = start_ns + index * 125 * MS
        for image in frame.images:
            mount = link("base_link", image.name, now_ns, image.base_from_camera)
            rows.append((now_ns, "/tf", make.tf_message([mount])))
            now_ns += 12 * MS
            sent = replace(_raw(image, "8UC3"), stamp_ns=now_ns)
            picture, (_, topic, info) = _camera(sent, f"/nuscenes/{image.name}/image", image.name)
            now_ns += 2 * MS
            rows += [
                picture,
                (now_ns, topic, replace(info, header=make.header(now_ns, image.name))),
            ]
        for parent, child, pose in (
            ("base_link", "LIDAR_TOP", frame.base_from_model),
            ("world", "odom", frames[0].fixed_from_base),
            ("world", "base_link", frame.fixed_from_base),
        ):
            now_ns += MS // 5
            rows.append((now_ns, "/tf", make.tf_message([link(parent, child, now_ns, pose)])))
    return rows


def odometry(stamp_ns, pose, parent="map", child="base_link"):
    uncertain = bag_types("geometry_msgs/msg/PoseWithCovariance")(pose=_pose(pose))
    header = make.header(stamp_ns, parent)
    return bag_types("nav_msgs/msg/Odometry")(header=header, child_frame_id=child, pose=uncertain)


def _pose_stamped(stamp_ns, parent, pose=None):
    placed = _pose(np.eye(4) if pose is None else pose)
    header = make.header(stamp_ns, parent)
    return bag_types("geometry_msgs/msg/PoseStamped")(header=header, pose=placed)


def poses_stamped(frames, topic):
    return [
        (image.stamp_ns, topic, _pose_stamped(image.stamp_ns, "map", image.fixed_from_base))
        for image in _images(frames)
    ]


def _pose(pose):
    point = bag_types("geometry_msgs/msg/Point")(**dict(zip("xyz", pose[:3, 3], strict=True)))
    turn = dict(zip("xyzw", quaternion_of(pose), strict=True))
    orientation = bag_types("geometry_msgs/msg/Quaternion")(**turn)
    return bag_types("geometry_msgs/msg/Pose")(position=point, orientation=orientation)


def _images(frames):
    return sorted((i for frame in frames for i in frame.images), key=lambda image: image.stamp_ns)


def _first_ns(frames):
    return _images(frames)[0].stamp_ns


def _usual_topic(name):
    return f"/{name}/image_rect_compressed"


def _ego(stamp_ns, pose):
    return stamp_ns, "/tf", make.tf_message([link("map", "base_link", stamp_ns, pose)])


def _all_links(frame):
    mounts = [each._replace(stamp_ns=frame.stamp_ns) for each in mount_links(frame).values()]
    return [link("map", "base_link", frame.stamp_ns, frame.fixed_from_base), *mounts]


def _raw(image, encoding="bgr8"):
    bgr = Picture.from_rgb(decode(image.picture)[..., ::-1])
    return replace(image, picture=replace(bgr, encoding=encoding))


def _camera(image, topic, frame_id):
    header, info_topic = make.header(image.stamp_ns, frame_id), topic.rpartition("/")[0]
    return [
        (image.stamp_ns, topic, make.image(image.picture, header)),
        (image.stamp_ns, f"{info_topic}/camera_info", make.camera_info(image.intrinsics, header)),
    ]


# Containers.


def in_log_order(rows):
    return sorted(rows, key=lambda row: row[0])


def write_mcap(path, rows, serialize=None, **settings):
    """In the order given."""
    with path.open("wb") as file:
        writer, channels = Writer(file, **settings), {}
        writer.start()
        for log_ns, topic, message in rows:
            name, encodings, definition, data = (serialize or as_cdr)(message)
            if topic not in channels:
                schema = writer.register_schema(name, encodings[0], definition())
                channels[topic] = writer.register_channel(topic, encodings[1], schema)
            writer.add_message(channels[topic], log_ns, bytes(data), log_ns)
        writer.finish()
    return path


def write_ros2_folder(path, rows, storage="SQLITE3", compression=None):
    writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
    if compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        connections = {}
        for log_ns, topic, message in in_log_order(rows):
            name, *_, data = as_cdr(message)
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, name, typestore=typestore())
            writer.write(connections[topic], log_ns, data)
    return path


def strip_definitions(folder):
    """As Humble and Foxy write sqlite3."""
    with closing(sqlite3.connect(next(folder.glob("*.db3")))) as database:
        database.execute("DROP TABLE message_definitions")
    return folder


def write_ros1(path, rows, tf_type="tf2_msgs/msg/TFMessage", compression=None):
    writer = rosbag1.Writer(path)
    writer.chunk_threshold = 4000
    if compression:
        writer.set_compression(compression)
    with writer:
        connections = {}
        for log_ns, topic, message in rows:
            name = message.__msgtype__.replace("tf2_msgs/msg/TFMessage", tf_type)
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, name, typestore=_noetic())
            writer.write(connections[topic], log_ns, as_ros1(message)[-1])
    return path


def as_cdr(message):
    name, store = message.__msgtype__, typestore()
    definition = lambda: store.generate_msgdef(name, ros_version=2)[0].encode()  # noqa: E731
    return name, ("ros2msg", "cdr"), definition, store.serialize_cdr(message, name)


def as_ros1(message):
    name = message.__msgtype__
    data = typestore().cdr_to_ros1(as_cdr(message)[-1], name)
    definition = lambda: _noetic().generate_msgdef(name)[0].encode()  # noqa: E731
    return name.replace("/msg/", "/"), ("ros1msg", "ros1"), definition, data


@cache
def _noetic():
    store = get_typestore(Stores.ROS1_NOETIC)
    for name in "tf2_msgs/msg/TFMessage", "tf/msg/tfMessage":
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))
    return store


def as_protobuf(message):
    if hasattr(message, "transforms"):
        [message] = message.transforms
        kind, at, turn = "FrameTransform", message.transform.translation, message.transform.rotation
        fields = {
            "parent_frame_id": message.header.frame_id,
            "child_frame_id": message.child_frame_id,
        }
        fields["translation"] = {axis: getattr(at, axis) for axis in "xyz"}
        fields["rotation"] = {axis: getattr(turn, axis) for axis in "xyzw"}
    elif hasattr(message, "k"):
        kind = "CameraCalibration"
        fields = {
            "frame_id": message.header.frame_id,
            "K": message.k,
            "R": message.r,
            "P": message.p,
        }
        fields |= {"width": message.width, "height": message.height}
    elif hasattr(message, "timestamp"):
        kind = "CompressedVideo"
        fields = {"frame_id": message.frame_id, "format": message.format}
        fields["data"] = bytes(message.data)
    else:
        kind = "CompressedImage"
        fields = {
            "frame_id": message.header.frame_id,
            "format": "jpeg",
            "data": bytes(message.data),
        }
    stamp = dict(zip(("seconds", "nanos"), divmod(stamp_of(message), 10**9), strict=True))
    made = _foxglove_types()[kind]
    definition = lambda: build_file_descriptor_set(made).SerializeToString()  # noqa: E731
    data = made(timestamp=stamp, **fields).SerializeToString()
    return f"foxglove.{kind}", ("protobuf", "protobuf"), definition, data


@cache
def _foxglove_types():
    time = ".google.protobuf.Timestamp"
    layouts = {
        "Vector3": dict.fromkeys("xyz", "double"),
        "Quaternion": dict.fromkeys("xyzw", "double"),
        "CompressedImage": {"timestamp": time, "data": "bytes"}
        | dict.fromkeys(["format", "frame_id"], "string"),
        "CameraCalibration": {"timestamp": time, "width": "fixed32", "height": "fixed32"}
        | dict.fromkeys(["distortion_model", "frame_id"], "string")
        | dict.fromkeys("DKRP", "repeated double"),
        "FrameTransform": {"timestamp": time}
        | dict.fromkeys(["parent_frame_id", "child_frame_id"], "string")
        | {"translation": ".foxglove.Vector3", "rotation": ".foxglove.Quaternion"},
    }
    layouts["CompressedVideo"] = layouts["CompressedImage"]
    file = descriptor_pb2.FileDescriptorProto(
        name="foxglove.proto", package="foxglove", syntax="proto3"
    )
    file.dependency.append("google/protobuf/timestamp.proto")
    for name, layout in layouts.items():
        message = file.message_type.add(name=name)
        for number, (field, kind) in enumerate(layout.items(), start=1):
            label = "LABEL_REPEATED" if kind.startswith("repeated") else "LABEL_OPTIONAL"
            typed = {"type": f"TYPE_{kind.split()[-1].upper()}"}
            typed = {"type": "TYPE_MESSAGE", "type_name": kind} if kind[0] == "." else typed
            message.field.add(name=field, number=number, label=label, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    pool.Add(file)
    found = {name: pool.FindMessageTypeByName(f"foxglove.{name}") for name in layouts}
    return {name: message_factory.GetMessageClass(kind) for name, kind in found.items()}
