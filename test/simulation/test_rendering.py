import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.poses import make_pose
from sparse4d_ros.simulation.catalogue import BODIES, COPY, catalogue
from sparse4d_ros.simulation.meshes import Finish, Material, Mesh
from sparse4d_ros.simulation.rendering import Renderer
from sparse4d_ros.simulation.scenery import random_weather

LENS = Intrinsics(200, 120, 300, 300, 100, 60)
LOOKING_ALONG_X = make_pose((0, 0, 1.5), Rotation.from_quat((-0.5, 0.5, -0.5, 0.5)))


def shoot(users=(), wall=None):
    """`wall` is the left end, in metres, of a black wall 10 m ahead."""
    fixed, rng = Mesh(), np.random.default_rng(0)
    fixed.patch((-2, -1), 1, Material(0, 0, 0, Finish.GROUND))
    if wall is not None:
        corners = [(10, wall, 0), (10, -9, 0), (10, -9, 9), (10, wall, 9)]
        fixed.add(corners, Material(0, 0, 0, Finish.LAMP))
    weather = random_weather(rng)._replace(noise=0.0, visibility_m=1e9)
    copies = [
        (catalogue().index[name], i + 1, place, np.ones(3), np.ones((3, 3)))
        for i, (name, place) in enumerate(users)
    ]
    renderer = Renderer(fixed, np.empty(0, COPY), weather)
    return renderer.shoot(np.array(copies, COPY), LENS, LOOKING_ALONG_X, 0, rng)


@pytest.mark.parametrize("edge_px", [80.0, 80.2, 80.45, 80.8])
def test_an_edge_is_placed_to_an_eighth_of_a_pixel(edge_px):
    sky, walled = shoot().rgb[40, :, 2], shoot(wall=(100 - edge_px) / 30).rgb[40, :, 2]
    assert (walled / sky).sum() - 0.5 == pytest.approx(edge_px, abs=0.13)


def test_a_bus_half_behind_a_wall_is_half_seen():
    bus = [("bus", (30, 0, 0))]
    clear, half = shoot(bus), shoot(bus, wall=0)
    assert clear.seen_px[1] == clear.whole_px[1] == half.whole_px[1]
    assert clear.seen_px[1] == pytest.approx(2.54 * 3.1 * (300 / 24.5) ** 2, rel=0.1)
    assert half.seen_px[1] / half.whole_px[1] == pytest.approx(0.5, abs=0.03)


def test_points_on_the_back_of_a_bus_have_its_depth():
    points = shoot([("bus", (30, 0, 0))]).points
    on_bus = points[(points[:, 2] > 0.4) & (points[:, 2] < 1.3)]
    assert len(on_bus) > 10
    assert on_bus[:, 0] == pytest.approx(24.5, abs=0.02)


def test_every_mesh_fills_its_box():
    meshes = catalogue()
    for name, body in (item for bodies in BODIES.values() for item in bodies.items()):
        first, last = meshes.starts[meshes.index[name] :][:2]
        solid = meshes.quads[first:last][meshes.materials[first:last, 3] != Finish.SHADE]
        slack = 0.25 if body.stride_m else 0.05  # limbs swing
        assert np.ptp(solid.reshape(-1, 3), axis=0) == pytest.approx(body.size, abs=slack), name
