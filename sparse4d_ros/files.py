"""Where the shipped files are, and how outputs are written without losing anything."""

import errno
import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Protocol, TypeAlias, TypeVar

from sparse4d_ros.errors import InputError
from sparse4d_ros.stopping import signals_held

log = logging.getLogger(__name__)

_PACKAGE = Path(__file__).resolve().parent
# An installed package holds these folders; a checkout has them beside it.
_SHIPPED = _PACKAGE if (_PACKAGE / "models").is_dir() else _PACKAGE.parent
MODELS = _SHIPPED / "models"
CONFIG = _SHIPPED / "config"
PARTIAL = ".partial-"

# Tells by its content whether a file is an earlier output of the same kind, and so may be replaced.
Recogniser: TypeAlias = Callable[[Path], bool]


class Writer(Protocol):
    @property
    def is_readable(self) -> bool:
        """After `finish`, even one that failed: whether the file holds something of use."""

    def finish(self) -> None: ...


SomeWriter = TypeVar("SomeWriter", bound=Writer)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "sparse4d_ros"


def head_of(path: Path, size: int = 1 << 16) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def is_empty_folder(path: Path) -> bool:
    return not any(path.iterdir())


def check_output(
    path: Path, replaces: Recogniser | None = None, inputs: Iterable[Path] = ()
) -> None:
    """Refuse a name whose use would lose something, or fail. Commands ask before they work."""
    place = path.resolve()
    if any(source.expanduser().resolve() in (place, *place.parents) for source in inputs):
        raise InputError(f"{path} is part of the input, and must not be written to")
    if not _is_free(path, replaces):
        foreign = (
            ", and is not an earlier output of this kind" if replaces and path.is_file() else ""
        )
        raise InputError(f"{path} already exists{foreign}; give another name, or delete it")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"cannot write {path}: {folder} is not a folder that you may write to")


def free_name(path: Path, tag: str = "", replaces: Recogniser | None = None) -> Path:
    """`path` with `tag` before its suffix, and with a number too if that name is taken."""
    names = (f"{path.stem}{tag}{f'-{n}' if n > 1 else ''}{path.suffix}" for n in count(1))
    return next(free for free in map(path.with_name, names) if _is_free(free, replaces))


@contextmanager
def written_whole(path: Path, replaces: Recogniser | None = None) -> Iterator[Path]:
    """Yield a path for a new file or folder, which takes the name `path` only on success."""
    with _partial(path, replaces) as partial:
        yield partial
        _complete(partial, path, replaces)


@contextmanager
def written_in_parts(
    path: Path, start: Callable[[Path], SomeWriter], replaces: Recogniser | None = None
) -> Iterator[SomeWriter]:
    """As `written_whole`, but whatever stops the work, the parts so far are NAME.interrupted."""
    with _partial(path, replaces) as partial:
        writer, causes = start(partial), list[BaseException]()
        try:
            yield writer
        except BaseException as cause:
            causes.append(cause)
        with signals_held():
            try:
                writer.finish()
            except Exception as cause:
                causes.append(cause)
            if not causes:
                _complete(partial, path, replaces)
            elif writer.is_readable and path.parent.name.startswith(PARTIAL):
                _move(partial, path)  # its folder's name will say that it is not complete
            elif writer.is_readable:
                kept = _move(partial, free_name(path, ".interrupted", replaces))
                log.warning("Stopped early. What was written so far is in %s", kept)
        if causes:
            raise causes[0]


@contextmanager
def full_disk_named(path: Path) -> Iterator[None]:
    """The system's error does not say which file it was writing."""
    try:
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        if not is_full or (error.filename and PARTIAL not in str(error.filename)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def _partial(path: Path, replaces: Recogniser | None) -> Iterator[Path]:
    check_output(path, replaces)
    partial = path.with_name(f"{PARTIAL}{os.getpid()}-{path.name}")
    try:
        with full_disk_named(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield partial
    finally:
        remove(partial)


def _complete(partial: Path, path: Path, replaces: Recogniser | None) -> None:
    if (name := _move(partial, free_name(path, replaces=replaces))) != path:
        raise InputError(f"something else has made {path} meanwhile, so the output is in {name}")


def _move(partial: Path, path: Path) -> Path:
    if partial.is_dir():
        remove(path)
    return partial.replace(path)


def _is_free(path: Path, replaces: Recogniser | None) -> bool:
    if not (path.is_file() or path.is_dir()):  # a pipe, a device or a broken link is taken too
        return not os.path.lexists(path)
    if path.is_file() and not path.stat().st_size:  # as mktemp leaves it
        return True
    try:
        return bool(replaces and replaces(path))
    except Exception:  # a foreign file can fail a parser in any way
        return False
