"""The same messages give the same frames, however they are stored."""

import tracemalloc
from dataclasses import replace

import bag_forms as forms
import pytest
from bag_frames import assert_same_frames, small_frames
from mcap.writer import CompressionType, IndexType
from vehicle import LIDAR, MS, picture, tf, turn_end_ns

from sparse4d_ros import open_recording
from sparse4d_ros.errors import InputError


def split(folder, rows):
    folder.mkdir()
    size = len(rows) // 11 + 1
    for part in range(11):
        forms.write_mcap(folder / f"drive_{part}.mcap", rows[part * size : (part + 1) * size])
    return folder


def by_topic(folder, rows):
    folder.mkdir()
    forms.write_ros1(folder / "poses.bag", [row for row in rows if "tf" in row[1]])
    forms.write_ros1(folder / "cameras.bag", [row for row in rows if "tf" not in row[1]])
    return folder


def without_metadata(folder):
    (folder / "metadata.yaml").unlink()
    return folder


def with_results_inside(folder):
    forms.write_mcap(
        folder / "out.mcap", [(turn_end_ns(5), "/tf", tf("map", "base_link", 5, LIDAR))]
    )
    return folder


CONTAINERS = {
    "sqlite3": forms.write_ros2_folder,
    "sqlite3 without definitions": lambda *a: forms.strip_definitions(forms.write_ros2_folder(*a)),
    "the file inside": lambda *a: next(forms.write_ros2_folder(*a).glob("*.db3")),
    "its metadata.yaml": lambda *a: forms.write_ros2_folder(*a, "MCAP") / "metadata.yaml",
    "no metadata.yaml": lambda *a: without_metadata(forms.write_ros2_folder(*a)),
    "another file in the folder": lambda *a: with_results_inside(forms.write_ros2_folder(*a)),
    "zstd files": lambda *a: forms.write_ros2_folder(*a, compression="FILE"),
    "zstd MCAP files": lambda *a: forms.write_ros2_folder(*a, "MCAP", "FILE"),
    "zstd messages": lambda *a: without_metadata(
        forms.write_ros2_folder(*a, compression="MESSAGE")
    ),
    "split": split,
    "split by topic": by_topic,
    "lz4": lambda *a: forms.write_mcap(*a, compression=CompressionType.LZ4),
    "no chunks": lambda *a: forms.write_mcap(*a, use_chunking=False),
    "no index": lambda *a: forms.write_mcap(*a, index_types=IndexType.NONE, use_statistics=False),
    "written topic by topic": lambda path, rows: forms.write_mcap(
        path, sorted(rows, key=lambda row: row[1]), chunk_size=1000
    ),
    "logged all at once": lambda path, rows: forms.write_mcap(
        path, [(index, *row[1:]) for index, row in enumerate(rows)]
    ),
    "logged in slow motion": lambda path, rows: forms.write_mcap(
        path, [(20 * (row[0] - rows[0][0]), *row[1:]) for row in rows]
    ),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_reads_the_same(container, tmp_path, monkeypatch):
    frames = small_frames(20)
    folder = tmp_path / "plain"
    folder.mkdir()
    path = CONTAINERS[container](folder / "my drive", forms.clean(frames)).relative_to(folder)
    folder.rename(tmp_path / "day #1, 100% sun?")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert_same_frames(open_recording(f"~/day #1, 100% sun?/{path}"), frames)


@pytest.mark.parametrize(
    "start", [b"", b"hello", b"#ROSBAG V2.0\n", b"SQLite format 3\0", b"\x89MCAP0\r\n"]
)
def test_a_file_that_is_no_bag_is_refused_by_name(start, tmp_path):
    (tmp_path / "a.bag").write_bytes(start and start + 200 * b"x")
    with pytest.raises(InputError, match=r"a\.bag"):
        open_recording(tmp_path / "a.bag")


def test_a_recorded_loop_and_a_long_pause_lose_nothing(tmp_path):
    frames = small_frames(200)
    lap, later = forms.clean(frames[:20]), forms.clean(frames[190:])
    rows = [(t + laps * 2000 * MS, *row) for laps in range(2) for t, *row in lap]
    rows += [(t + 2000 * MS, *row) for t, *row in later]
    found = list(open_recording(forms.write_mcap(tmp_path / "a.mcap", rows)))
    assert_same_frames(found, frames[:20] * 2 + frames[190:])
    assert [frame.sequence for frame in found] == 20 * ["0"] + 30 * ["1"]


@pytest.mark.parametrize("cut", [False, True])
def test_memory_does_not_grow_with_the_bag(cut, tmp_path):
    def padded(stamp_ns):
        return replace(picture(stamp_ns), data=picture(stamp_ns).data * 200)

    peaks = []
    for count in 30, 120:
        rows = forms.clean([replace(f, images=f.images[:2]) for f in small_frames(count, padded)])
        path = forms.write_mcap(tmp_path / "a.mcap", rows, chunk_size=100_000)
        path.write_bytes(path.read_bytes()[: -100 if cut else None])
        recording = open_recording(path)
        tracemalloc.start()
        assert sum(1 for _ in recording) == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.3 * peaks[0]
