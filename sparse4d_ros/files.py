"""Where the shipped files are, and how outputs are written."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# An installed package holds these folders; a checkout has them beside it.
_SHIPPED = _PACKAGE if (_PACKAGE / "models").is_dir() else _PACKAGE.parent
MODELS = _SHIPPED / "models"
CONFIG = _SHIPPED / "config"


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "sparse4d_ros"


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yield a path for a new file or folder, which takes the name `path` only on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        else:
            partial.unlink(missing_ok=True)
