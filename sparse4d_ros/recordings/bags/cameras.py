"""Which of a bag's topics are cameras, and which calibration belongs to each."""

import logging
import re
from collections import defaultdict
from dataclasses import replace
from difflib import SequenceMatcher
from posixpath import dirname

from sparse4d_ros.errors import InputError, unknown_name
from sparse4d_ros.messages.reading import frame_of, video_format_of
from sparse4d_ros.recordings.bags.survey import Survey
from sparse4d_ros.recordings.bags.topics import Kind, topic_name
from sparse4d_ros.sensors.rig import Camera, base_topic

log = logging.getLogger(__name__)

_NOT_A_VIEW = re.compile(
    r"(depth|disparity|debug|segment|semantic|mask|overlay|annotat)(?![^/]*/(color|rgb)/)", re.I
)
_PLAIN_NAME = re.compile(
    r"(?:(?:image|raw|rect|rectified|undistorted|colou?r|rgb|mono|compressed|h26[45]|video|theora|ffmpeg|foxglove)_?)+"
)


def find_cameras(survey: Survey, stated: dict[str, Camera]) -> dict[str, Camera]:
    """The rig's cameras with their topics in this bag, or else all that the bag has."""
    storage = survey.storage
    topics = [*storage.names(Kind.IMAGE), *storage.names(Kind.THEORA)]
    if not topics:
        names = ", ".join(sorted({topic.name for topic in storage.counts})[:20])
        raise InputError(f"it has no image topic (its topics: {names or 'none'})")
    found = _discover(
        survey, [topic for topic in topics if not _NOT_A_VIEW.search(topic)] or topics
    )
    cameras = {
        name: _locate(survey, name, camera, found, topics) for name, camera in stated.items()
    } or _without_bystanders(survey, found)
    if videos := [c.topic for c in cameras.values() if c.topic in storage.names(Kind.THEORA)]:
        raise InputError(
            f"{', '.join(videos)}: this is Theora video; record H.264, H.265 or images"
        )
    for name, camera in cameras.items():
        if camera.topic not in topics:
            error = unknown_name("camera", name, found)
            if camera.topic:
                error = unknown_name("topic", camera.topic, topics)
            if not camera.topic or not any(other.topic in topics for other in cameras.values()):
                raise error
            log.warning("going without %s: %s", name, error)
    return cameras


def image_frame(survey: Survey, camera: Camera) -> str:
    messages = *survey.samples(camera.topic), *survey.samples(camera.info_topic)
    return camera.frame or next(filter(None, map(frame_of, messages)), "")


def _discover(survey: Survey, topics: list[str]) -> dict[str, Camera]:
    """A camera may be recorded raw, rectified and compressed. Its best form is taken."""
    forms = defaultdict(list)
    for topic in topics:
        camera = Camera(topic, _info_topic(survey, topic))
        forms[camera.info_topic or _owner(topic)].append(camera)
    cameras = [max(same, key=lambda camera: _merit(survey, camera)) for same in forms.values()]
    owners = [_owner(camera.topic).strip("/") or "camera" for camera in cameras]
    names = [owner.rpartition("/")[2] for owner in owners]
    if len(set(names)) < len(names):
        names = [camera.topic.strip("/") for camera in cameras]
        names = [n.replace("/", "_") for n in (owners if len(set(owners)) == len(names) else names)]
    return dict(zip(names, cameras, strict=True))


def _owner(topic: str) -> str:
    """The topic without the parts that only say it is an image."""
    while _PLAIN_NAME.fullmatch(topic.rpartition("/")[2]):
        topic = dirname(topic)
    return topic


def _merit(survey: Survey, camera: Camera) -> tuple[bool, ...]:
    is_image = camera.topic in survey.storage.names(Kind.IMAGE)
    samples = survey.samples(camera.topic) if is_image else []
    form = getattr(samples[0], "encoding", getattr(samples[0], "format", "")) if samples else ""
    is_plain = _owner(camera.topic) != camera.topic
    is_video = any(map(video_format_of, samples))
    return bool(samples), not is_video, is_plain, "mono" not in form, camera.is_rectified


def _info_topic(survey: Survey, topic: str) -> str | None:
    """The one beside the images, or else one that names their frame."""
    frame = image_frame(survey, Camera(topic))
    homes = topic, dirname(topic), dirname(base_topic(topic)), _owner(topic)
    matches = []
    for info in survey.storage.names(Kind.CAMERA_INFO):
        info_frame = image_frame(survey, Camera(info))
        is_beside, agrees = dirname(info) in homes, bool(frame) and frame == info_frame
        is_usual = is_beside and (info.endswith("/camera_info") or not (frame and info_frame))
        is_free = is_beside or not _has_own_images(survey, info, besides=topic)
        if is_usual or (agrees and is_free and not _NOT_A_VIEW.search(info)):
            matches.append((is_beside, agrees, SequenceMatcher(None, topic, info).ratio(), info))
    return max(matches)[-1] if matches else None


def _has_own_images(survey: Survey, info: str, besides: str) -> bool:
    """Drivers left at their defaults all use one frame name, which then proves nothing."""
    others = (topic for topic in survey.storage.names(Kind.IMAGE) if topic != besides)
    return any(dirname(base_topic(topic)) == dirname(info) != "/" for topic in others)


def _locate(
    survey: Survey, name: str, camera: Camera, found: dict[str, Camera], topics: list[str]
) -> Camera:
    """By its topic, else by its name in any letter case, else by its frame."""
    topic = camera.topic and topic_name(camera.topic)
    if topic not in topics:
        named = [c.topic for other, c in found.items() if other.lower() == name.lower()]
        framed = [
            c.topic for c in found.values() if image_frame(survey, c) == (camera.frame or name)
        ]
        topic = next(iter([*named, *framed]), topic)
    if camera.info_topic:
        return replace(camera, topic=topic, info_topic=topic_name(camera.info_topic))
    return replace(camera, topic=topic, info_topic=_info_topic(survey, topic) if topic else None)


def _without_bystanders(survey: Survey, cameras: dict[str, Camera]) -> dict[str, Camera]:
    """Beside calibrated cameras, a topic with no calibration and no frame of its own is none."""
    calibrated = [camera for camera in cameras.values() if camera.info_topic]
    own_frames = set(survey.frames) - {image_frame(survey, camera) for camera in calibrated}
    kept = {}
    for name, camera in cameras.items():
        if camera.info_topic or not calibrated or image_frame(survey, camera) in own_frames:
            kept[name] = camera
        else:
            log.warning("ignoring %s: it has no CameraInfo and no frame of its own", camera.topic)
    return kept
