"""One camera's H.264 or H.265 packets to pictures, and never to a picture that a loss smeared."""

import re
from collections import deque
from typing import Any

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.frames import Picture
from sparse4d_ros.sensors.cameras.h264 import FrameNumbers, units_of
from sparse4d_ros.sensors.images import MAX_SIDE_PX

_CODECS = {"h264": r"[hx]\.?264|avc", "hevc": r"[hx]\.?265|hevc"}
_BT709, _FULL_RANGE = 1, 2  # as FFmpeg numbers them


class VideoDecoder:
    """A picture is coded as a change to earlier ones. So after joining a stream, and after a lost
    packet, there are none until the next keyframe."""

    def __init__(self, form: str, mosaic: str | None) -> None:
        import av

        codec = next((name for name in _CODECS if re.search(_CODECS[name], form, re.I)), None)
        if codec is None:
            raise InputError(f"it is {form} video; send H.264, H.265 or images")
        self.form, self._mosaic = form, mosaic
        self.awaits_keyframe = True
        self._codec: Any = av.CodecContext.create(codec, "r")
        self._codec.thread_count = 1  # each further thread would hold one picture back
        self._codec.options = {"max_pixels": str(MAX_SIDE_PX**2)}
        # FFmpeg drops H.265 pictures whose reference was lost, but paints over that in H.264.
        self._numbers = FrameNumbers() if codec == "h264" else None
        self._stamps_ns: deque[int] = deque(maxlen=8)
        self._headers = b""

    def decode(self, data: bytes, stamp_ns: int) -> list[tuple[int, Picture]]:
        """The pictures that this packet completes, with their stamps."""
        import av

        if not (units := units_of(data)):
            raise InputError("its video packets have no start codes; send them in Annex B form")
        if not any(map(self._is_slice, units)):  # some senders give headers a message of their own
            self._headers = self._headers[-4096:] + data
            return []
        data, self._headers = self._headers + data, b""
        is_lost = self._numbers is not None and not self._numbers.follows(data)
        if self._leaps(stamp_ns) or is_lost:
            self._start_over()
        packet = av.Packet(data)
        packet.pts = stamp_ns
        try:
            frames = self._codec.decode(packet)
        except av.FFmpegError:
            frames = None
        if frames is None or any(frame.is_corrupt for frame in frames):
            self._start_over()
            return []
        self.awaits_keyframe = self.awaits_keyframe and not frames
        return [(frame.pts or stamp_ns, self._picture(frame)) for frame in frames]

    def _is_slice(self, unit: memoryview) -> bool:
        return unit[0] & 31 in (1, 5) if self._numbers else unit[0] >> 1 < 32

    def _leaps(self, stamp_ns: int) -> bool:
        """Pictures are numbered in a short cycle, so a long loss can go unseen in the stream."""
        stamps = self._stamps_ns
        gaps = [abs(b - a) for a, b in zip(stamps, [*stamps, stamp_ns][1:], strict=True)]
        leaps = len(gaps) > 3 and gaps[-1] > 3 * max(gaps[:-1])
        if leaps:
            stamps.clear()
        stamps.append(stamp_ns)
        return leaps

    def _start_over(self) -> None:
        self.awaits_keyframe = True
        if self._codec.is_open:
            self._codec.flush_buffers()

    def _picture(self, frame: Any) -> Picture:
        """Left as YUV, since most pictures may never reach the model."""
        width, height = frame.width, frame.height
        if self._mosaic:  # it travels as the brightness
            plane = frame.planes[0]
            return Picture(bytes(plane), self._mosaic, width, height, plane.line_size)
        colours = {"src_colorspace": "ITU709" if frame.colorspace == _BT709 else "ITU601"}
        is_full = frame.color_range == _FULL_RANGE
        if frame.format.name not in ("yuv420p", "yuvj420p") or width % 2 or height % 2:
            colours["src_color_range"] = "JPEG" if is_full else "MPEG"
            return Picture.from_rgb(frame.to_ndarray(format="rgb24", **colours))
        encoding = "i420" + " bt709" * (frame.colorspace == _BT709) + " full" * is_full
        return Picture(frame.to_ndarray().data.cast("B"), encoding, width, height, width)
