"""The two checkpoint formats: our safetensors, which describe their model, and the authors'."""

import json
from dataclasses import asdict
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from sparse4d_ros.checkpoints.unpickling import read_torch_file
from sparse4d_ros.errors import InputError
from sparse4d_ros.files import written_whole
from sparse4d_ros.network.spec import ModelSpec
from sparse4d_ros.settings import build

FORMAT_VERSION = "1"


def write_tensors(path: Path, tensors: dict[str, Tensor], spec: ModelSpec) -> None:
    metadata = {"sparse4d_format": FORMAT_VERSION, "model": json.dumps(asdict(spec))}
    with written_whole(path) as partial:
        partial.write_bytes(save({k: v.contiguous() for k, v in tensors.items()}, metadata))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], ModelSpec | None]:
    """A file's tensors, and its model if it is one of ours."""
    if not path.is_file():
        raise InputError(f"the checkpoint {path} does not exist")
    if path.suffix == ".safetensors":
        return _read_ours(path)
    contents = read_torch_file(path)
    tensors = contents.get("state_dict") if isinstance(contents, dict) else None
    if not isinstance(tensors, dict) or not all(
        isinstance(name, str) and isinstance(tensor, Tensor) for name, tensor in tensors.items()
    ):
        raise InputError(f"{path} is not a Sparse4D checkpoint: it has no state_dict of tensors")
    return tensors, None


def _read_ours(path: Path) -> tuple[dict[str, Tensor], ModelSpec]:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            version = metadata.get("sparse4d_format")
            if version is None:
                raise InputError(f"{path} was not written by `sparse4d train`")
            if version != FORMAT_VERSION:
                raise InputError(f"{path} has format {version}, and needs a newer sparse4d_ros")
            spec = build(ModelSpec, json.loads(metadata.get("model", "")), str(path))
            return {name: file.get_tensor(name) for name in file.keys()}, spec  # noqa: SIM118
    except (SafetensorError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is cut short, damaged or not a checkpoint ({error})") from None
