"""Tracks and detections as ROS messages, for the node and for a bag."""

from collections.abc import Callable, Iterator
from itertools import compress
from typing import Any

import numpy as np

from sparse4d_ros.geometry.boxes import Boxes
from sparse4d_ros.geometry.forecasts import STEPS, TIMES_S, forecast
from sparse4d_ros.geometry.poses import quaternion_of
from sparse4d_ros.geometry.results import Detections, Result, Tracks
from sparse4d_ros.messages.maker import MessageMaker

WARMING_UP, DEGRADED, LATE, UNRELIABLE = 1, 2, 4, 8  # TrackArray's status flags
TILT_RAD = 0.05  # boxes are taken to stand level with the vehicle


class ResultMessages:
    """Send each array before asking for the next: its entries are filled again, since rclpy is
    slow to build new ones."""

    def __init__(self, make: MessageMaker) -> None:
        self._types = make.types
        self._detections: list[Any] = []
        self._tracks: list[Any] = []

    def detection_array(self, detections: Detections, header: Any) -> Any:
        entries = _first(len(detections), self._detections, self._blank_detection)
        covariances = np.zeros((len(detections), 6, 6))  # x, y, z, then turns about those axes
        if detections.position_covariances is not None:
            covariances[:, :3, :3] = detections.position_covariances
            covariances[:, 3, 3] = covariances[:, 4, 4] = TILT_RAD**2
            covariances[:, 5, 5] = detections.yaw_variances
        columns = (
            detections.ids.tolist(),
            detections.names,
            detections.scores.tolist(),
            covariances.reshape(-1, 36),
        )
        for entry, box, *values in zip(entries, _box_rows(detections), *columns, strict=True):
            guess = entry.results[0].hypothesis
            id_, guess.class_id, guess.score, entry.results[0].pose.covariance = values
            entry.header, entry.id = header, str(id_)
            _set_box(entry.bbox.center, entry.bbox.size, box)
        return self._types("vision_msgs/msg/Detection3DArray")(header=header, detections=entries)

    def track_array(self, result: Result, tracks: Tracks, header: Any, late: bool = False) -> Any:
        """`tracks` are the result's, moved into the header's frame."""
        entries = _first(len(tracks), self._tracks, self._blank_track)
        columns = {
            "id": tracks.ids.tolist(),
            "state": tracks.states.tolist(),
            "class_name": tracks.names,
            "score": tracks.scores.tolist(),
            "position_covariance": tracks.position_covariances.reshape(-1, 9),
            "velocity_covariance": tracks.velocity_covariances.reshape(-1, 9),
            "yaw_variance": tracks.yaw_variances.tolist(),
            "heading_confidence": tracks.heading_confidences.tolist(),
            "age": tracks.ages_s.tolist(),
            "time_since_seen": tracks.unseen_s.tolist(),
        }
        for field, values in columns.items():
            for entry, value in zip(entries, values, strict=True):
                setattr(entry, field, value)
        velocities = tracks.velocities.tolist()
        for entry, box, velocity in zip(entries, _box_rows(tracks), velocities, strict=True):
            _set_box(entry.pose, entry.size, box)
            entry.velocity.x, entry.velocity.y, entry.velocity.z = velocity
        return self._types("sparse4d_ros/msg/TrackArray")(
            header=header,
            status=status_of(result) | LATE * late,
            cameras_used=list(result.cameras),
            cameras_missing=list(result.left_out),
            tracks=entries,
        )

    def forecast_array(self, tracks: Tracks, header: Any) -> Any:
        ahead = forecast(tracks)
        columns = {
            "id": tracks.ids.tolist(),
            "acceleration": [
                self._geometry("Vector3", x=x, y=y, z=z)
                for x, y, z in tracks.accelerations.tolist()
            ],
            "yaw_rate": tracks.yaw_rates.tolist(),
            "stationary": tracks.stationary.tolist(),
            "class_probabilities": tracks.class_probabilities.tolist(),
            "sensors": [list(compress(tracks.sources, row)) for row in tracks.seen_by],
            "x": ahead.centers[..., 0].copy(),
            "y": ahead.centers[..., 1].copy(),
            "yaw": ahead.yaws,
            "covariances": ahead.covariances.reshape(-1, 4 * STEPS),
        }
        entry, rows = self._types("sparse4d_ros/msg/Forecast"), zip(*columns.values(), strict=True)
        entries = [entry(**dict(zip(columns, row, strict=True))) for row in rows]
        return self._types("sparse4d_ros/msg/ForecastArray")(
            header=header, times=TIMES_S, class_names=list(tracks.classes), forecasts=entries
        )

    def _blank_track(self) -> Any:
        size, velocity = self._geometry("Vector3"), self._geometry("Vector3")
        track = self._types("sparse4d_ros/msg/Track")
        return track(pose=self._blank_pose(), size=size, velocity=velocity)

    def _blank_detection(self) -> Any:
        pose = self._blank_pose()
        guess = self._vision(
            "ObjectHypothesisWithPose",
            hypothesis=self._vision("ObjectHypothesis"),
            pose=self._geometry("PoseWithCovariance", pose=pose),
        )
        box = self._vision("BoundingBox3D", center=pose, size=self._geometry("Vector3"))
        return self._vision("Detection3D", results=[guess], bbox=box)

    def _blank_pose(self) -> Any:
        position, orientation = self._geometry("Point"), self._geometry("Quaternion")
        return self._geometry("Pose", position=position, orientation=orientation)

    def _geometry(self, name: str, **fields: Any) -> Any:
        return self._types(f"geometry_msgs/msg/{name}")(**fields)

    def _vision(self, name: str, **fields: Any) -> Any:
        return self._types(f"vision_msgs/msg/{name}")(**fields)


def status_of(result: Result) -> int:
    return (
        WARMING_UP * result.warming_up
        | DEGRADED * bool(result.left_out)
        | UNRELIABLE * bool(result.faults)
    )


def _first(count: int, entries: list[Any], blank: Callable[[], Any]) -> list[Any]:
    entries += [blank() for _ in range(count - len(entries))]
    return entries[:count]


def _box_rows(boxes: Boxes) -> Iterator[tuple[list[float], ...]]:
    # SciPy before 1.15 refuses an empty set of rotations.
    quaternions = quaternion_of(boxes.rotations).tolist() if len(boxes) else []
    return zip(boxes.centers.tolist(), quaternions, boxes.sizes.tolist(), strict=True)


def _set_box(pose: Any, size: Any, box: tuple[list[float], ...]) -> None:
    at, turn = pose.position, pose.orientation
    (at.x, at.y, at.z), (turn.x, turn.y, turn.z, turn.w), (size.x, size.y, size.z) = box
