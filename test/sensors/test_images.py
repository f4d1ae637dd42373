"""The same picture, however it is encoded."""

import struct
import zlib
from dataclasses import replace

import cv2
import numpy as np
import pytest
from vehicle import make

from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.frames import Picture
from sparse4d_ros.messages.reading import picture_of
from sparse4d_ros.sensors.cameras.unpacking import Unpacker
from sparse4d_ros.sensors.images import decode

HEIGHT, WIDTH = 48, 64
_ROWS, _COLUMNS = np.mgrid[:HEIGHT, :WIDTH]
RGB = np.dstack([220 - _ROWS, 90 + _COLUMNS, 30 + (_ROWS + _COLUMNS) // 2]).astype(np.uint8)
OPAQUE = np.full((HEIGHT, WIDTH), 255, np.uint8)
_BT601 = np.array([(65.48, 128.55, 24.97), (-37.8, -74.2, 112), (112, -93.79, -18.21)]) / 255
Y, U, V = np.round(RGB @ _BT601.T + (16, 128, 128)).astype(np.uint8).transpose(2, 0, 1)


def mosaic(pattern):
    channels = np.reshape(["rgb".index(letter) for letter in pattern], (2, 2))
    return RGB[_ROWS, _COLUMNS, channels[_ROWS % 2, _COLUMNS % 2]]


RAW = {
    "rgb8": RGB,
    "bgr8": RGB[..., ::-1],
    "8UC3": RGB[..., ::-1],
    "rgba8": np.dstack([RGB, OPAQUE]),
    "bgra8": np.dstack([RGB[..., ::-1], OPAQUE]),
    **dict.fromkeys(["yuv422", "uyvy"], np.dstack([U[:, ::2], Y[:, ::2], V[:, ::2], Y[:, 1::2]])),
    **dict.fromkeys(
        ["yuv422_yuy2", "yuyv"], np.dstack([Y[:, ::2], U[:, ::2], Y[:, 1::2], V[:, ::2]])
    ),
    "nv12": np.vstack([Y, np.dstack([U[::2, ::2], V[::2, ::2]]).reshape(-1, WIDTH)]),
    "nv21": np.vstack([Y, np.dstack([V[::2, ::2], U[::2, ::2]]).reshape(-1, WIDTH)]),
    **{f"bayer_{pattern}8": mosaic(pattern) for pattern in ("rggb", "bggr", "gbrg", "grbg")},
}


def raw(encoding, pixels, padding=0):
    rows = np.pad(pixels.reshape(len(pixels), -1), ((0, 0), (0, padding)))
    return Picture(rows.tobytes(), encoding, WIDTH, HEIGHT, rows.shape[1])


def compressed(suffix, pixels=RGB[..., ::-1]):
    return cv2.imencode(suffix, pixels)[1].tobytes()


def assert_is_the_picture(picture):
    assert np.abs(decode(picture).astype(int) - RGB).max() <= 5


@pytest.mark.parametrize("padding", [0, 13])
@pytest.mark.parametrize("encoding", RAW)
def test_raw_encodings(encoding, padding):
    assert_is_the_picture(picture_of(make.image(raw(encoding, RAW[encoding], padding), None)))


def test_nv12_whose_step_counts_the_chroma_plane():
    assert_is_the_picture(replace(raw("nv12", RAW["nv12"]), step=WIDTH * 3 // 2))


def test_mono8_is_grey_in_all_three_channels():
    assert np.array_equal(decode(raw("mono8", Y)), np.dstack(3 * [Y]))


@pytest.mark.parametrize(
    ("form", "data"),
    [
        ("jpeg", compressed(".jpg")),
        ("rgb8; jpeg compressed bgr8", compressed(".jpg")),
        ("bayer_grbg8; jpeg compressed bgr8", compressed(".jpg")),
        ("jpg", compressed(".jpg")[:-2] + bytes(7) + b"\xff\xd9" + bytes(99)),
        ("png", compressed(".png")),
        ("bayer_grbg8; png compressed ", compressed(".png", mosaic("grbg"))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_compressed_formats(form, data):
    assert_is_the_picture(
        picture_of(replace(make.image(Picture(data, "compressed"), None), format=form))
    )


def widened(pixels, bits, shift=0):
    return (np.round(pixels * ((2**bits - 1) / 255)).astype("<u2") << shift).astype("<u2")


def unpacked(messages, bits=None):
    unpacker = Unpacker("front", bits, in_background=False)
    for message in messages:
        unpacker.add(message, 1)
    return [decode(each.picture) for each in unpacker.take()]


def deep_image(encoding, pixels, padding=0):
    return make.image(raw(encoding, np.ascontiguousarray(pixels).view(np.uint8), padding), None)


@pytest.mark.parametrize(("bits", "shift"), [(10, 0), (12, 0), (16, 0), (10, 6), (12, 4)])
@pytest.mark.parametrize(
    "encoding", ["mono8", "rgb8", "bgr8", "bgra8", "bayer_rggb8", "bayer_gbrg8"]
)
def test_16_bit_images_give_the_8_bit_picture(encoding, bits, shift):
    pixels = RAW.get(encoding, Y)
    wide, name = widened(pixels, bits, shift), encoding.replace("8", "16")
    messages = [deep_image(name, wide, padding=3)]
    messages.append(replace(deep_image(name, wide.byteswap()), is_bigendian=1))
    if not encoding.startswith("rgb"):
        png = make.image(Picture(compressed(".png", wide), "compressed"), None)
        messages.append(replace(png, format=f"{name}; png compressed "))
    for message in messages:
        assert np.array_equal(unpacked([message])[0], decode(raw(encoding, pixels)))


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_a_dark_street_stays_dark(bits):
    dark, lamp = RGB // 24, RGB // 24
    lamp[7, 9] = 255
    drive = [lamp, dark, RGB, dark]
    found = unpacked(deep_image("rgb16", widened(rgb, bits)) for rgb in drive)
    assert np.array_equal(found, drive)
    assert np.array_equal(unpacked([deep_image("rgb16", widened(dark, bits))], bits), [dark])


def test_a_start_too_dark_to_show_the_bits_is_corrected_once_with_a_warning(caplog):
    drive = [RGB // 5, RGB, RGB // 5]
    found = unpacked(deep_image("rgb16", widened(rgb, 12)) for rgb in drive)
    assert np.array_equal(found[1:], drive[1:])
    assert "now taken to use 12 of their 16 bits; 'bits' in the rig file" in caplog.text


def test_exif_rotation_is_ignored():
    tiff = b"MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 0x0112, 3, 1, 6, 0, 0)
    exif = b"\xff\xe1" + struct.pack(">H", 8 + len(tiff)) + b"Exif\0\0" + tiff
    jpeg = compressed(".jpg")
    assert_is_the_picture(Picture(jpeg[:2] + exif + jpeg[2:], "compressed"))


def huge_png():
    header = b"IHDR" + struct.pack(">IIBBBBB", 60_000, 60_000, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header))


_NOISE = compressed(".jpg", np.random.default_rng(0).integers(0, 255, RGB.shape, np.uint8))
_HUGE = _NOISE.replace(struct.pack(">HH", HEIGHT, WIDTH), struct.pack(">HH", 60_000, 60_000), 1)


@pytest.mark.parametrize(
    ("picture", "cause"),
    [
        (Picture(_NOISE[:2000], "compressed"), "JPEG is damaged"),
        (Picture(_NOISE[:1000] + _NOISE[-500:], "compressed"), "JPEG is damaged"),
        (Picture(_NOISE[:30], "compressed"), "header is damaged"),
        (Picture(compressed(".png")[:-40], "compressed"), "PNG is damaged"),
        (Picture(b"", "compressed"), "neither JPEG nor PNG"),
        (Picture(_HUGE, "compressed"), "60000x60000"),
        (Picture(huge_png(), "compressed"), "60000x60000"),
        (Picture(bytes(100), "rgb8", WIDTH, HEIGHT, 3 * WIDTH), "too few"),
        (Picture(bytes(9999), "rgb8", WIDTH, HEIGHT, WIDTH), "too few"),
        (Picture(bytes(9999), "yuyv", 63, HEIGHT, 126), "even width"),
        (Picture(bytes(9999), "32FC1", WIDTH, HEIGHT, 4 * WIDTH), "'32FC1' is not supported"),
    ],
)
def test_what_is_damaged_or_too_large_is_an_error(picture, cause):
    with pytest.raises(InputError, match=cause):
        decode(picture)
