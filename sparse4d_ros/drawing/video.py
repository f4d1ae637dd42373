"""H.264 in MP4, which browsers and ordinary players open."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import OutputContainer

from sparse4d_ros.errors import InputError
from sparse4d_ros.files import written_whole
from sparse4d_ros.geometry.cameras import Rgb

LONGEST_GAP_MS = 2000  # a longer one, or a step back, is a cut to another scene
_MILLISECOND = Fraction(1, 1000)


class VideoWriter:
    """Pictures of one size, with even sides, shown at the pace of their stamps."""

    def __init__(self, container: OutputContainer) -> None:
        self._container = container
        options = {"preset": "veryfast", "crf": "22", "bf": "0"}
        self._stream = container.add_stream("libx264", rate=12, options=options)
        self._codec = self._stream.codec_context
        self._codec.time_base = _MILLISECOND
        self._codec.colorspace = 6  # BT.601, as OpenCV converts
        self._stamp_ns: int | None = None
        self._time_ms, self._gap_ms = 0, 100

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
        if self.is_empty:
            raise InputError("there is no frame to make a video of")
        self._container.mux(self._stream.encode())


@contextmanager
def write_video(path: Path | str) -> Iterator[VideoWriter]:
    """The file takes its name once it is complete."""
    path = Path(path).expanduser().absolute()
    if path.is_dir() or path.suffix.lower() != ".mp4":
        raise InputError(f"{path} cannot be the video: name a file that ends in .mp4")
    with (
        written_whole(path) as partial,
        av.open(str(partial), "w", format="mp4", options={"movflags": "+faststart"}) as container,
    ):
        partial.touch()  # PyAV would find out only at the first picture that it cannot write here
        writer = VideoWriter(container)
        yield writer
        writer.finish()
