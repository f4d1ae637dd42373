from importlib.util import find_spec

import pytest


class NeedsRos(pytest.Module):
    def collect(self):
        pytest.skip("needs ROS 2: run scripts/test")


def pytest_pycollect_makemodule(module_path, parent):
    return None if find_spec("rclpy") else NeedsRos.from_parent(parent, path=module_path)


@pytest.fixture(scope="session")
def small_checkpoint(tmp_path_factory):
    from ros.vehicle import save_small_model

    return save_small_model(tmp_path_factory.mktemp("small"))


@pytest.fixture(scope="session")
def scene():
    """Three seconds of small pictures at 12 Hz."""
    from ros.vehicle import small_scene

    return small_scene(keyframes=6)


@pytest.fixture(scope="session")
def offline(small_checkpoint):
    """What the library gives for some frames, from a fresh start."""
    from ros.vehicle import TRACKING

    from sparse4d_ros import Perception
    from sparse4d_ros.tracking.settings import TrackSettings

    tracking = TrackSettings(**TRACKING)
    perception = Perception(None, small_checkpoint, "cpu", "fp32", 0.0, tracking)

    def run(frames):
        perception.reset()
        return [perception.step(frame) for frame in frames]

    return run


@pytest.fixture
def probe():
    from sparse4d_ros.ros.tools.probe import Probe

    with Probe() as probe:
        yield probe
