"""From a model's name and a checkpoint to a network, with every tensor accounted for."""

import logging
from dataclasses import replace
from pathlib import Path

from torch import Tensor

from sparse4d_ros.checkpoints import authors
from sparse4d_ros.checkpoints.download import own_weights
from sparse4d_ros.checkpoints.model_files import DEFAULT_MODEL, find_model_file, load_spec
from sparse4d_ros.checkpoints.tensor_files import read_tensors
from sparse4d_ros.errors import InputError
from sparse4d_ros.files import MODELS
from sparse4d_ros.network.model import Sparse4D
from sparse4d_ros.network.spec import ModelSpec

log = logging.getLogger(__name__)

DEPTH = "depth."  # only training uses this branch, so people strip it


def load_network(model: str | Path | None, checkpoint: str | Path | None) -> Sparse4D:
    """Our checkpoints describe their own model. The authors' need `model`, or take the default."""
    path = Path(checkpoint).expanduser() if checkpoint else own_weights(model or DEFAULT_MODEL)
    tensors, spec = read_tensors(path)
    hint = "" if spec or model else ". If it holds another of the authors' models, name that model"
    if spec is None:
        spec = authors.as_trained(load_spec(model or DEFAULT_MODEL), tensors)
        tensors = authors.rename(tensors, spec)
    elif model:
        spec = _described(spec, model, path, is_own=not checkpoint)
    network = Sparse4D(spec)
    wanted = network.state_dict()
    if not any(name.startswith(DEPTH) for name in tensors):
        tensors |= {name: tensor for name, tensor in wanted.items() if name.startswith(DEPTH)}
    _check_fit(tensors, wanted, path, spec, hint)
    network.load_state_dict(tensors)
    return network.eval()


def _described(held: ModelSpec, model: str | Path, path: Path, is_own: bool) -> ModelSpec:
    """A model file wins over what a checkpoint holds. A shipped one does so only for its own."""
    stated = load_spec(model)
    if not is_own and stated.name != held.name:
        raise InputError(f"{path} holds model {held.name}, not {stated.name}: leave the model out")
    if not is_own and find_model_file(model).parent == MODELS:
        return held
    # These follow from how the weights were trained, which no file can change.
    trained = {key: getattr(held.decoder, key) for key in ("exchange_sin_cos", "future_frames")}
    stated = replace(
        stated, decoder=replace(stated.decoder, **trained), terms=held.terms or stated.terms
    )
    if len(stated.classes) == len(held.classes) and all(
        new == old or new not in held.classes
        for new, old in zip(stated.classes, held.classes, strict=True)
    ):
        return stated  # a class may be renamed, but not moved
    log.warning(
        "%s was trained on other classes, which are kept: %s", path, ", ".join(held.classes)
    )
    return replace(stated, classes=held.classes)


def _check_fit(
    found: dict[str, Tensor], wanted: dict[str, Tensor], path: Path, spec: ModelSpec, hint: str
) -> None:
    shared = wanted.keys() & found.keys()
    faults = {
        "missing": wanted.keys() - shared,
        "unexpected": found.keys() - shared,
        "of another shape": {name for name in shared if found[name].shape != wanted[name].shape},
    }
    if not any(faults.values()):
        faults = {"not finite": {name for name in shared if not found[name].isfinite().all()}}
    listed = [
        f"{len(names)} {fault}, such as {min(names)}" for fault, names in faults.items() if names
    ]
    if listed:
        raise InputError(
            f"the tensors in {path} do not fit model {spec.name}: {'; '.join(listed)}{hint}"
        )
