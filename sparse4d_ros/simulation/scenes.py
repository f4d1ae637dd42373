"""Generated scenes, as labelled frames."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from sparse4d_ros.geometry.annotations import LabelledFrame
from sparse4d_ros.geometry.frames import CameraImage, Frame, Picture
from sparse4d_ros.geometry.poses import Pose, invert, transform_points
from sparse4d_ros.sensors.jpeg import as_jpeg
from sparse4d_ros.simulation.catalogue import CLASSES
from sparse4d_ros.simulation.distortion import shoot_through_lens
from sparse4d_ros.simulation.ranging import lidar_scan, radar_scans
from sparse4d_ros.simulation.rendering import Rendering
from sparse4d_ros.simulation.rigs import MountedCamera, MountedRig, default_rig
from sparse4d_ros.simulation.world import World

__all__ = ["CLASSES", "KEYFRAMES", "generate_scene", "scene_name"]

KEYFRAMES = 40
KEYFRAME_GAP_MS = 500
SWEEPS_MS = (100, 200, 250, 350, 450)  # after each keyframe
LABEL_RANGE_M = 60.0
MIN_SEEN_SHARE, MIN_SEEN_PX = 0.3, 20
_EPOCH_S, _SCENE_GAP_S = 1_600_000_000, 60


def scene_name(seed: int, index: int, training: bool = False) -> str:
    return f"{'training' if training else 'generated'}-{seed}-{index:04d}"


def generate_scene(
    seed: int,
    index: int = 0,
    *,
    training: bool = False,
    keyframes: Iterable[int] = range(KEYFRAMES),
    sweeps: bool = False,
    top_row: int = 0,
    jpeg: bool = True,
    rig: MountedRig | None = None,
    lidar: bool = False,
    radar: bool = False,
) -> Iterator[LabelledFrame]:
    """Scene `index` of a seed. With `training` it comes from a stream that nothing else uses.

    A frame is the same whichever others are asked for. Rows above `top_row` are left out of
    the pictures, and the intrinsics describe what remains.
    """
    streams = np.random.SeedSequence([int(training), index, seed]).spawn(3)
    world_rng, rig_rng, noise_rng = map(np.random.default_rng, streams)
    shoot = _Shoot(
        World(world_rng),
        rig or default_rig(rig_rng),
        scene_name(seed, index, training),
        (_EPOCH_S + index % 1_000_000 * _SCENE_GAP_S) * 10**9,
        int(noise_rng.integers(1 << 32)),
        top_row,
        jpeg,
        lidar,
        radar,
    )
    for keyframe in keyframes:
        if not 0 <= keyframe < KEYFRAMES:
            raise ValueError(f"a scene has keyframes 0 to {KEYFRAMES - 1}, not {keyframe}")
        for offset_ms in (0, *SWEEPS_MS) if sweeps else (0,):
            yield shoot.frame(int(keyframe) * KEYFRAME_GAP_MS + offset_ms)


@dataclass(frozen=True)
class _Shoot:
    world: World
    rig: MountedRig
    name: str
    start_ns: int
    noise_seed: int
    top_row: int
    jpeg: bool
    lidar: bool
    radar: bool

    def frame(self, time_ms: int) -> LabelledFrame:
        seed = [self.noise_seed, time_ms]
        rng, time_ns = np.random.default_rng(seed), time_ms * 1_000_000
        exposures = [self._expose(camera, time_ns, rng) for camera in self.rig.cameras]
        images, renderings = zip(*exposures, strict=True)
        frame = Frame(
            self.start_ns + time_ns,
            images,
            self._map_from_base(time_ns),
            self.rig.base_from_model,
            sequence=self.name,
            token=None if time_ms % KEYFRAME_GAP_MS else f"{self.name}-{time_ms:05d}",
        )
        if self.radar:
            frame = replace(frame, scans=radar_scans(self.world, frame, time_ms / 1e3, rng))
        if self.lidar:
            scan = lidar_scan(self.world, frame, time_ms / 1e3, np.random.default_rng(seed))
            frame = replace(frame, scans=(scan, *frame.scans))
        base_from_map = invert(frame.map_from_base)
        boxes = self.world.boxes(time_ns / 1e9, _visible(renderings)).transformed(base_from_map)
        near = np.hypot(*boxes.centers[:, :2].T) < LABEL_RANGE_M
        points = transform_points(
            base_from_map, np.concatenate([rendering.points for rendering in renderings])
        )
        return LabelledFrame(frame, boxes[near], points)

    def _expose(
        self, camera: MountedCamera, frame_ns: int, rng: np.random.Generator
    ) -> tuple[CameraImage, Rendering]:
        time_ns, full = frame_ns - camera.lead_ns, camera.intrinsics
        map_from_base, users = self._map_from_base(time_ns), self.world.road_users(time_ns / 1e9)
        map_from_camera = map_from_base @ camera.base_from_camera
        if full.is_distorted:
            rendering = shoot_through_lens(self.world.renderer, users, full, map_from_camera, rng)
            rendering = replace(rendering, rgb=rendering.rgb[self.top_row :])
        else:
            rendering = self.world.renderer.shoot(users, full, map_from_camera, self.top_row, rng)
        picture = Picture.from_rgb(rendering.rgb)
        image = CameraImage(
            camera.name,
            self.start_ns + time_ns,
            as_jpeg(picture) if self.jpeg else picture,
            replace(full, height=full.height - self.top_row, cy=full.cy - self.top_row),
            camera.base_from_camera,
            map_from_base,
        )
        return image, rendering

    def _map_from_base(self, time_ns: int) -> Pose:
        ego_from_base = np.eye(4)
        ego_from_base[2, 3] = -self.rig.ground_z_m
        return self.world.map_from_ego(time_ns / 1e9) @ ego_from_base


def _visible(renderings: tuple[Rendering, ...]) -> np.ndarray:
    seen = np.array([rendering.seen_px for rendering in renderings])
    whole = np.array([rendering.whole_px for rendering in renderings])
    return (seen.max(0) >= MIN_SEEN_PX) & (seen.sum(0) >= MIN_SEEN_SHARE * whole.sum(0))
