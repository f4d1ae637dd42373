"""The exported graph, and the runtime that runs it."""

import onnx
import pytest
from parity.case import assert_parity
from typer.testing import CliRunner

from sparse4d_ros import Perception
from sparse4d_ros.cli.main import app
from sparse4d_ros.errors import InputError
from sparse4d_ros.network.anchors import EgoMotion
from sparse4d_ros.runtimes.onnx.export import is_exported_model
from sparse4d_ros.runtimes.protocol import StepInputs
from sparse4d_ros.views.inputs import Views


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_the_exported_graph_passes_the_five_frame_parity_case(seeded_checkpoint, cache, tmp_path):
    exported = tmp_path / "out" / "sparse4d.onnx"
    command = ["export", str(exported), "--checkpoint", str(seeded_checkpoint)]
    assert CliRunner().invoke(app, command).exit_code == 0
    assert [opset.domain for opset in onnx.load(exported).opset_import] == [""]
    assert list(exported.parent.iterdir()) == [exported]
    assert is_exported_model(exported)  # so a second export may replace it

    runtime = Perception(checkpoint=seeded_checkpoint, device="cpu", runtime="onnx").runtime
    runtime.folder.mkdir(parents=True)
    cached = exported.rename(runtime.folder / "6-views.onnx")  # which spares a second export
    made_ns = cached.stat().st_mtime_ns

    def step(images, projections, working, pose, gap_s, first_id, *memory):
        views, motion = Views(images, projections, working), EgoMotion(pose, gap_s)
        boxes, ids, kept = runtime.run(StepInputs(views, motion, memory, int(first_id)))
        return boxes, ids, *kept

    assert_parity(step)
    assert list(cache.rglob("*.onnx")) == [cached] and cached.stat().st_mtime_ns == made_ns


def test_other_weights_or_sizes_get_another_graph(tiny_checkpoint):
    choices = {"model": "demo"}, {"model": "demo", "instances": 64}, {"checkpoint": tiny_checkpoint}
    assert len({Perception(**one, runtime="onnx").runtime.folder for one in choices}) == 3


def test_what_it_cannot_do_is_named():
    with pytest.raises(InputError, match="runtime onnx runs in fp32, not int8"):
        Perception("demo", precision="int8", runtime="onnx")
    with pytest.raises(InputError, match="did you mean 'onnx'"):
        Perception("demo", runtime="onxx")
