"""A bag as a dataroot, ready to label and to fine-tune on."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, groupby, pairwise
from operator import itemgetter
from pathlib import Path

import numpy as np

from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.frames import CameraImage, Frame, Picture
from sparse4d_ros.geometry.lenses import slopes_of
from sparse4d_ros.geometry.poses import Floats, invert
from sparse4d_ros.network.spec import InputSpec
from sparse4d_ros.offline.range_topics import KeyframeClouds, RangeTopics
from sparse4d_ros.offline.usable import with_images
from sparse4d_ros.perception.continuity import break_between
from sparse4d_ros.recordings.bags.reader import BagRecording
from sparse4d_ros.recordings.nuscenes.writer import write_dataroot
from sparse4d_ros.sensors.jpeg import as_jpeg
from sparse4d_ros.sensors.poses.model_frame import ground_under
from sparse4d_ros.stopping import until_stopped
from sparse4d_ros.views.inputs import decode_checked
from sparse4d_ros.views.view import View, fit_view

KEYFRAME_GAP_NS = 500_000_000
SCENE_KEYFRAMES = 40
WIDEST_SLOPE = 2.0  # 63 degrees from the axis; past that, a pinhole picture grows out of bounds


def convert_to_dataroot(
    bag: BagRecording, frames: Iterable[Frame], path: Path, spec: InputSpec, sweeps: bool
) -> list[str]:
    """Scenes of 20 s with keyframes at 2 Hz, as in nuScenes. Returns what was left out."""
    name, ranges = bag.path.resolve().stem, RangeTopics(bag)
    lidar, clouds = KeyframeClouds(ranges), dict[int, Floats | None]()

    def kept(scene: Iterable[tuple[int, Frame]]) -> Iterator[Frame]:
        previous = None
        for frame, following in pairwise(chain(map(itemgetter(1), scene), [None])):
            assert frame
            clouds[frame.stamp_ns] = lidar.at(frame, previous or following)
            if sweeps or frame.token:
                yield _on_the_ground(frame)
            previous = frame
            clouds.clear()

    with write_dataroot(path) as writer, until_stopped(frames) as frames:
        for number, scene in groupby(_numbered(frames), key=itemgetter(0)):
            pinhole = with_images(kept(scene), partial(_pinhole, spec=spec))
            writer.add_scene(f"{name}-{number:04d}", pinhole, clouds=clouds)
    return ranges.left_out()


def keyframe_scenes(
    frames: Iterable[Frame], spec: InputSpec
) -> Iterator[tuple[int, Iterator[Frame]]]:
    """Scenes from number 1, each as the keyframes that a dataroot would hold."""
    for number, scene in groupby(_numbered(frames), key=itemgetter(0)):
        keyframes = (_on_the_ground(frame) for _, frame in scene if frame.token)
        yield number, with_images(keyframes, partial(_pinhole, spec=spec))


def _numbered(frames: Iterable[Frame]) -> Iterator[tuple[int, Frame]]:
    """Each frame with its scene's number, and with a token if it is a keyframe."""
    previous, scene, keyframes, keyframe_ns = None, 0, 0, 0
    for frame in frames:
        is_break = previous is None or break_between(previous, frame)
        gap_ns = frame.stamp_ns - previous.stamp_ns if previous else 0
        overdue_ns = frame.stamp_ns + gap_ns // 2 - keyframe_ns - KEYFRAME_GAP_NS
        # A frame that has just lost a camera makes way for the next.
        is_whole = previous is None or len(frame.missing) <= len(previous.missing)
        is_keyframe = is_break or overdue_ns > (0 if is_whole else KEYFRAME_GAP_NS // 2)
        if is_break or (is_keyframe and keyframes == SCENE_KEYFRAMES):
            scene, keyframes = scene + 1, 0
        if is_keyframe:
            keyframes, keyframe_ns = keyframes + 1, frame.stamp_ns
        previous = frame
        yield scene, replace(frame, token="keyframe" if is_keyframe else None)


def _on_the_ground(frame: Frame) -> Frame:
    """nuScenes' ego frame is on the road."""
    base_from_ground = np.eye(4)
    base_from_ground[2, 3] = ground_under(frame.base_from_model)
    ground_from_base = invert(base_from_ground)
    images = tuple(
        replace(
            image,
            base_from_camera=ground_from_base @ image.base_from_camera,
            fixed_from_base=image.fixed_from_base @ base_from_ground,
        )
        for image in frame.images
    )
    return replace(
        frame,
        images=images,
        fixed_from_base=frame.fixed_from_base @ base_from_ground,
        base_from_model=ground_from_base @ frame.base_from_model,
    )


def _pinhole(image: CameraImage, spec: InputSpec) -> CameraImage:
    """Undistorted at full resolution, such that the model's view of it is the view of the bag."""
    rgb, source = decode_checked(image), image.intrinsics
    if not source.is_distorted:
        return replace(image, picture=as_jpeg(image.picture))
    seen = fit_view(source, image.base_from_camera, spec)
    width, height = seen.scaled
    if spec.rig:  # virtual cameras use all of the field
        view = _whole_field(source)
    elif 0 <= seen.left <= width - seen.width and 0 <= seen.top <= height - seen.height:
        view = View(source, (source.width, source.height), 0, 0, source.width, source.height)
    else:  # undistorting brings more into the model's view than the image's own bounds hold
        zoom = math.ceil(source.width / width)
        window = (zoom * side for side in (seen.left, seen.top, seen.width, seen.height))
        view = View(source, (zoom * width, zoom * height), *window)
    picture = as_jpeg(Picture.from_rgb(view.apply(rgb)))
    return replace(image, picture=picture, intrinsics=view.intrinsics)


def _whole_field(lens: Intrinsics) -> View:
    """The largest undistorted rectangle that the picture fills."""
    size = lens.width, lens.height
    grid = np.stack(np.meshgrid(*(np.linspace(0, side, 9) for side in size)), axis=-1)
    slopes = slopes_of(lens, grid.reshape(-1, 2)).clip(-WIDEST_SLOPE, WIDEST_SLOPE)
    x, y = (slopes * (lens.fx, lens.fy) + (lens.cx, lens.cy)).T.reshape(2, 9, 9).round()
    left, right, top, bottom = map(int, (x[:, 0].max(), x[:, -1].min(), y[0].max(), y[-1].min()))
    return View(lens, size, left, top, right - left, bottom - top)
