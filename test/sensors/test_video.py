"""H.264 and H.265 cameras give their true pictures, or none."""

import time
from dataclasses import replace
from functools import cache

import bag_forms as forms
import cv2
import numpy as np
import pytest
from bag_frames import small_frames
from vehicle import MS, RING, START_NS, make
from video_forms import encode, video_message

from sparse4d_ros import open_recording
from sparse4d_ros.errors import InputError
from sparse4d_ros.geometry.cameras import Intrinsics
from sparse4d_ros.geometry.frames import Picture
from sparse4d_ros.messages.reading import transforms_of
from sparse4d_ros.sensors.cameras.h264 import units_of
from sparse4d_ros.sensors.cameras.unpacking import MAX_BACKLOG, Unpacker
from sparse4d_ros.sensors.images import decode
from sparse4d_ros.sensors.jpeg import as_jpeg

_NOISE = np.random.default_rng(0).integers(30, 225, (4, 16, 3), np.uint8)
_STREET = cv2.resize(_NOISE, (256, 64), interpolation=cv2.INTER_LINEAR)
PICTURES = [_STREET[:, 4 * index : 4 * index + 96] for index in range(36)]
CODECS = ["h264", "h265"]
packets = cache(lambda codec, **options: encode(PICTURES, codec, **options))


def error_of(picture, rgb):
    return np.abs(decode(picture).astype(int) - rgb).mean()


def message(codec, data, kind="CompressedVideo"):
    return video_message(make, kind, codec, data, make.header(1, "front"))


def shown(codec, sent):
    """The indices of the pictures that come out, each of which must be its true self."""
    unpacker, indices = Unpacker("front", None, in_background=False), []
    for index, data in sent:
        unpacker.add(message(codec, data), START_NS + 100 * MS * index)
        for stamp_ns, picture, _ in unpacker.take():
            indices.append((stamp_ns - START_NS) // (100 * MS))
            assert error_of(picture, PICTURES[indices[-1]]) < 3
    return indices


@pytest.mark.parametrize(
    "options",
    [{}, {"colours": "ITU709"}, {"full": True}, {"pixels": "yuv444p"}, {"pixels": "yuv420p10le"}],
    ids=str,
)
@pytest.mark.parametrize("codec", CODECS)
def test_every_picture_comes_at_once_in_its_true_colours(codec, options):
    assert shown(codec, encode(PICTURES[:4], codec, **options)) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("lost", "blind"),
    [
        (range(3), range(8)),
        ([11], range(11, 16)),
        ([8], range(8, 16)),
        ([15], [15]),
        (range(11, 19), range(11, 24)),
    ],
    ids=["joined late", "one", "a keyframe", "the last before a keyframe", "a whole cycle"],
)
@pytest.mark.parametrize("codec", CODECS)
def test_after_a_lost_packet_there_is_no_picture_until_the_next_keyframe(codec, lost, blind):
    sent = [packet for packet in packets(codec) if packet[0] not in lost]
    assert shown(codec, sent) == [index for index in range(36) if index not in blind]


@pytest.mark.parametrize(
    "options",
    [
        {"profile": "baseline", "g": "20"},
        {"x264-params": "cqm=jvt:slices=2"},
        {"x264-params": f"cqm4={','.join(map(str, range(10, 26)))}"},
        {"intra-refresh": "1"},
        {"tune": None},
    ],
    ids=["numbers that wrap", "slices", "scaling lists", "no keyframes", "B-frames"],
)
def test_other_h264_encoders_settings_neither_hide_a_loss_nor_feign_one(options):
    sent = packets("h264", **options)
    assert shown("h264", sent)[:34] == list(range(34))
    after_loss = shown("h264", sent[:9] + sent[10:])
    assert after_loss[-1] >= 33 and len(after_loss) < 32


@pytest.mark.parametrize("codec", CODECS)
def test_headers_may_come_in_a_message_of_their_own(codec):
    (_, first), *rest = packets(codec)[:4]
    split = len(first) - len(units_of(first)[-1]) - 3
    assert shown(codec, [(0, first[:split]), (0, first[split:]), *rest]) == [0, 1, 2, 3]


def test_a_bayer_mosaic_sent_as_brightness_is_demosaiced():
    mosaic = PICTURES[0][..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = PICTURES[0][::2, ::2, 0], PICTURES[0][1::2, 1::2, 2]
    [(_, data)] = encode([np.dstack(3 * [mosaic])], "h264", full=True)
    unpacker = Unpacker("front", None, in_background=False)
    unpacker.add(message("h264;nv12;bayer_rggb8;bayer_rggb8", data, "FFMPEGPacket"), START_NS)
    assert error_of(unpacker.take()[0].picture, PICTURES[0]) < 3


def test_in_the_background_pictures_keep_their_order_and_the_backlog_is_bounded():
    unpacker = Unpacker("front", None, in_background=True)
    taken = [unpacker.add(message("h264", data), START_NS + i) for i, data in packets("h264")]
    assert taken == MAX_BACKLOG * [True] + (36 - MAX_BACKLOG) * [False]
    found, deadline_s = [], time.monotonic() + 30
    while len(found) < MAX_BACKLOG and time.monotonic() < deadline_s:
        found += unpacker.take()
        time.sleep(0.01)
    assert [each.stamp_ns - START_NS for each in found] == list(range(MAX_BACKLOG))


def video_rows(kinds, skip=lambda name, index: False):
    """`kinds` gives a message type and a codec by camera. The other cameras send JPEG."""
    lens, frames = Intrinsics(96, 64, 70, 70, 48, 32), []
    for frame, rgb in zip(small_frames(20), PICTURES, strict=False):
        changes = {"intrinsics": lens, "picture": as_jpeg(Picture.from_rgb(rgb))}
        frames.append(replace(frame, images=tuple(replace(i, **changes) for i in frame.images)))
    rows, counts = [], dict.fromkeys(RING, 0)
    for log_ns, topic, sent in forms.clean(frames):
        if "image" in topic and (name := sent.header.frame_id) in kinds:
            (kind, codec), index = kinds[name], counts[name]
            counts[name] += 1
            if skip(name, index):
                continue
            topic = f"/{name}/image_raw/{'ffmpeg' if kind == 'FFMPEGPacket' else 'foxglove'}"
            sent = video_message(make, kind, codec, packets(codec)[index][1], sent.header)
        rows.append((log_ns, topic, sent))
    return frames, rows


def assert_true_pictures(recording, frames):
    """Returns the cameras missing from each frame, by its index."""
    indices = {image.stamp_ns: n for n, frame in enumerate(frames) for image in frame.images}
    missing = {}
    for frame in recording:
        [index] = {indices[image.stamp_ns] for image in frame.images}
        assert all(error_of(image.picture, PICTURES[index]) < 3 for image in frame.images)
        missing[index] = frame.missing
    return missing


MIXED = {
    "CAM_FRONT": ("FFMPEGPacket", "h264"),
    "CAM_FRONT_LEFT": ("FFMPEGPacket", "h265"),
    "CAM_BACK": ("CompressedVideo", "h264"),
    "CAM_BACK_LEFT": ("CompressedVideo", "h265"),
    "CAM_BACK_RIGHT": ("CompressedImage", "h264"),
}


@pytest.mark.parametrize(
    "write",
    [forms.write_mcap, lambda *a: forms.strip_definitions(forms.write_ros2_folder(*a))],
    ids=["MCAP", "Humble's sqlite3"],
)
def test_a_bag_of_video_and_jpeg_cameras_with_a_packet_lost(write, tmp_path, caplog):
    frames, rows = video_rows(MIXED, skip=lambda *packet: packet == ("CAM_FRONT", 11))
    missing = assert_true_pictures(open_recording(write(tmp_path / "a", rows)), frames)
    assert missing == {n: ("CAM_FRONT",) if 11 <= n < 16 else () for n in range(20)}
    assert "5 frames went without CAM_FRONT" in caplog.text and "keyframe" in caplog.text


def test_a_bag_of_foxgloves_protobuf_video_that_begins_between_keyframes(tmp_path):
    kinds = dict.fromkeys(RING, ("CompressedVideo", "h264"))
    frames, rows = video_rows(kinds, skip=lambda _, index: index < 2)
    links = [
        (t, "/tf", make.tf_message([each])) for t, _, m in rows[:1] for each in transforms_of(m)
    ]
    bag = forms.write_mcap(tmp_path / "a.mcap", links + rows[1:], forms.as_protobuf)
    assert assert_true_pictures(open_recording(bag), frames) == dict.fromkeys(range(8, 20), ())


def test_video_that_never_has_a_keyframe_is_refused_by_name(tmp_path):
    _, rows = video_rows(MIXED, skip=lambda name, index: name == "CAM_BACK" and index % 8 == 0)
    with pytest.raises(InputError, match=r"CAM_BACK .*awaits a keyframe"):
        open_recording(forms.write_mcap(tmp_path / "a.mcap", rows))
