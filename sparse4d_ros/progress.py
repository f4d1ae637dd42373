"""One look for every progress bar, on stderr so that stdout stays clean."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

T = TypeVar("T")

console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


def progress_bar() -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        console=console,
    )


def counted(progress: Progress, frames: Iterable[T], total: int | None) -> Iterator[T]:
    """`Progress.track` has a thread, and from Python 3.14 on fails at exit if left unfinished."""
    task = progress.add_task("frames", total=total)
    for frame in frames:
        yield frame
        progress.advance(task)
