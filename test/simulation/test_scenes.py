from itertools import combinations

import cv2
import numpy as np
import pytest

from sparse4d_ros.geometry.poses import transform_points
from sparse4d_ros.sensors.images import decode
from sparse4d_ros.simulation.scenes import CLASSES, generate_scene
from sparse4d_ros.simulation.world import World

EVERYONE = np.ones(256, bool)


def keyframe(seed, number=10, **options):
    return next(generate_scene(seed, keyframes=[number], jpeg=False, **options))


def pixels(labelled):
    return np.stack([decode(image.picture) for image in labelled.frame.images])


def test_a_keyframe_is_the_same_alone_among_others_and_with_sweeps():
    alone = keyframe(3)
    among = list(generate_scene(3, keyframes=[9, 10], sweeps=True, jpeg=False))[6]
    assert np.array_equal(pixels(alone), pixels(among))
    assert np.array_equal(alone.annotations.centers, among.annotations.centers)
    assert alone.frame.token == among.frame.token


def test_seeds_indices_and_the_training_stream_share_no_scene():
    scenes = [(0, 0, False), (0, 1, False), (1, 0, False), (0, 0, True), (2**32, 0, False)]
    places = {
        tuple(keyframe(seed, index=index, training=training).frame.fixed_from_base[:2, 3])
        for seed, index, training in scenes
    }
    assert len(places) == len(scenes)


def test_sweeps_and_cameras_follow_nuscenes_rhythm():
    frames = [f.frame for f in generate_scene(0, keyframes=[38, 39], sweeps=True, top_row=440)]
    gaps_ms = np.diff([frame.stamp_ns for frame in frames]) / 1e6
    assert gaps_ms.tolist() == ([100, 100, 50] * 4)[:11]
    assert [frame.token is not None for frame in frames] == [True, *[False] * 5] * 2
    leads_ms = [(frames[0].stamp_ns - image.stamp_ns) / 1e6 for image in frames[0].images]
    assert leads_ms == [36, 28, 43, 10, 0, 20]


def test_skipping_the_top_rows_changes_no_other_pixel():
    whole, cropped = keyframe(1), keyframe(1, top_row=164)
    assert (pixels(whole)[:, 164:] != pixels(cropped)).mean() < 1e-4  # rounding at edges
    before, after = whole.frame.images[0].intrinsics, cropped.frame.images[0].intrinsics
    assert (after.height, after.cy) == (286, before.cy - 164)


def test_a_keyframe_past_the_end_is_refused():
    with pytest.raises(ValueError, match="0 to 39"):
        keyframe(0, 40)


def test_cones_are_orange_where_their_boxes_project():
    colours = []
    for labelled in generate_scene(0, keyframes=range(0, 40, 5), jpeg=False):
        boxes = labelled.annotations
        cones = boxes[boxes.visible & (boxes.labels == CLASSES.index("traffic_cone"))]
        for image in labelled.frame.images:
            low = cones.centers - (0, 0, 0.2)
            seen = transform_points(labelled.frame.camera_from_base(image), low)
            x, y, depth = image.intrinsics.matrix @ seen.T
            x, y = np.round([x / depth, y / depth]).astype(int)
            inside = (depth > 0) & (depth < 35) & (x >= 0) & (x < 800) & (y >= 0) & (y < 450)
            colours += decode(image.picture)[y[inside], x[inside]].tolist()
    red, green, blue = np.transpose(colours)
    assert len(colours) > 20
    assert ((red > 1.8 * green) & (green > 1.5 * blue)).mean() > 0.9


def test_points_lie_on_the_ground_and_on_the_objects_in_sight():
    labelled = keyframe(2)
    boxes, points = labelled.annotations, labelled.points
    heights = transform_points(labelled.frame.map_from_base, points)[:, 2]
    assert heights.min() > -0.01
    assert (abs(heights) < 1e-6).mean() > 0.3
    offsets = (points - boxes.centers[:, None]) @ boxes.rotations
    counts = (abs(offsets) < boxes.sizes[:, None] / 2 + 0.2).all(2).sum(1)
    near = np.hypot(*boxes.centers[:, :2].T) < 30
    assert counts[near & boxes.visible].min() >= 2


@pytest.mark.parametrize("seed", range(3))
def test_every_class_is_in_sight_and_some_objects_are_hidden(seed):
    seen, hidden = [], 0
    for labelled in generate_scene(seed, keyframes=range(0, 40, 4), top_row=164, jpeg=False):
        boxes = labelled.annotations
        boxes = boxes[np.hypot(*boxes.centers[:, :2].T) < 35]
        seen += boxes[boxes.visible].names
        hidden += (~boxes.visible).sum()
    assert min(seen.count(name) for name in CLASSES) >= 5
    assert 0 < hidden < len(seen) / 3


@pytest.mark.parametrize("seed", range(4))
def test_nothing_passes_through_anything_else(seed):
    world = World(np.random.default_rng(seed))
    for time_s in np.arange(0, 20, 0.37):
        ego = np.array([(-0.9, -0.95, 0), (3.5, -0.95, 0), (3.5, 0.95, 0), (-0.9, 0.95, 0)])
        ego = transform_points(world.map_from_ego(time_s), ego)
        corners = world.boxes(time_s, EVERYONE).corners[:, [0, 4, 6, 2]]
        outlines = (np.concatenate([ego[None], corners]) - ego[0])[..., :2].astype(np.float32)
        for one, other in combinations(outlines[abs(outlines).max((1, 2)) < 60], 2):
            assert cv2.intersectConvexConvex(one, other)[0] == 0


def test_velocities_match_the_motion_and_point_forward():
    world = World(np.random.default_rng(5))
    before, now, after = (world.boxes(time_s, EVERYONE) for time_s in (6.9, 7.0, 7.1))
    assert now.velocities == pytest.approx((after.centers - before.centers) / 0.2, abs=1e-6)
    ahead, aside, _ = (now.velocities[:, None] @ now.rotations)[:, 0].T
    assert ahead.min() > -1e-6
    assert ahead.max() > 4
    assert abs(aside).max() < 0.1
