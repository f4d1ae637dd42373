from itertools import islice

import pytest
from commands import sparse4d

from sparse4d_ros.recordings.nuscenes.writer import write_dataroot
from sparse4d_ros.simulation.scenes import generate_scene


@pytest.fixture(scope="session")
def labelled():
    """Half a second at 12 Hz, from one keyframe to the next."""
    return list(islice(generate_scene(3, keyframes=[10, 11], sweeps=True), 7))


@pytest.fixture(scope="session")
def frames(labelled):
    return [each.frame for each in labelled]


@pytest.fixture(scope="session")
def dataroot(labelled, tmp_path_factory):
    path = tmp_path_factory.mktemp("dataroot") / "world"
    with write_dataroot(path) as writer:
        writer.add_scene("one", labelled)
    return path


@pytest.fixture(scope="session")
def bag(dataroot):
    sparse4d("convert", dataroot, dataroot.with_suffix(".mcap"))
    return dataroot.with_suffix(".mcap")
