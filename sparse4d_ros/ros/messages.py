"""Results as ROS messages."""

from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Pose, Quaternion, Vector3
from std_msgs.msg import Header
from vision_msgs.msg import Detection3D, Detection3DArray, ObjectHypothesisWithPose

from sparse4d_ros.geometry.boxes import Boxes
from sparse4d_ros.geometry.poses import Floats, quaternion_of
from sparse4d_ros.geometry.results import Detections, Result, Tracks
from sparse4d_ros.msg import Track, TrackArray


def make_header(stamp_ns: int, frame_id: str) -> Header:
    seconds, nanoseconds = divmod(int(stamp_ns), 10**9)
    return Header(stamp=Time(sec=seconds, nanosec=nanoseconds), frame_id=frame_id)


def detection_array(detections: Detections, header: Header) -> Detection3DArray:
    array = Detection3DArray(header=header)
    poses, sizes, names = _poses(detections), _vectors(detections.sizes), detections.names
    for row, (pose, size, name) in enumerate(zip(poses, sizes, names, strict=True)):
        guess = ObjectHypothesisWithPose()
        guess.hypothesis.class_id, guess.hypothesis.score = name, float(detections.scores[row])
        guess.pose.pose = pose
        detection = Detection3D(header=header, id=str(detections.ids[row]), results=[guess])
        detection.bbox.center, detection.bbox.size = pose, size
        array.detections.append(detection)
    return array


def status_of(result: Result, late: bool) -> int:
    flags = {
        TrackArray.WARMING_UP: result.warming_up,
        TrackArray.DEGRADED: bool(result.left_out),
        TrackArray.LATE: late,
    }
    return sum(flag for flag, applies in flags.items() if applies)


def track_array(result: Result, tracks: Tracks, header: Header, late: bool) -> TrackArray:
    """`tracks` are the result's, moved into the header's frame."""
    poses, names = _poses(tracks), tracks.names
    sizes, velocities = _vectors(tracks.sizes), _vectors(tracks.velocities)
    return TrackArray(
        header=header,
        status=status_of(result, late),
        cameras_used=list(result.cameras),
        cameras_missing=list(result.left_out),
        tracks=[
            Track(
                id=int(tracks.ids[row]),
                state=int(tracks.states[row]),
                class_name=names[row],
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
            for row in range(len(tracks))
        ],
    )


def _vectors(rows: Floats) -> list[Vector3]:
    return [Vector3(x=x, y=y, z=z) for x, y, z in rows.tolist()]


def _poses(boxes: Boxes) -> list[Pose]:
    if not len(boxes):
        return []  # SciPy before 1.15 refuses an empty set of rotations
    points = (Point(x=x, y=y, z=z) for x, y, z in boxes.centers.tolist())
    quaternions = quaternion_of(boxes.rotations).tolist()
    return [
        Pose(position=point, orientation=Quaternion(x=x, y=y, z=z, w=w))
        for point, (x, y, z, w) in zip(points, quaternions, strict=True)
    ]
