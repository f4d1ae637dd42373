"""Finding a model's own weights, and fetching them once."""

import logging
from hashlib import sha256
from http.client import HTTPException
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit
from urllib.request import urlopen

from rich.progress import DownloadColumn, Progress

from sparse4d_ros.checkpoints.model_files import find_model_file, load_spec
from sparse4d_ros.checkpoints.tensor_files import read_tensors
from sparse4d_ros.errors import InputError
from sparse4d_ros.files import cache_folder, written_whole
from sparse4d_ros.progress import console

TIMEOUT_S = 30
_ARGUMENT = "checkpoint:=FILE to the launch file, or --checkpoint FILE to the command"
log = logging.getLogger(__name__)


def own_weights(model: str | Path) -> Path:
    """The file that the model file names, downloaded to the cache if it is a URL."""
    spec = load_spec(model)
    if spec.weights is None:
        raise InputError(f"model {spec.name} has no released weights: pass {_ARGUMENT}")
    if spec.terms:
        log.warning(spec.terms)
    url = urlsplit(spec.weights)
    if url.scheme not in ("http", "https"):
        return find_model_file(model).parent / Path(spec.weights).expanduser()
    folder = sha256(spec.weights.encode()).hexdigest()[:8]  # two URLs may end alike
    path = cache_folder() / folder / PurePosixPath(url.path).name
    if not path.is_file():
        _download(spec.weights, path)
    return path


def _download(url: str, path: Path) -> None:
    log.info("Downloading %s to %s", url, path)
    bar = Progress(*Progress.get_default_columns(), DownloadColumn(), console=console)
    try:
        with (
            urlopen(url, timeout=TIMEOUT_S) as response,
            written_whole(path, replaces=Path.is_file) as partial,  # another process's download
        ):
            with bar, partial.open("wb") as file:
                task = bar.add_task("Downloading", total=response.length)
                while chunk := response.read(1 << 20):
                    bar.advance(task, file.write(chunk))
            if response.length:
                raise HTTPException(f"the connection closed {response.length} bytes early")
            read_tensors(partial)  # a hotel's login page must not end up in the cache
    except (OSError, HTTPException, InputError) as error:
        raise InputError(
            f"cannot download {url}: {error}. Fetch it some other way, and pass {_ARGUMENT}"
        ) from None
