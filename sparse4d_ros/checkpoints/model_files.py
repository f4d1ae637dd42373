"""Model files: the shipped ones by name, and any other by its path."""

from pathlib import Path

from sparse4d_ros.errors import InputError, unknown_name
from sparse4d_ros.files import MODELS
from sparse4d_ros.network.spec import ModelSpec
from sparse4d_ros.settings import build, read_yaml

DEFAULT_MODEL = "sparse4dv3_r50"


def find_model_file(model: str | Path) -> Path:
    shipped = {file.stem: file for file in MODELS.glob("*.yaml")}
    if model in shipped:
        return shipped[str(model)]
    path = Path(model).expanduser()
    if not path.suffix and not path.is_file():
        raise unknown_name("model", str(model), shipped)
    return path


def load_spec(model: str | Path) -> ModelSpec:
    """Read a shipped model by name, or any model file."""
    path = find_model_file(model)
    data = read_yaml(path)
    match data:
        case {"input": {"rig": str(name)}}:  # written out, so that a checkpoint holds it whole
            shipped = {file.stem: file for file in (MODELS / "rigs").glob("*.yaml")}
            if name not in shipped:
                raise InputError(f"{path}: {unknown_name('trained rig', name, shipped)}")
            data["input"]["rig"] = read_yaml(shipped[name])
    return build(ModelSpec, data, str(path))
