"""ROS messages, filled the same way for the node and for a bag."""

from array import array
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from sparse4d_ros.geometry.boxes import Boxes
from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.frames import Picture
from sparse4d_ros.geometry.poses import Floats, quaternion_of
from sparse4d_ros.geometry.results import Detections, Result, Tracks
from sparse4d_ros.sensors.images import COMPRESSED, is_jpeg
from sparse4d_ros.sensors.messages import NS_PER_S, Transform

WARMING_UP, DEGRADED, LATE = 1, 2, 4  # TrackArray's status flags


class MessageMaker:
    """`types(name)` gives a message's constructor, which fills in the fields it is not given."""

    def __init__(self, types: Callable[[str], Any]) -> None:
        self.types = types

    def header(self, stamp_ns: int, frame_id: str) -> Any:
        seconds, nanoseconds = divmod(int(stamp_ns), NS_PER_S)
        stamp = self.types("builtin_interfaces/msg/Time")(sec=seconds, nanosec=nanoseconds)
        return self.types("std_msgs/msg/Header")(stamp=stamp, frame_id=frame_id)

    def detection_array(self, detections: Detections, header: Any) -> Any:
        detection, box, guess, hypothesis = (
            self.types(f"vision_msgs/msg/{name}")
            for name in (
                "Detection3D",
                "BoundingBox3D",
                "ObjectHypothesisWithPose",
                "ObjectHypothesis",
            )
        )
        uncertain_pose = self.types("geometry_msgs/msg/PoseWithCovariance")
        poses, sizes = self._poses(detections), self._vectors(detections.sizes)
        messages = []
        for row, name in enumerate(detections.names):
            label = hypothesis(class_id=name, score=float(detections.scores[row]))
            results = [guess(hypothesis=label, pose=uncertain_pose(pose=poses[row]))]
            bbox, id_ = box(center=poses[row], size=sizes[row]), str(detections.ids[row])
            messages.append(detection(header=header, id=id_, results=results, bbox=bbox))
        return self.types("vision_msgs/msg/Detection3DArray")(header=header, detections=messages)

    def track_array(self, result: Result, tracks: Tracks, header: Any, late: bool = False) -> Any:
        """`tracks` are the result's, moved into the header's frame."""
        track, poses = self.types("sparse4d_ros/msg/Track"), self._poses(tracks)
        sizes, velocities = self._vectors(tracks.sizes), self._vectors(tracks.velocities)
        return self.types("sparse4d_ros/msg/TrackArray")(
            header=header,
            status=status_of(result, late),
            cameras_used=list(result.cameras),
            cameras_missing=list(result.left_out),
            tracks=[
                track(
                    id=int(tracks.ids[row]),
                    state=int(tracks.states[row]),
                    class_name=name,
                    score=float(tracks.scores[row]),
                    pose=poses[row],
                    size=sizes[row],
                    velocity=velocities[row],
                    position_covariance=tracks.position_covariances[row].ravel(),
                    velocity_covariance=tracks.velocity_covariances[row].ravel(),
                    yaw_variance=float(tracks.yaw_variances[row]),
                    heading_confidence=float(tracks.heading_confidences[row]),
                    age=float(tracks.ages_s[row]),
                    time_since_seen=float(tracks.unseen_s[row]),
                )
                for row, name in enumerate(tracks.names)
            ],
        )

    def transform(self, link: Transform) -> Any:
        x, y, z = map(float, link.translation)
        i, j, k, w = map(float, link.xyzw)
        motion = self.types("geometry_msgs/msg/Transform")(
            translation=self.types("geometry_msgs/msg/Vector3")(x=x, y=y, z=z),
            rotation=self.types("geometry_msgs/msg/Quaternion")(x=i, y=j, z=k, w=w),
        )
        return self.types("geometry_msgs/msg/TransformStamped")(
            header=self.header(link.stamp_ns, link.parent),
            child_frame_id=link.child,
            transform=motion,
        )

    def tf_message(self, links: Iterable[Transform]) -> Any:
        return self.types("tf2_msgs/msg/TFMessage")(transforms=[*map(self.transform, links)])

    def camera_info(self, lens: Intrinsics, header: Any) -> Any:
        return self.types("sensor_msgs/msg/CameraInfo")(
            header=header,
            width=lens.width,
            height=lens.height,
            distortion_model=lens.distortion_model,
            d=[*map(float, lens.distortion or (0,) * 5)],
            k=lens.matrix.ravel(),
            r=np.eye(3).ravel(),
            p=np.pad(lens.matrix, ((0, 0), (0, 1))).ravel(),
        )

    def image(self, picture: Picture, header: Any) -> Any:
        """A CompressedImage or an Image, whichever the picture is."""
        data = array("B")
        data.frombytes(picture.data)
        if picture.encoding.startswith(COMPRESSED):
            codec = "jpeg" if is_jpeg(picture) else "png"
            mosaic = picture.encoding.removeprefix(COMPRESSED).strip()
            form = f"{mosaic}; {codec} compressed" if mosaic else codec
            return self.types("sensor_msgs/msg/CompressedImage")(
                header=header, format=form, data=data
            )
        layout = {"width": picture.width, "height": picture.height, "step": picture.step}
        image = self.types("sensor_msgs/msg/Image")
        return image(header=header, encoding=picture.encoding, data=data, **layout)

    def _vectors(self, rows: Floats) -> list[Any]:
        vector = self.types("geometry_msgs/msg/Vector3")
        return [vector(x=x, y=y, z=z) for x, y, z in rows.tolist()]

    def _poses(self, boxes: Boxes) -> list[Any]:
        if not len(boxes):
            return []  # SciPy before 1.15 refuses an empty set of rotations
        pose, point, quaternion = (
            self.types(f"geometry_msgs/msg/{name}") for name in ("Pose", "Point", "Quaternion")
        )
        rows = zip(boxes.centers.tolist(), quaternion_of(boxes.rotations).tolist(), strict=True)
        return [
            pose(position=point(x=x, y=y, z=z), orientation=quaternion(x=i, y=j, z=k, w=w))
            for (x, y, z), (i, j, k, w) in rows
        ]


def status_of(result: Result, late: bool) -> int:
    return WARMING_UP * result.warming_up + DEGRADED * bool(result.left_out) + LATE * late
