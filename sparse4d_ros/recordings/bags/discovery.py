"""A complete rig for a bag: what the user's rig file leaves open is found in the data."""

import logging
from bisect import bisect_left
from dataclasses import replace

from sparse4d_ros.errors import InputError, unknown_name
from sparse4d_ros.messages.reading import ego_transform_of, frame_of, stamp_of
from sparse4d_ros.recordings.bags.cameras import find_cameras, image_frame
from sparse4d_ros.recordings.bags.survey import Survey
from sparse4d_ros.recordings.bags.topics import Kind, topic_name
from sparse4d_ros.sensors.poses.ego_poses import WORLD_FRAMES, named
from sparse4d_ros.sensors.rig import Rig

BASE_FRAMES = ("base_link", "base_footprint", "base", "ego_vehicle", "ego", "vehicle")
SENDING_TIME_NS = 50_000_000
SCAN_KINDS = {"lidar": [Kind.CLOUD], "radar": [Kind.CLOUD, Kind.RADAR], "objects": [Kind.OBJECTS]}

log = logging.getLogger(__name__)


def discover_rig(survey: Survey, stated: Rig) -> Rig:
    survey.read_transforms(is_enough=lambda: _is_connected(survey, stated))
    rig = replace(stated, cameras=find_cameras(survey, stated.cameras))
    rig = replace(rig, base_frame=_base_frame(survey, rig))
    rig = replace(rig, odometry_topic=_odometry_topic(survey, rig))
    return replace(rig, stamped_when_sent=rig.stamped_when_sent or _stamped_when_sent(survey, rig))


def scan_topics(survey: Survey, rig: Rig) -> dict[str, str]:
    """The rig's lidars, radars and other detectors that the bag has, by topic."""
    found = {}
    for name, (kind, sensor) in rig.range_sensors.items():
        topics = [topic for one in SCAN_KINDS[kind] for topic in survey.storage.names(one)]
        if (topic := topic_name(sensor.topic or name)) in topics:
            found[topic] = name
        else:
            log.warning("going without %s: %s", name, unknown_name("topic", topic, topics))
    return found


def _is_connected(survey: Survey, rig: Rig) -> bool:
    if rig.odometry_topic or _has_ego_pose(survey, _base_frame(survey, rig)):
        frames = (frame_of(m) for t in survey.storage.names(Kind.IMAGE) for m in survey.samples(t))
        return bool(rig.cameras or rig.urdf or set(frames) & set(survey.frames))
    return False


def _base_frame(survey: Survey, rig: Rig) -> str:
    poses = (pose for topic in survey.storage.names(Kind.POSE) for pose in survey.samples(topic))
    children = [child for pose in poses if (child := ego_transform_of(pose, "").child)]
    frames = [*survey.frames, *(joint.parent for joint in rig.mounts), *children]
    usual = (named(frames, name) for name in BASE_FRAMES)
    if found := rig.base_frame or next(filter(None, usual), None):
        return found
    if any(camera.extrinsics for camera in rig.cameras.values()) and not survey.frames:
        return children[0] if len(set(children)) == 1 else "base_link"
    if survey.frames and rig.cameras and survey.stamps:
        raise InputError(
            f"TF has no base_link (its frames: {', '.join(survey.frames[:20])}); "
            "name the vehicle's frame, x forward and z up, as 'base_frame' in a rig file"
        )
    return "base_link"


def _has_ego_pose(survey: Survey, base_frame: str) -> bool:
    return any(frame in survey.stamps for frame in survey.lineage(base_frame))


def _odometry_topic(survey: Survey, rig: Rig) -> str | None:
    """TF is preferred. Odometry comes before plain poses, and `odom` before `map`."""
    topics = survey.storage.names(Kind.POSE)
    if rig.odometry_topic:
        if topic_name(rig.odometry_topic) not in topics:
            raise unknown_name("odometry topic", rig.odometry_topic, topics)
        return topic_name(rig.odometry_topic)
    if _has_ego_pose(survey, rig.base_frame):
        return None
    ranks = {}
    root = survey.lineage(rig.base_frame)[-1]
    for topic in topics:
        for message in survey.samples(topic)[:1]:
            pose = ego_transform_of(message, rig.base_frame)
            is_odometry = hasattr(message, "child_frame_id")
            is_ours = survey.lineage(pose.child)[-1] == root
            in_world = any(named([pose.parent], name) for name in WORLD_FRAMES)
            is_stream = len(survey.samples(topic)) > 1 and "goal" not in topic
            if is_ours and pose.parent != pose.child and (is_odometry or (in_world and is_stream)):
                ranks[topic] = is_odometry, bool(named([pose.parent], "odom"))
    best = [topic for topic, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1:
        raise InputError(
            f"TF has no ego pose, and {' and '.join(best)} could each be it; "
            "name one as 'odometry_topic' in a rig file"
        )
    return best[0] if best else None


def _stamped_when_sent(survey: Survey, rig: Rig) -> bool:
    """Whether a player sent turn after turn, stamping each message as it left, the pose last."""
    poses = next(
        (survey.stamps[f] for f in survey.lineage(rig.base_frame) if f in survey.stamps), []
    )
    turns = set()
    for camera in rig.cameras.values():
        images = [stamp_of(image) for image in survey.samples(camera.topic)]
        infos = [stamp_of(info) for info in survey.samples(camera.info_topic)]
        mounts = survey.stamps.get(image_frame(survey, camera), [])
        if not images or len(infos) < len(images) or not mounts or mounts[0] in (*images, *poses):
            return False
        if not all(0 < b - a < SENDING_TIME_NS for a, b in zip(images, infos, strict=False)):
            return False
        turns.add(tuple(bisect_left(poses, image) for image in images))
    return bool(poses) and len(turns) == 1 and all(t == tuple(range(len(t))) for t in turns)
