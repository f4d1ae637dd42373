"""Hands work from one thread to a slower one."""

import threading
import time
from typing import Generic, TypeVar

T = TypeVar("T")


class Newest(Generic[T]):
    """A queue of one. A newer item takes the old one's place, so latency and memory are bounded."""

    def __init__(self) -> None:
        self.dropped = 0
        self._waiting: list[T] = []
        self._failure: Exception | None = None
        self._changed = threading.Condition()
        self._idle_since_s: float | None = None

    def offer(self, item: T) -> None:
        with self._changed:
            self.dropped += len(self._waiting)
            self._waiting, self._idle_since_s = [item], None
            self._changed.notify()

    def fail(self, error: Exception) -> None:
        """Nothing more will come: `take` raises this."""
        with self._changed:
            self._failure = error
            self._changed.notify()

    def take(self) -> T:
        with self._changed:
            if not self._waiting:
                self._idle_since_s = time.monotonic()
            self._changed.wait_for(lambda: self._waiting or self._failure)
            if self._failure:
                raise self._failure
            return self._waiting.pop()

    @property
    def idle_s(self) -> float:
        """How long the taker has been waiting."""
        since_s = self._idle_since_s
        return 0.0 if since_s is None else time.monotonic() - since_s
