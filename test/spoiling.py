"""Ways for sensors to go wrong while they keep sending. Pictures here are decoded."""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.poses import invert, make_pose, turn_of
from sparse4d_ros.perception.health.monitor import HealthMonitor
from sparse4d_ros.sensors.images import decode
from sparse4d_ros.simulation.rigs import default_rig
from sparse4d_ros.simulation.scenes import generate_scene

_rng = np.random.default_rng(0)


@cache
def _static():
    return _rng.standard_normal((1000, 1700), np.float32)


def noisy(rgb, levels=3):
    top, left = _rng.integers(100, size=2)
    noise = _static()[top : top + rgb.shape[0], left : left + rgb.shape[1]]
    return np.clip(rgb + cv2.merge([levels * noise] * 3), 0, 255).astype(np.uint8)


def plain(rgb, level, noise=3):
    return noisy(np.full_like(rgb, level), noise)


def muddy(rgb, share=0.7, seed=0):
    """Soft-edged blots over a share of the picture."""
    depth = np.random.default_rng(seed).standard_normal((5, 8), np.float32)
    depth = cv2.resize(depth, rgb.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    cover = np.clip(8 * (np.quantile(depth[::8, ::8], share) - depth) + 1, 0, 1)[..., None]
    return noisy(rgb * (1 - cover) + cover * np.float32([70, 50, 30]), 2)


def smeared(rgb):
    small = cv2.GaussianBlur(cv2.resize(rgb, (200, 112), interpolation=cv2.INTER_AREA), (0, 0), 3)
    return noisy(cv2.resize(small, rgb.shape[1::-1], interpolation=cv2.INTER_CUBIC), 2)


def in_glare(rgb):
    y, x = np.ogrid[: rgb.shape[0], : rgb.shape[1]]
    distances = ((y - y.mean()) ** 2 + (x - x.mean()) ** 2) / (0.3 * rgb.shape[1]) ** 2
    return noisy(rgb + 700 * np.exp(-distances, dtype=np.float32)[..., None], 2)


def with_pose(frame, change):
    images = tuple(replace(i, fixed_from_base=change(i.fixed_from_base)) for i in frame.images)
    return replace(frame, images=images, fixed_from_base=change(frame.fixed_from_base))


def restamped(frame, stamp_ns):
    by_ns = stamp_ns - frame.stamp_ns
    images = tuple(replace(image, stamp_ns=image.stamp_ns + by_ns) for image in frame.images)
    return replace(frame, images=images, stamp_ns=stamp_ns)


def half_size_rig():
    """The default rig with pictures that are quick to make, and as fine as the checks use."""
    rig = default_rig(np.random.default_rng(0))
    lenses = (camera.intrinsics for camera in rig.cameras)
    lenses = [Intrinsics(400, 225, k.fx / 2, k.fy / 2, k.cx / 2, k.cy / 2) for k in lenses]
    cameras = (replace(c, intrinsics=k) for c, k in zip(rig.cameras, lenses, strict=True))
    return replace(rig, cameras=tuple(cameras))


def decoded(frames):
    """(frame, pictures by camera), as the monitor takes them."""
    return [(f, {image.name: decode(image.picture) for image in f.images}) for f in frames]


def generated(seed, index, keyframes, sweeps=False):
    scene = generate_scene(
        seed, index, keyframes=keyframes, sweeps=sweeps, jpeg=False, rig=half_size_rig()
    )
    return decoded(each.frame for each in scene)


def to_and_fro(drive, count):
    steps = (drive + drive[-2:0:-1]) * count
    start_ns = drive[0][0].stamp_ns
    return [(restamped(f, start_ns + n * 500_000_000), p) for n, (f, p) in enumerate(steps)]


def verdicts_on(drive):
    monitor = HealthMonitor()
    return [monitor.judge(frame, pictures) for frame, pictures in drive]


def miscalibrated(frame, camera=None, degrees=(0, 0, 0), ground_m=0.0):
    """As a rig would state it that has one camera turned about its own axes, or the road raised."""
    turn = make_pose((0, 0, 0), Rotation.from_rotvec(degrees, degrees=True))
    images = tuple(
        replace(image, base_from_camera=image.base_from_camera @ turn)
        if camera == image.name
        else image
        for image in frame.images
    )
    rise = make_pose((0, 0, ground_m), Rotation.identity())
    return replace(frame, images=images, base_from_model=rise @ frame.base_from_model)


def errors_deg(frame, true_frame):
    """Each camera's turn from its true mount."""
    pairs = zip(frame.images, true_frame.images, strict=True)
    return np.degrees([turn_of(invert(a.base_from_camera) @ b.base_from_camera) for a, b in pairs])
