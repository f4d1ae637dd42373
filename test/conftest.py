import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when onnxruntime is imported

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def nuscenes():
    """The folder of real nuScenes samples, which cannot be shipped."""
    default = Path(__file__).parents[2] / "shared" / "nuscenes"
    folder = Path(os.environ.get("SPARSE4D_TEST_DATA", default))
    if not folder.is_dir():
        pytest.skip("no nuScenes samples: set SPARSE4D_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def seeded_checkpoint(tmp_path_factory):
    """A file laid out like the authors' sparse4dv3_r50.pth, holding the parity weights."""
    from parity.weights import save_checkpoint

    return save_checkpoint("sparse4dv3_r50", tmp_path_factory.mktemp("weights") / "seeded.pth")


@pytest.fixture(scope="session")
def tiny_checkpoint(tmp_path_factory):
    """The demo model's first, smaller architecture with seeded random weights: quick, and blind."""
    from parity.weights import save_random

    model = Path(__file__).parents[1] / "config" / "recipes" / "demo_first_model.yaml"
    return save_random(model, tmp_path_factory.mktemp("weights") / "tiny.safetensors")


@pytest.fixture
def quick_anchors(monkeypatch):
    """A new network's anchors are placed from a tenth as many rendered frames."""
    monkeypatch.setattr("sparse4d_ros.training.starting.CENTRES_PER_ANCHOR", 1)
