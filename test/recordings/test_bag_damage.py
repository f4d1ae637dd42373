"""A damaged bag gives everything in it that is whole, and says what it skips."""

from functools import cache

import bag_forms as forms
import pytest
import zstandard
from bag_frames import assert_same_frames, small_frames
from mcap.reader import make_reader
from mcap.writer import CompressionType
from rosbags import rosbag1

from sparse4d_ros import open_recording
from sparse4d_ros.recordings.bags.storage import Storage

FRAMES = small_frames(24)
rows = cache(lambda: forms.clean(FRAMES))


def mcap(**settings):
    return lambda folder: forms.write_mcap(folder / "a.mcap", rows(), **settings)


def ros1(compression=None):
    return lambda folder: forms.write_ros1(folder / "a.bag", rows(), compression=compression)


FORMATS = {
    "zstd MCAP": mcap(chunk_size=4000),
    "lz4 MCAP": mcap(chunk_size=4000, compression=CompressionType.LZ4),
    "plain MCAP": mcap(chunk_size=4000, compression=CompressionType.NONE),
    "MCAP without chunks": mcap(use_chunking=False),
    "ROS 1": ros1(),
    "bz2 ROS 1": ros1(rosbag1.Writer.CompressionFormat.BZ2),
    "sqlite3": lambda folder: next(forms.write_ros2_folder(folder / "a", rows()).glob("*.db3")),
}


def messages_in(path):
    storage = Storage(path)
    return [(ns, topic.name, data) for ns, topic, data in storage.records(storage.counts)]


def overwrite(path, start, data):
    old = path.read_bytes()
    path.write_bytes(old[:start] + data + old[start + len(data) :])


@pytest.mark.parametrize("tail", [b"", bytes(4096)], ids=["cut", "zeros"])
@pytest.mark.parametrize("form", FORMATS)
def test_a_file_cut_short_gives_what_is_whole_and_says_where_it_ends(form, tail, tmp_path, caplog):
    path = FORMATS[form](tmp_path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10] + tail)
    found = list(open_recording(path))
    assert 10 <= len(found) < 23
    whole = len(found) - (2 if form == "sqlite3" else 1)  # its pages are filled from the end
    assert_same_frames(found[:whole], FRAMES[:whole])
    assert f"{path} is cut short at " in caplog.text and "using its first " in caplog.text


@pytest.mark.parametrize("has_index", [True, False])
@pytest.mark.parametrize("form", FORMATS)
def test_a_ruined_stretch_costs_only_the_messages_there(form, has_index, tmp_path, caplog):
    path = FORMATS[form](tmp_path)
    whole, size = messages_in(path), path.stat().st_size
    assert len(whole) == len(rows()) and not caplog.text
    overwrite(path, size // 2 // 4096 * 4096, b"\xff" * (4096 if "sqlite" in form else 600))
    if not has_index:
        path.write_bytes(path.read_bytes()[:-40])
    found = messages_in(path)
    lost = [message for message in whole if message not in found]
    assert 0 < len(lost) < 0.1 * len(whole)
    assert [m for m in found if m in whole] == [m for m in whole if m not in lost]
    assert f"{path} is damaged: skipping what it holds from log time 1700000" in caplog.text
    frames = list(open_recording(path))
    assert_same_frames(frames[:6] + frames[-6:-1], FRAMES[:6] + FRAMES[-6:-1])


def test_one_flipped_byte_costs_exactly_its_chunk_and_is_reported_once(tmp_path, caplog):
    path = FORMATS["zstd MCAP"](tmp_path)
    whole = messages_in(path)
    with path.open("rb") as file:
        chunk = make_reader(file).get_summary().chunk_indexes[-2]
    place = chunk.chunk_start_offset + chunk.chunk_length // 2
    overwrite(path, place, bytes([path.read_bytes()[place] ^ 1]))
    assert_same_frames(list(open_recording(path))[:20], FRAMES[:20])
    times = chunk.message_start_time, chunk.message_end_time
    assert caplog.text.count(f"from log time {times[0] / 1e9:.3f} to {times[1] / 1e9:.3f}") == 1
    lost = [ns for ns, *_ in set(whole) - set(messages_in(path))]
    assert (min(lost), max(lost)) == times


@pytest.mark.parametrize("form", ["zstd MCAP", "ROS 1"])
def test_a_damaged_index_costs_nothing(form, tmp_path):
    path = FORMATS[form](tmp_path)
    overwrite(path, path.stat().st_size - 700, b"\x01" * 150)
    assert_same_frames(open_recording(path), FRAMES)


@pytest.mark.parametrize("share", [0, 0.01, 0.7])
@pytest.mark.parametrize("storage", ["SQLITE3", "MCAP"])
def test_a_last_split_cut_short_loses_no_other_and_is_named(storage, share, tmp_path, caplog):
    folder, half = tmp_path / "drive", len(rows()) // 2 + 1
    folder.mkdir()
    for index, part in enumerate((rows()[:half], rows()[half:])):
        made = forms.write_ros2_folder(tmp_path / str(index), part, storage)
        file = next(file for file in made.iterdir() if file.suffix != ".yaml")
        packer = zstandard.ZstdCompressor().compressobj()
        data, packed = file.read_bytes(), b""
        for start in range(0, len(data), 4096):  # many blocks, as a file of real size has
            packed += packer.compress(data[start : start + 4096])
            packed += packer.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
        packed += packer.flush()
        split = folder / f"drive_{index}{file.suffix}.zstd"
        split.write_bytes(packed[: round(share * len(packed))] if index else packed)
    found = list(open_recording(folder))
    assert_same_frames(found[:12], FRAMES[:12])
    assert (len(found) > 12) == (share > 0.5)
    assert str(split) in caplog.text and "sparse4d-" not in caplog.text
