"""One camera's messages to Pictures that stand alone, and can be decoded or skipped at will.

Most images are that already. Video and 16-bit images are not: each depends on those before it.
"""

import logging
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.frames import Picture
from sparse4d_ros.messages.reading import mosaic_in, picture_of, video_format_of
from sparse4d_ros.sensors.cameras.video import VideoDecoder
from sparse4d_ros.sensors.images import BitDepth, has_16_bits

log = logging.getLogger(__name__)

MAX_BACKLOG = 16  # messages


class Unpacked(NamedTuple):
    stamp_ns: int
    picture: Picture | InputError
    is_video: bool = False


class Unpacker:
    """With `in_background`, slow work is left to a thread, and `add` never waits for it."""

    def __init__(self, name: str, bits: int | None, in_background: bool) -> None:
        self._name, self._depth = name, BitDepth(bits)
        self._video: VideoDecoder | None = None
        self._worker = ThreadPoolExecutor(1, f"unpack {name}") if in_background else None
        self._results: deque[Future[list[Unpacked]] | list[Unpacked]] = deque()

    @property
    def awaits_keyframe(self) -> bool:
        return self._video is not None and self._video.awaits_keyframe

    def add(self, message: Any, stamp_ns: int) -> bool:
        """False if the message is dropped, because the thread is too far behind."""
        if len(self._results) >= MAX_BACKLOG:
            return False
        if self._worker and (video_format_of(message) or has_16_bits(picture_of(message))):
            self._results.append(self._worker.submit(self._unpack, message, stamp_ns))
        else:
            self._results.append(self._unpack(message, stamp_ns))
        return True

    def take(self) -> list[Unpacked]:
        """Those that are ready, in order."""
        ready = []
        while self._results and (isinstance(first := self._results[0], list) or first.done()):
            ready += first if isinstance(first, list) else first.result()
            self._results.popleft()
        return ready

    def _unpack(self, message: Any, stamp_ns: int) -> list[Unpacked]:
        try:
            if form := video_format_of(message):
                if self._video is None or self._video.form != form:
                    self._video = VideoDecoder(form, mosaic_in(form))
                pictures = self._video.decode(bytes(message.data), stamp_ns)
                return [Unpacked(*each, is_video=True) for each in pictures]
            self._video, picture = None, picture_of(message)
            return [
                Unpacked(stamp_ns, self._in_8_bits(picture) if has_16_bits(picture) else picture)
            ]
        except InputError as error:
            return [Unpacked(stamp_ns, error)]

    def _in_8_bits(self, picture: Picture) -> Picture:
        before, picture = self._depth.bits, self._depth.to_8_bits(picture)
        if self._depth.bits != before:
            log.log(
                logging.WARNING if before else logging.INFO,
                "%s: its images are %staken to use %d of their 16 bits; "
                "'bits' in the rig file sets that",
                *(self._name, "now " if before else "", self._depth.bits),
            )
        return picture
