import pytest

MODEL = """
name: small
classes: [car, truck, bus, bicycle, pedestrian, traffic_cone]
range_m: 15
input: {height: 32, width: 96, focal_px: [40, 80], horizon_row: [0, 16]}
backbone: {kind: compact, channels: [8, 16, 16, 16], blocks: [1, 1, 1]}
decoder: {width: 32, layers: 2, groups: 2, instances: 32,
  remembered: 16, outputs: 16, position_scale_m: 10}
"""


@pytest.fixture(scope="session")
def small_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("small") / "small.yaml"
    path.write_text(MODEL)
    return path
