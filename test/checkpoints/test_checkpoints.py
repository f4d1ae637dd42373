import argparse
import os
from collections import OrderedDict, defaultdict
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from small_models import save_spec, small_spec

from sparse4d_ros.checkpoints.download import own_weights
from sparse4d_ros.checkpoints.loading import load_network
from sparse4d_ros.checkpoints.model_files import load_spec
from sparse4d_ros.checkpoints.tensor_files import read_tensors
from sparse4d_ros.errors import InputError
from sparse4d_ros.files import MODELS
from sparse4d_ros.network.model import Sparse4D


class Runs:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("zipped", [True, False])
def test_objects_beside_the_tensors_are_skipped_and_nothing_runs(tmp_path, zipped):
    marker, path = tmp_path / "ran", tmp_path / "mmcv.pth"
    tensors = OrderedDict(weight=torch.arange(6.0).view(2, 3).T)
    tensors._metadata = {"": {"version": 1}}
    meta = {
        "config": argparse.Namespace(rate=np.float64(0.5), anchors=np.eye(3), seen={1, 2}),
        "hooks": defaultdict(list, a=[range(3)]),
        "attack": [Runs(os.mkdir, str(marker)), Runs(eval, f"open({str(marker)!r}, 'w')")],
    }
    contents = {"meta": meta, "state_dict": tensors, "optimizer": {"state": {0: torch.ones(2)}}}
    torch.save(contents, path, _use_new_zipfile_serialization=zipped)

    found, spec = read_tensors(path)

    assert spec is None
    assert found["weight"].tolist() == [[0, 3], [1, 4], [2, 5]]
    assert not marker.exists()


@pytest.mark.parametrize("name", ["seeded_checkpoint", "tiny_checkpoint"])
def test_a_truncated_checkpoint_is_named(request, tmp_path, name):
    whole = request.getfixturevalue(name)
    cut = tmp_path / whole.name
    cut.write_bytes(whole.read_bytes()[:1_000_000])
    with pytest.raises(InputError, match=f"{cut} is cut short"):
        load_network(None, cut)


def test_a_missing_checkpoint_is_named(tmp_path):
    with pytest.raises(InputError, match=r"nowhere\.pth does not exist"):
        load_network(None, tmp_path / "nowhere.pth")


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"head.fc_after.weight": None}, "1 missing, such as decoder.narrow.weight"),
        ({"head.extra": torch.zeros(1)}, "1 unexpected, such as head.extra"),
        ({"head.instance_bank.anchor": torch.zeros(9, 11)}, "1 of another shape"),
        ({"head.layers.2.bias": torch.full((256,), torch.nan)}, "1 not finite"),
    ],
)
def test_every_tensor_is_accounted_for(seeded_checkpoint, tmp_path, change, complaint):
    tensors = torch.load(seeded_checkpoint)["state_dict"] | change
    torch.save(
        {"state_dict": {k: v for k, v in tensors.items() if v is not None}}, tmp_path / "a.pth"
    )
    with pytest.raises(InputError, match=complaint):
        load_network(None, tmp_path / "a.pth")


def test_checkpoints_load_as_people_save_them(tmp_path):
    """Bare, from inside a wrapper, converted to safetensors, and stripped of the depth branch."""
    model = save_spec(small_spec("sparse4dv3_r50", blocks=(1, 1, 1, 1)), tmp_path / "small.yaml")
    tensors = Sparse4D(load_spec(model)).state_dict()
    wrapped = {f"module.{name}": tensor for name, tensor in tensors.items()}
    stripped = {name: tensor for name, tensor in tensors.items() if not name.startswith("depth.")}
    save_file(stripped, tmp_path / "0.safetensors")
    for number, contents in enumerate(
        [tensors, wrapped, {"state_dict": wrapped}, {"model": stripped}]
    ):
        torch.save(contents, tmp_path / f"{number}.pth")
    for path in [*tmp_path.glob("*.pth"), tmp_path / "0.safetensors"]:
        loaded = load_network(model, path).state_dict()
        assert all(torch.equal(loaded[name], tensor) for name, tensor in stripped.items())


def test_a_model_file_renames_classes_but_cannot_move_them(tiny_checkpoint, tmp_path):
    spec = read_tensors(tiny_checkpoint)[1]
    renamed = ("automobile", *spec.classes[1:])
    for stated, used in (
        (renamed, renamed),
        (spec.classes[::-1], spec.classes),
        (("car",), spec.classes),
    ):
        model = save_spec(replace(spec, classes=stated), tmp_path / "model.yaml")
        assert load_network(model, tiny_checkpoint).spec.classes == used


def test_foreign_and_future_files_are_refused(tiny_checkpoint, tmp_path):
    path = tmp_path / "other.safetensors"
    for metadata, complaint in [(None, "name that model"), ({"sparse4d_format": "9"}, "newer")]:
        save_file(load_file(tiny_checkpoint), path, metadata)
        with pytest.raises(InputError, match=complaint):
            load_network(None, path)
    torch.save([torch.ones(1)], tmp_path / "list.pth")
    with pytest.raises(InputError, match="no state_dict"):
        load_network(None, tmp_path / "list.pth")
    with pytest.raises(InputError, match="holds model demo, not sparse4dv3_r50"):
        load_network("sparse4dv3_r50", tiny_checkpoint)


def test_a_misspelt_model_gets_the_nearest_name():
    with pytest.raises(InputError, match="did you mean 'sparse4dv3_r50'"):
        load_spec("sparse4dv3-r50")


class Files(SimpleHTTPRequestHandler):
    def copyfile(self, source, destination):
        self.server.requests += 1
        destination.write(source.read(self.server.byte_limit))

    def log_message(self, *_):
        pass


@pytest.fixture
def release(tmp_path, monkeypatch):
    """A server on loopback, and a model file whose weights are on it."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    torch.save({"state_dict": {"weight": torch.arange(5000.0)}}, tmp_path / "weights.pth")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=tmp_path)) as server:
        server.requests, server.byte_limit = 0, -1
        server.url = f"http://127.0.0.1:{server.server_port}/weights.pth"
        server.model = tmp_path / "model.yaml"
        text = (MODELS / "sparse4dv3_r50.yaml").read_text()
        server.model.write_text(text.replace(load_spec("sparse4dv3_r50").weights, server.url))
        server.cached = lambda: [path for path in tmp_path.glob("cache/**/*") if path.is_file()]
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_weights_are_downloaded_once_with_their_terms(release, tmp_path, caplog):
    first, second = own_weights(release.model), own_weights(release.model)
    assert release.cached() == [first] == [second]
    assert first.read_bytes() == (tmp_path / "weights.pth").read_bytes()
    assert release.requests == 1
    assert "non-commercial" in caplog.text


def test_an_interrupted_download_leaves_nothing_and_can_be_repeated(release):
    release.byte_limit = 1000
    with pytest.raises(InputError, match="closed"):
        own_weights(release.model)
    assert release.cached() == []
    release.byte_limit = -1
    assert len(read_tensors(own_weights(release.model))[0]["weight"]) == 5000


def test_a_login_page_is_not_cached(release, tmp_path):
    (tmp_path / "weights.pth").write_text("<html>Please log in</html>")
    with pytest.raises(InputError, match="not a checkpoint"):
        own_weights(release.model)
    assert release.cached() == []


def test_offline_the_error_gives_the_url_and_the_argument(release):
    release.shutdown()
    release.server_close()
    with pytest.raises(InputError, match=f"{release.url}.*checkpoint:=FILE.*--checkpoint FILE"):
        load_network(release.model, None)


def test_edits_to_a_model_file_hold_with_its_own_checkpoint_and_with_a_named_one(tmp_path):
    weights, edited = MODELS / "demo.safetensors", tmp_path / "edited.yaml"
    text = (MODELS / "demo.yaml").read_text().replace("demo.safetensors", str(weights))
    edited.write_text(
        text.replace("range_m: 35", "range_m: 20").replace("outputs: 64", "outputs: 9")
    )
    for checkpoint in (None, weights):
        spec = load_network(edited, checkpoint).spec
        assert (spec.range_m, spec.decoder.outputs) == (20, 9)
    edited.write_text(text.replace("layers: 4", "layers: 5"))
    with pytest.raises(InputError, match="do not fit model demo"):
        load_network(edited, None)


def test_a_shipped_models_name_does_not_put_its_rig_on_a_checkpoint_of_the_users(tiny_checkpoint):
    assert load_network("demo", None).spec.input.rig
    assert load_network("demo", tiny_checkpoint).spec.input.rig is None
