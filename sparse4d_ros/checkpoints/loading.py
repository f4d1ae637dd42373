"""From a model's name and a checkpoint to a network, with every tensor accounted for."""

from pathlib import Path

from torch import Tensor

from sparse4d_ros.checkpoints import authors
from sparse4d_ros.checkpoints.download import own_weights
from sparse4d_ros.checkpoints.model_files import DEFAULT_MODEL, load_spec
from sparse4d_ros.checkpoints.tensor_files import read_tensors
from sparse4d_ros.errors import InputError
from sparse4d_ros.network.model import Sparse4D
from sparse4d_ros.network.spec import ModelSpec


def load_network(model: str | Path | None, checkpoint: str | Path | None) -> Sparse4D:
    """Our checkpoints describe their own model. The authors' need `model`, or take the default."""
    path = Path(checkpoint).expanduser() if checkpoint else own_weights(model or DEFAULT_MODEL)
    tensors, spec = read_tensors(path)
    hint = "" if spec or model else ". If it holds another of the authors' models, name that model"
    if spec is None:
        spec = load_spec(model or DEFAULT_MODEL)
        tensors = authors.rename(tensors, spec)
    elif model and (asked := load_spec(model).name) != spec.name:
        raise InputError(f"{path} holds model {spec.name}, not {asked}: leave the model out")
    network = Sparse4D(spec)
    _check_fit(tensors, network.state_dict(), path, spec, hint)
    network.load_state_dict(tensors)
    return network.eval()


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
