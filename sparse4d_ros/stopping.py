"""Ctrl-C, SIGTERM and SIGHUP: a command stops between two frames, and exits as shells expect."""

import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic
from typing import TypeVar

T = TypeVar("T")

# Terminals and `timeout` send a signal twice. One that comes later than this stops at once.
REPEAT_S = 2.0


@dataclass
class _Stop:
    signal: int = 0
    at_s: float = 0.0
    holds: int = 0
    is_due: bool = False

    def receive(self, number: int, _frame: object) -> None:
        if not self.signal:
            self.signal, self.at_s, self.is_due = number, monotonic(), True
            if not self.holds:
                self.raise_if_due()
        elif monotonic() - self.at_s > REPEAT_S:
            raise KeyboardInterrupt

    def raise_if_due(self) -> None:
        if self.is_due:
            self.is_due = False
            raise KeyboardInterrupt


_stop = _Stop()


@contextmanager
def stopped_by_signals() -> Iterator[None]:
    """Around a whole command. Each of the three signals raises KeyboardInterrupt inside it."""
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _stop.receive)
    try:
        yield
    finally:
        if _stop.signal == signal.SIGINT:
            # Python then dies of SIGINT, which alone also ends a shell's loop.
            sys.excepthook = lambda *_: None
            raise KeyboardInterrupt
        if _stop.signal:
            sys.exit(128 + _stop.signal)


@contextmanager
def signals_held() -> Iterator[None]:
    """A signal waits until the block ends, so that nothing is left half written."""
    _stop.holds += 1
    try:
        yield
    finally:
        _stop.holds -= 1
    if not _stop.holds:
        _stop.raise_if_due()


@contextmanager
def until_stopped(items: Iterable[T]) -> Iterator[Iterator[T]]:
    """The items, ending early at a signal or an error. That is raised once the block is done."""
    causes: list[BaseException] = []

    def whole_items() -> Iterator[T]:
        try:
            for item in items:
                yield item
                _stop.raise_if_due()
        except (Exception, KeyboardInterrupt) as cause:
            causes.append(cause)

    try:
        with signals_held():
            yield whole_items()
    finally:
        if causes:
            raise causes[0]
