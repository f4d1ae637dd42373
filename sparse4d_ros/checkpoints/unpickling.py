"""Reading a `torch.save` file so that nothing in it can run.

torch's own `weights_only` mode refuses a whole file for one foreign object, and training
frameworks leave many beside the tensors. Here such objects become inert placeholders.
"""

import pickle
from collections import OrderedDict
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from zipfile import ZipFile, is_zipfile

import torch

from sparse4d_ros.errors import InputError


class _Skipped:
    """Stands for any class or function that the file names, and swallows what it is given."""

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __call__(self, *_: Any) -> "_Skipped":
        return self

    __setstate__ = __setitem__ = append = extend = add = __init__


def _tensor(storage: Any, offset: int, size: Any, stride: Any, *_: Any) -> torch.Tensor:
    return torch._utils._rebuild_tensor_v2(storage, offset, size, stride, False, OrderedDict())


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # Made anew each time, since a pickle can set attributes on whatever it is handed.
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda *arguments: _tensor(*arguments)
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
        return type("Skipped", (_Skipped,), {})


_INERT_PICKLE = SimpleNamespace(
    __name__=__name__, Unpickler=_Unpickler, load=lambda file, **_: _Unpickler(file).load()
)


def read_torch_file(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            # torch would hand a TorchScript archive to its interpreter, whatever the unpickler.
            if is_zipfile(file) and any(
                name.endswith("constants.pkl") for name in ZipFile(file).namelist()
            ):
                raise ValueError("it holds a TorchScript program")
            file.seek(0)
            return torch.load(file, "cpu", pickle_module=_INERT_PICKLE, weights_only=False)
    except Exception as error:  # a damaged pickle can raise anything
        reason = str(error).partition("\n")[0].partition(". ")[0]
        raise InputError(f"{path} is cut short, damaged or not a checkpoint ({reason})") from None
