from mcap.reader import make_reader
from vehicle import make

from sparse4d_ros.recordings.bags.writer import write_bag


def test_log_time_skips_the_days_between_scenes_and_never_goes_back(tmp_path):
    with write_bag(tmp_path / "scenes.mcap") as bag:
        for start_s in 1000, 1010, 500_000, 50:
            bag.begin_sequence(start_s * 10**9)
            for stamp_ns in start_s * 10**9, (start_s + 1) * 10**9:
                bag.write("/header", stamp_ns, make.header(stamp_ns, ""))
    with (tmp_path / "scenes.mcap").open("rb") as file:
        times_s = [message.log_time / 1e9 for *_, message in make_reader(file).iter_messages()]
    assert times_s == [1000, 1001, 1010, 1011, 1014, 1015, 1018, 1019]
