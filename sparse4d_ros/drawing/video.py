"""H.264 in MP4, which browsers and ordinary players open."""

from contextlib import AbstractContextManager
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from sparse4d_ros.errors import InputError
from sparse4d_ros.files import written_in_parts
from sparse4d_ros.geometry.cameras import Rgb

LONGEST_GAP_MS = 2000  # a longer one, or a step back, is a cut to another scene
_MILLISECOND = Fraction(1, 1000)


class VideoWriter:
    """Pictures of one size, with even sides, shown at the pace of their stamps."""

    def __init__(self, path: Path) -> None:
        path.touch()  # PyAV would find out only at the first picture that it cannot write here
        self._container = av.open(str(path), "w", "mp4", {"movflags": "+faststart"})
        options = {"preset": "veryfast", "crf": "22", "bf": "0"}
        self._stream = self._container.add_stream("libx264", rate=12, options=options)
        self._codec = self._stream.codec_context
        self._codec.time_base = _MILLISECOND
        self._codec.colorspace = 6  # BT.601, as OpenCV converts
        self._stamp_ns: int | None = None
        self._time_ms, self._gap_ms = 0, 100
        self.is_readable = False

    @property
    def is_empty(self) -> bool:
        return self._stamp_ns is None

    def add(self, rgb: Rgb, stamp_ns: int) -> None:
        if self._stamp_ns is None:
            self._codec.height, self._codec.width = rgb.shape[:2]
        else:
            gap_ms = round((stamp_ns - self._stamp_ns) / 1e6)
            self._gap_ms = gap_ms if 0 < gap_ms <= LONGEST_GAP_MS else self._gap_ms
            self._time_ms += self._gap_ms
        self._stamp_ns = stamp_ns
        planes = np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_I420), np.uint8)
        picture = av.VideoFrame.from_ndarray(planes, "yuv420p")
        picture.pts, picture.time_base = self._time_ms, _MILLISECOND
        self._container.mux(self._stream.encode(picture))

    def finish(self) -> None:
        with self._container:
            if self.is_empty:
                raise InputError("there is no frame to make a video of")
            self._container.mux(self._stream.encode())
        self.is_readable = True


def write_video(path: Path | str) -> AbstractContextManager[VideoWriter]:
    path = Path(path).expanduser().absolute()
    if path.suffix.lower() != ".mp4":
        raise InputError(f"{path} cannot be the video: name a file that ends in .mp4")
    return written_in_parts(path, VideoWriter, is_our_video)


def is_our_video(path: Path) -> bool:
    """By its time base, and the settings that x264 notes in the first packet."""
    with path.open("rb") as file, av.open(file, "r", "mp4") as container:
        first = next(container.demux())
        marks = b" subme=2 ", b" bframes=0 ", b" crf=22.0 "
        return first.time_base == _MILLISECOND / 16 and all(m in bytes(first) for m in marks)
