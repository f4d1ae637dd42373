"""Part of a recording, chosen by seconds from its start."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.frames import Frame

if TYPE_CHECKING:
    from sparse4d_ros.recordings.opening import Recording

LEAD_S = 10.0  # a bag's images are unpacked from this long before, since video needs a keyframe
LONGEST_PAUSE_NS = 30_000_000_000  # a longer one lies between two scenes


class _Elapsed:
    """Seconds of a recording, whose scenes and laps follow each other with no time between."""

    def __init__(self, start_s: float) -> None:
        self.is_early = start_s > LEAD_S
        self._start_s, self._camera = start_s, ""
        self._last_ns: int | None = None
        self._total_ns = self._step_ns = 0

    @property
    def seconds(self) -> float:
        return self._total_ns / 1e9

    def advance(self, stamp_ns: int, carries_on: bool) -> None:
        if self._last_ns is not None:
            if carries_on and stamp_ns - self._last_ns <= LONGEST_PAUSE_NS:
                self._step_ns = stamp_ns - self._last_ns
            self._total_ns += self._step_ns
        self._last_ns = stamp_ns

    def skips(self, camera: str, stamp_ns: int) -> bool:
        """Until frames are made, one camera's stamps tell the time."""
        self._camera = self._camera or camera
        if self.is_early and camera == self._camera:
            self.advance(stamp_ns, carries_on=stamp_ns >= (self._last_ns or 0))
            self.is_early = self.seconds < self._start_s - LEAD_S
        return self.is_early


class TimeWindow:
    frame_count = 0

    def __init__(self, whole: "Recording", start_s: float, end_s: float) -> None:
        self.path, self.inputs, self.rig = whole.path, whole.inputs, whole.rig
        self._whole, self._start_s, self._end_s = whole, start_s, end_s

    @property
    def frame_names(self) -> tuple[str, str, str]:
        return self._whole.frame_names

    def __iter__(self) -> Iterator[Frame]:
        elapsed, sequence = _Elapsed(self._start_s), None
        if hasattr(self._whole, "skips"):  # a bag
            self._whole.skips = elapsed.skips
        for frame in self._whole:  # only whoever uses its pictures decodes them
            elapsed.advance(frame.stamp_ns, carries_on=sequence in (None, frame.sequence))
            sequence = frame.sequence
            if elapsed.seconds >= self._end_s:
                return
            if elapsed.seconds >= self._start_s:
                yield frame
        if elapsed.seconds < self._start_s:
            raise InputError(f"{self.path} ends at {elapsed.seconds:g} s, before the window starts")
