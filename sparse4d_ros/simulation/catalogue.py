"""Every mesh of the world under a name, with the sizes and colours that road users come in."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from sparse4d_ros.geometry.poses import Floats
from sparse4d_ros.simulation import shapes
from sparse4d_ros.simulation.meshes import Mesh

CLASSES = ("car", "truck", "bus", "pedestrian", "bicycle", "traffic_cone")
GAIT_POSES = 12


@dataclass(frozen=True)
class Body:
    size: tuple[float, float, float]
    stride_m: float = 0.0  # how far it travels in one round of its GAIT_POSES meshes


BODIES = {
    "car": {
        "saloon": Body((4.6, 1.86, 1.48)),
        "hatchback": Body((4.15, 1.86, 1.52)),
        "estate": Body((4.7, 1.86, 1.72)),
    },
    "truck": {"short truck": Body((6.4, 2.4, 3.0)), "long truck": Body((7.4, 2.4, 3.3))},
    "bus": {"bus": Body((11.0, 2.6, 3.2))},
    "pedestrian": {"pedestrian": Body((0.7, 0.68, 1.75), stride_m=1.4)},
    "bicycle": {"cyclist": Body((1.78, 0.64, 1.74), stride_m=4.0)},
    "traffic_cone": {"cone": Body((0.46, 0.46, 0.8))},
}
TREES = {f"tree {variant}": variant for variant in range(3)}
BUILDINGS = {
    f"building {f}x{b}": (f, b) for f, b in ((2, 4), (2, 5), (3, 5), (4, 4), (5, 6), (7, 5))
}


def colours(codes: str) -> Floats:
    """Hexadecimal colours as rows of red, green and blue from 0 to 1."""
    return np.frombuffer(bytes.fromhex(codes), np.uint8).reshape(-1, 3) / 255


_PAINTS = colours("eeeeea c2c6cc 8a9099 33373f b8262a 2456a8 1f7a6c e0b02a 5c9bd6 7a2f52 d9d0b4")
_LIVERIES = colours("c92a2a 1f62c0 f0b822 23935c 17a0b0 e8e8e4")
_CARGO = colours("f2f2ee dfe3e8 c9ced4 e9dfc4 9db7d1")
_JACKETS = colours("d12f3a 2563d0 f0c020 1fa374 8a3fc0 e060a0 18a8c8 2a3550")
_TROUSERS = colours("1f2c4d 26262b 3a5686 5a4632")
_SKINS = colours("f3c9a5 e2ab80 c68a5e 9c6644")
_PALETTES = {
    "truck": (_PAINTS, _CARGO, _SKINS),
    "bus": (_LIVERIES, _CARGO, _SKINS),
    "pedestrian": (_JACKETS, _TROUSERS, _SKINS),
    "bicycle": (_JACKETS, _TROUSERS, _SKINS),
}


def random_palette(rng: np.random.Generator, choices: tuple[Floats, ...]) -> Floats:
    picked = [options[rng.integers(len(options))] for options in choices]
    return np.resize(picked, (3, 3)) * rng.uniform(0.9, 1.06, (3, 3))


def palette_for(rng: np.random.Generator, name: str) -> Floats:
    return random_palette(rng, _PALETTES.get(name, (_PAINTS,)))


@dataclass(frozen=True, eq=False)
class Catalogue:
    """All meshes end to end, as the renderer reads them."""

    index: dict[str, int]  # of a name's first mesh; a gait's other poses follow it
    quads: Floats  # (Q, 4, 3)
    materials: Floats  # (Q, 5)
    starts: np.ndarray  # (M + 1,): each mesh's first quad
    radii: Floats  # (M,): of a sphere about the origin that holds the mesh


def pack(meshes: dict[str, list[Mesh]]) -> Catalogue:
    firsts = np.cumsum([0, *map(len, meshes.values())]).tolist()
    quads, materials = zip(*(m.arrays() for poses in meshes.values() for m in poses), strict=True)
    return Catalogue(
        dict(zip(meshes, firsts, strict=False)),
        np.concatenate(quads),
        np.concatenate(materials),
        np.cumsum([0, *map(len, quads)]),
        np.array([np.linalg.norm(mesh, axis=-1).max() for mesh in quads]),
    )


@cache
def catalogue() -> Catalogue:
    phases = np.arange(GAIT_POSES) * 2 * np.pi / GAIT_POSES
    return pack(
        {
            "saloon": [shapes.car(4.6, 1.48, boot=0.65, rear_slope=0.6)],
            "hatchback": [shapes.car(4.15, 1.52, boot=0.12, rear_slope=0.45)],
            "estate": [shapes.car(4.7, 1.72, boot=0.12, rear_slope=0.25)],
            "short truck": [shapes.truck(6.4, 3.0)],
            "long truck": [shapes.truck(7.4, 3.3)],
            "bus": [shapes.bus()],
            "pedestrian": [shapes.pedestrian(np.sin(phase)) for phase in phases],
            "cyclist": [shapes.cyclist(-phase) for phase in phases],
            "cone": [shapes.cone()],
            "street lamp": [shapes.street_lamp()],
            "driveway": [shapes.driveway()],
            **{name: [shapes.tree(variant)] for name, variant in TREES.items()},
            **{name: [shapes.building(*plan)] for name, plan in BUILDINGS.items()},
        }
    )


# One placed copy of a mesh. `owner` is 0 for scenery, else a road user's ID.
COPY = np.dtype(
    [
        ("mesh", np.int64),
        ("owner", np.int64),
        ("place", np.float64, 3),  # x, y, yaw
        ("scale", np.float64, 3),
        ("palette", np.float64, (3, 3)),
    ]
)
