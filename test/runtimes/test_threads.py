import math

from sparse4d_ros.runtimes.threads import cpu_quota


def test_the_tightest_quota_above_the_process_counts(tmp_path):
    own = tmp_path / "vehicle.slice" / "perception.service"
    own.mkdir(parents=True)
    membership = "1:name=systemd:/\n0::/vehicle.slice/perception.service\n"
    assert cpu_quota(tmp_path, membership) == math.inf
    (own / "cpu.max").write_text("max 100000\n")
    (own.parent / "cpu.max").write_text("250000 100000\n")
    (tmp_path / "cpu.max").write_text("400000 100000\n")
    assert cpu_quota(tmp_path, membership) == 2.5
    assert cpu_quota(tmp_path, "0::/\n") == 4
