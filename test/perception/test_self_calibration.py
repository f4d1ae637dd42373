"""Calibration that corrects itself while the vehicle drives."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from spoiling import (
    decoded,
    errors_deg,
    generated,
    half_size_rig,
    miscalibrated,
    to_and_fro,
    verdicts_on,
    with_pose,
)

from sparse4d_ros import Perception, open_recording
from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.lenses import project_rays, rays_of
from sparse4d_ros.geometry.poses import make_pose
from sparse4d_ros.messages.results import UNRELIABLE, status_of
from sparse4d_ros.simulation.scenes import generate_scene

FRONT = "CAM_FRONT"


@pytest.fixture(scope="module")
def drive():
    return generated(7, 0, range(16))


def misstated(drive, **error):
    return [(miscalibrated(frame, **error), pictures) for frame, pictures in drive]


def corrected(drive):
    return verdicts_on(drive)[-1].correction.apply(drive[-1][0])


def test_a_well_calibrated_rig_is_left_exactly_as_it_is(drive):
    verdicts = verdicts_on(drive)
    assert all(
        v.correction.apply(frame) is frame for v, (frame, _) in zip(verdicts, drive, strict=True)
    )
    assert verdicts[-1].correction.is_measured and not verdicts[0].correction.is_measured


def test_a_noisy_pose_and_imperfect_lenses_are_not_taken_for_a_wrong_mount(drive):
    rng, steps = np.random.default_rng(0), []
    zooms = rng.normal(1, 0.01, 6)
    for frame, pictures in drive:
        sway = Rotation.from_rotvec(rng.normal(0, 0.15, 3), degrees=True)
        noise = make_pose(rng.normal(0, 0.05, 3), sway)
        images = tuple(
            replace(
                i, intrinsics=replace(i.intrinsics, fx=z * i.intrinsics.fx, fy=z * i.intrinsics.fy)
            )
            for i, z in zip(frame.images, zooms, strict=True)
        )
        steps.append(
            (
                with_pose(replace(frame, images=images), lambda pose, noise=noise: pose @ noise),
                pictures,
            )
        )
    assert not any(v.left_out or v.faults or v.correction.describe() for v in verdicts_on(steps))


@pytest.mark.parametrize(
    ("camera", "degrees", "within"),
    [
        (FRONT, (2, 0, 0), 0.4),
        (FRONT, (0.6, 0, 0), 0.3),
        (FRONT, (0, 0, -2), 0.4),
        (FRONT, (0, 2, 0), 0.5),
        ("CAM_BACK_LEFT", (-2, 0, 0), 0.4),
    ],
)
def test_a_turned_camera_is_corrected_and_no_other(drive, camera, degrees, within):
    errors = errors_deg(corrected(misstated(drive, camera=camera, degrees=degrees)), drive[-1][0])
    index = list(drive[0][1]).index(camera)
    assert errors[index] < within and np.delete(errors, index).max() < 1e-4


def test_a_full_boot_that_tilts_every_camera_is_corrected(drive):
    tilt = make_pose((0, 0, 0), Rotation.from_euler("y", 2, degrees=True))

    def tilted(frame):
        turned = [i.base_from_camera.copy() for i in frame.images]
        for pose in turned:
            pose[:3, :3] = tilt[:3, :3] @ pose[:3, :3]
        images = (replace(i, base_from_camera=p) for i, p in zip(frame.images, turned, strict=True))
        return replace(frame, images=tuple(images))

    assert errors_deg(corrected([(tilted(f), p) for f, p in drive]), drive[-1][0]).max() < 0.4


@pytest.mark.parametrize("ground_m", [0.35, -0.35])
def test_the_height_of_the_road_is_corrected(drive, ground_m):
    found = corrected(misstated(drive, ground_m=ground_m))
    np.testing.assert_allclose(found.base_from_model, drive[-1][0].base_from_model, atol=0.04)


def test_an_ego_pose_at_half_the_true_speed_is_a_fault(drive):
    slow = [
        (with_pose(f, lambda pose: pose * np.c_[np.ones((4, 3)), (0.5, 0.5, 1, 1)]), p)
        for f, p in drive
    ]
    last = verdicts_on(slow)[-1]
    assert "much faster than the ego pose" in last.faults[0] and not last.correction.ground_m


def test_a_fisheye_lens_is_corrected_too(drive):
    fisheye = Intrinsics(400, 226, 270, 270, 200, 113, "equidistant", (0.05, -0.01, 0, 0))
    pixels = np.indices((226, 400))[::-1].reshape(2, -1).T.astype(float)
    source = project_rays(drive[0][0].images[0].intrinsics, rays_of(fisheye, pixels))[0]
    source = source.reshape(226, 400, 2).astype(np.float32)
    bent = [
        (
            replace(f, images=(replace(f.images[0], intrinsics=fisheye), *f.images[1:])),
            p | {FRONT: cv2.remap(p[FRONT], source, None, cv2.INTER_LINEAR)},
        )
        for f, p in drive
    ]
    assert corrected(bent) is bent[-1][0]
    found = corrected(misstated(bent, camera=FRONT, degrees=(2, 0, 0)))
    assert errors_deg(found, drive[-1][0]).max() < 0.4


def test_a_large_correction_is_unreliable_and_widens_covariances_until_it_settles(drive):
    perception = Perception("demo", device="cpu", precision="fp32")
    results = [
        perception.step(f) for f, _ in misstated(drive[:13], camera=FRONT, degrees=(2, 0, 0))
    ]
    unsure = [result for result in results if status_of(result) & UNRELIABLE]
    assert unsure[0].faults == ("the calibration of CAM_FRONT is being corrected",)
    assert status_of(results[-1]) == 0 and list(results[-1].correction.describe()) == [FRONT]
    assert errors_deg(results[-1].frame, drive[12][0]).max() < 0.4

    def spread_m2(result):
        return np.median(np.trace(result.detections.position_covariances, axis1=1, axis2=2))

    assert spread_m2(unsure[-1]) > 2 * spread_m2(results[-1])


def test_two_real_frames_are_too_short_to_tell_however_often_they_are_played(nuscenes):
    boston = to_and_fro(decoded(open_recording(nuscenes / "boston")), 5)
    last = verdicts_on(misstated(boston, camera=FRONT, degrees=(2, 0, 0)))[-1]
    assert not (last.correction.is_measured or last.correction.describe() or last.faults)


@pytest.mark.parametrize(
    ("seed", "index"),
    [(8128, 34), (6174, 45), (6174, 16), (6174, 24)],
    ids=["like a yaw", "like a pitch", "like a swap", "like glare"],
)
def test_heavy_traffic_raises_nothing(seed, index):
    scene = generate_scene(seed, index, keyframes=range(18), rig=half_size_rig())
    verdicts = verdicts_on(decoded(labelled.frame for labelled in scene))
    assert [(v.left_out, v.faults, v.correction.turns) for v in verdicts] == [({}, (), {})] * 18
