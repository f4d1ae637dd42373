"""A thread that always works on the newest item."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class NewestWorker(Generic[T]):
    """At most one item waits. A newer one takes its place, so latency and memory are bounded."""

    def __init__(self, name: str, work: Callable[[T], None]) -> None:
        self.dropped = 0
        self.failure: Exception | None = None  # what ended the thread, for its owner to act on
        self._work = work
        self._waiting: list[T] = []
        self._changed = threading.Condition()
        self._idle_since_s: float | None = time.monotonic()
        threading.Thread(target=self._run, name=name, daemon=True).start()

    def offer(self, item: T) -> None:
        with self._changed:
            self.dropped += len(self._waiting)
            self._waiting = [item]
            self._idle_since_s = None
            self._changed.notify()

    @property
    def idle_s(self) -> float:
        since_s = self._idle_since_s
        return 0.0 if since_s is None else time.monotonic() - since_s

    def _run(self) -> None:
        try:
            while True:
                self._work(self._take())
        except Exception as error:
            self.failure = error

    def _take(self) -> T:
        with self._changed:
            if not self._waiting:
                self._idle_since_s = time.monotonic()
            self._changed.wait_for(lambda: self._waiting)
            return self._waiting.pop()
