"""Pictures to RGB arrays. Sizes are checked before anything is allocated."""

import re
import struct
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.cameras import Rgb
from sparse4d_ros.geometry.frames import COMPRESSED, Picture

MAX_SIDE_PX = 8192

_PNG = b"\x89PNG\r\n\x1a\n"
# Many USB cameras pad their JPEGs by a few bytes, which does no harm.
_PADDING = re.compile(r"\b\d extraneous bytes")

# Per encoding: bytes a pixel, and the conversion to RGB. OpenCV's own types are in its own order.
_RAW: dict[str, tuple[int, int | None]] = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "8uc3": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "8uc4": (4, cv2.COLOR_BGRA2RGB),
    "mono8": (1, cv2.COLOR_GRAY2RGB),
    "8uc1": (1, cv2.COLOR_GRAY2RGB),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
    "i420": (1, None),  # decoded video; "bt709" and "full" may follow, for its colours and range
    "nv12": (1, cv2.COLOR_YUV2RGB_NV12),
    "nv21": (1, cv2.COLOR_YUV2RGB_NV21),
    "bayer_rggb8": (1, cv2.COLOR_BayerRGGB2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerBGGR2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGBRG2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGRBG2RGB),
}
# Each 16-bit encoding's 8-bit one. 16UC1 is not among them, as it nearly always holds depth.
_IN_8_BITS = {f"{name[:-1]}16": name for name in _RAW if name.endswith("8")} | {"16uc3": "8uc3"}


class BitDepth:
    """How many of the 16 bits one camera's pictures use. ROS has no way to say so.

    It goes by all the pictures so far, so a dark one does not change it.
    """

    def __init__(self, stated: int | None = None) -> None:
        self.bits = self._stated = stated
        self._seen = 0  # every bit that was ever set

    def to_8_bits(self, picture: Picture) -> Picture:
        width, height = picture_size(picture)
        if picture.encoding.startswith(COMPRESSED):
            mosaic = picture.encoding.removeprefix(COMPRESSED).strip()
            pixels = _decode_png(picture.data, cv2.IMREAD_ANYDEPTH)
            pixels, encoding = (pixels[..., 0], mosaic) if mosaic else (pixels, "bgr8")
        else:
            pixels = np.ascontiguousarray(_raw_pixels(picture)).view("<u2")
            encoding = _IN_8_BITS[picture.encoding.lower()]
        self._seen |= int(np.bitwise_or.reduce(pixels, axis=None))
        # Low bits that are never set are padding, below at least eight that count.
        padding = (self._seen & -self._seen).bit_length() - 1
        needed = min(max(self._seen.bit_length(), padding + 8), 16)
        self.bits = self._stated or next(bits for bits in (10, 12, 16) if bits >= needed)
        narrow = np.minimum(pixels >> (self.bits - 8), 255).astype(np.uint8)
        return Picture(narrow.tobytes(), encoding, width, height, narrow[0].size)


def has_16_bits(picture: Picture) -> bool:
    if picture.encoding.startswith(COMPRESSED):
        return picture.data[:8] == _PNG and picture.data[24:25] == b"\x10"
    return picture.encoding.lower() in _IN_8_BITS


def decode(picture: Picture) -> Rgb:
    """The pixels as they were sent: EXIF rotation would contradict the calibration."""
    picture_size(picture)
    if has_16_bits(picture):
        picture = BitDepth().to_8_bits(picture)
    if picture.encoding.startswith("i420"):
        return _video_to_rgb(picture)
    if not picture.encoding.startswith(COMPRESSED):
        return _to_rgb(_raw_pixels(picture), picture.encoding)
    pixels = _decode_jpeg(picture.data) if picture.is_jpeg else _decode_png(picture.data)
    if mosaic := picture.encoding.removeprefix(COMPRESSED).strip():
        return _to_rgb(pixels[..., 0], mosaic)
    return pixels if picture.is_jpeg else _to_rgb(pixels, "bgr8")


def picture_size(picture: Picture) -> tuple[int, int]:
    """Width and height, from the header alone. Refuses what `decode` could never read."""
    if not picture.encoding.startswith(COMPRESSED):
        _layout(picture.encoding)
        width, height = picture.width, picture.height
    elif picture.is_jpeg:
        width, height = _jpeg_size(picture.data)
    elif picture.data[:8] == _PNG and len(picture.data) >= 24:
        width, height = struct.unpack_from(">II", picture.data, 16)
    else:
        raise InputError("the compressed image is neither JPEG nor PNG")
    if not (0 < width <= MAX_SIDE_PX and 0 < height <= MAX_SIDE_PX):
        raise InputError(f"the image is {width}x{height}; a side may be 1 to {MAX_SIDE_PX} pixels")
    return width, height


def _jpeg_size(data: bytes | memoryview) -> tuple[int, int]:
    from simplejpeg import decode_jpeg_header

    try:
        height, width, *_ = decode_jpeg_header(data, strict=False)
    except (ValueError, KeyError) as error:  # KeyError: a header that ends early
        raise InputError(f"the JPEG's header is damaged: {error}") from None
    return width, height


def _decode_jpeg(data: bytes | memoryview, strict: bool = True) -> Rgb:
    # OpenCV fills the damaged part of a JPEG with grey and reports success.
    from simplejpeg import decode_jpeg

    try:
        return np.asarray(decode_jpeg(data, strict=strict))
    except ValueError as error:
        if strict and _PADDING.search(str(error)):
            return _decode_jpeg(data, strict=False)
        raise InputError(f"the JPEG is damaged: {error}") from None


def _decode_png(data: bytes | memoryview, flags: int = 0) -> NDArray[Any]:
    flags |= cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION
    bgr = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if bgr is None:
        raise InputError("the PNG is damaged")
    return np.asarray(bgr)


def _video_to_rgb(picture: Picture) -> Rgb:
    from av import VideoFrame  # OpenCV knows only BT.601's colours, in limited range

    if picture.width % 2 or picture.height % 2:
        raise InputError("an i420 image needs an even width and height")
    frame = VideoFrame.from_ndarray(_raw_pixels(picture)[..., 0], "yuv420p")
    colours = "ITU709" if "bt709" in picture.encoding else "ITU601"
    levels = "JPEG" if "full" in picture.encoding else "MPEG"
    rgb = frame.to_ndarray(format="rgb24", src_colorspace=colours, src_color_range=levels)
    return np.ascontiguousarray(rgb, np.uint8)


def _raw_pixels(picture: Picture) -> NDArray[np.uint8]:
    """A view of the data without its row padding."""
    depth, _ = _layout(picture.encoding)
    rows, step = picture.height, picture.step or picture.width * depth
    if picture.encoding.lower().startswith(("nv", "i420")):
        if len(picture.data) == rows * step:  # some drivers count the chroma plane in the step
            step = step * 2 // 3
        rows += rows // 2
    if step < picture.width * depth or len(picture.data) < rows * step:
        raise InputError(
            f"{len(picture.data)} bytes in rows of {step} are too few for a "
            f"{picture.width}x{picture.height} {picture.encoding} image"
        )
    padded = np.frombuffer(picture.data, np.uint8, rows * step).reshape(rows, step)
    return padded[:, : picture.width * depth].reshape(rows, picture.width, depth)


def _to_rgb(pixels: NDArray[np.uint8], encoding: str) -> Rgb:
    _, conversion = _layout(encoding)
    if conversion is None:
        return np.ascontiguousarray(pixels)
    try:
        return np.asarray(cv2.cvtColor(pixels, conversion))
    except cv2.error:
        raise InputError(f"a {encoding} image needs an even width and height") from None


def _layout(encoding: str) -> tuple[int, int | None]:
    name = encoding.lower().partition(" ")[0]
    if name in _IN_8_BITS:
        return 2 * _RAW[_IN_8_BITS[name]][0], None
    if name not in _RAW:
        names = ", ".join([*_RAW, *_IN_8_BITS])
        raise InputError(f"the encoding '{encoding}' is not supported; send JPEG, PNG or {names}")
    return _RAW[name]
