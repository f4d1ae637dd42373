"""Another detector's Detection3DArray as records, and back."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sparse4d_ros.geometry.poses import Pose, transform_points, yaw_of
from sparse4d_ros.geometry.scans import Records
from sparse4d_ros.messages.maker import MessageMaker

OBJECTS = "vision_msgs/msg/Detection3DArray"
NUMBERS = "x", "y", "z", "length", "width", "height", "yaw", "score"
OBJECT = np.dtype([*((name, "f8") for name in NUMBERS), ("name", "O")])


def objects_of(message: Any, classes: Sequence[str] = ()) -> Records:
    """`classes` are the names of a detector that sends numbers."""
    rows, names = [], {str(number): name for number, name in enumerate(classes)}
    for detection in message.detections:
        box = detection.bbox
        at, q, size = box.center.position, box.center.orientation, box.size
        yaw = np.arctan2(2 * (q.w * q.z + q.x * q.y), q.w**2 + q.x**2 - q.y**2 - q.z**2)
        guesses = [getattr(result, "hypothesis", result) for result in detection.results]
        best = max(guesses, key=lambda guess: guess.score, default=None)
        name = str(getattr(best, "class_id", getattr(best, "id", "")))  # `id` in ROS 1
        score = (best and best.score) or 1.0  # some detectors give none
        name = names.get(name, name).lower()
        rows.append((at.x, at.y, at.z, size.x, size.y, size.z, yaw, score, name))
    return np.array(rows, OBJECT)


def objects_message(make: MessageMaker, objects: Records, pose: Pose, header: Any) -> Any:
    """`pose` takes them to the header's frame."""

    def new(name: str, **fields: Any) -> Any:
        return make.types(name.replace("/", "_msgs/msg/"))(**fields)

    detections = []
    for *place, length, width, height, own_yaw, score, name in objects.tolist():
        (x, y, z), yaw = transform_points(pose, np.array(place)).tolist(), own_yaw + yaw_of(pose)
        turn = new("geometry/Quaternion", z=float(np.sin(yaw / 2)), w=float(np.cos(yaw / 2)))
        center = new(
            "geometry/Pose", position=new("geometry/Point", x=x, y=y, z=z), orientation=turn
        )
        size = new("geometry/Vector3", x=length, y=width, z=height)
        guess = new("vision/ObjectHypothesis", class_id=name, score=score)
        results = [new("vision/ObjectHypothesisWithPose", hypothesis=guess)]
        box = new("vision/BoundingBox3D", center=center, size=size)
        detections.append(new("vision/Detection3D", header=header, results=results, bbox=box))
    return make.types(OBJECTS)(header=header, detections=detections)
