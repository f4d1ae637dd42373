import pytest

from sparse4d_ros import Perception
from sparse4d_ros.simulation.scenes import generate_scene


@pytest.fixture(scope="session")
def street():
    """Six seconds at 2 Hz."""
    return list(generate_scene(2718, 0, keyframes=range(12), lidar=True, radar=True))


@pytest.fixture(scope="session")
def perception():
    return Perception("demo", device="cpu", precision="fp32")
