"""The two checkpoint formats: our safetensors, which describe their model, and the authors'."""

import json
import re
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
_WRAPPERS = re.compile(r"^((module|_orig_mod)\.)+")  # of DistributedDataParallel and torch.compile


def write_tensors(path: Path, tensors: dict[str, Tensor], spec: ModelSpec) -> None:
    metadata = {"sparse4d_format": FORMAT_VERSION, "model": json.dumps(asdict(spec))}
    with written_whole(path) as partial:
        partial.write_bytes(save({k: v.contiguous() for k, v in tensors.items()}, metadata))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], ModelSpec | None]:
    """A file's tensors, and its model if it is one of ours."""
    if not path.is_file():
        raise InputError(f"the checkpoint {path} does not exist")
    contents, spec = (
        _read_safetensors(path) if path.suffix == ".safetensors" else (read_torch_file(path), None)
    )
    tensors = (
        contents.get("state_dict", contents.get("model", contents))
        if isinstance(contents, dict)
        else None
    )
    if (
        not isinstance(tensors, dict)
        or not tensors
        or not all(
            isinstance(name, str) and isinstance(tensor, Tensor) for name, tensor in tensors.items()
        )
    ):
        raise InputError(f"{path} is not a Sparse4D checkpoint: it has no state_dict of tensors")
    return {_WRAPPERS.sub("", name): tensor for name, tensor in tensors.items()}, spec


def _read_safetensors(path: Path) -> tuple[dict[str, Tensor], ModelSpec | None]:
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            version = metadata.get("sparse4d_format")
            if version not in (None, FORMAT_VERSION):
                raise InputError(f"{path} has format {version}, and needs a newer sparse4d_ros")
            spec = (
                build(ModelSpec, json.loads(metadata.get("model", "")), str(path))
                if version
                else None
            )
            return {name: file.get_tensor(name) for name in file.keys()}, spec  # noqa: SIM118
    except (SafetensorError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is cut short, damaged or not a checkpoint ({error})") from None
